//! Runs on every guest of the lab and takes commands from the tests. On the first guest it also
//! runs its arguments, the test program; all guests end when that does.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::process::{Command, ExitCode};

use verbline_integration::agent::{AgentServer, Processes, control_address};
use verbline_rpc::{Endpoint, Transport};

const FIRST_GUEST: &str = "203.0.113.1:7001";

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let guest =
        std::env::var("LAB_HOST").map_err(|_| "this runs only inside integration/lab")?.parse()?;
    let runtime = tokio::runtime::Runtime::new()?;
    let services = Endpoint::builder()
        .transport(Transport::Tcp)
        .allow_anyone()
        .build()?
        .server()
        .add(AgentServer::new(Processes::default()));
    let _server = runtime.block_on(services.bind(control_address(guest)))?;

    let mut arguments = std::env::args_os().skip(1);
    let listener = (guest == 1).then(|| TcpListener::bind(FIRST_GUEST)).transpose()?;
    Command::new("barrier").arg("tests-begin").status()?;
    let tests = arguments
        .next()
        .filter(|_| guest == 1)
        .map(|program| Command::new(program).args(arguments).status());
    // A barrier polls, which would disturb measurements. This read ends, in a reset, with the
    // listener.
    if listener.is_none()
        && let Ok(mut waiting) = TcpStream::connect(FIRST_GUEST)
    {
        let _ = waiting.read(&mut [0]);
    }
    drop(listener);
    Command::new("barrier").arg("tests-ended").status()?;
    Ok(if tests.transpose()?.is_none_or(|status| status.success()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
