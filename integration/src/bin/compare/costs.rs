//! What a call and an idle connection cost the processor.

use std::path::Path;
use std::time::Duration;

use rustix::process::Signal;
use verbline_integration::Host;
use verbline_rpc::{Endpoint, Transport};

use crate::contender::{Contender, Load};
use crate::{ROUNDS, record};

/// Goes before a command, and has its instructions in user space counted.
pub const COUNTER: &str = "valgrind --quiet --tool=callgrind --callgrind-out-file=counted.%p";

pub async fn over_tcp(peers: &Path) {
    let host = Host::local();
    let verbline = Contender::verbline("-D ipc.transport=tcp");
    let others = [
        Contender::sealed(),
        Contender::variant(
            "Verbline, evolvable",
            "-D ipc.transport=tcp -D ipc.auth=none",
            "--evolvable",
        ),
        Contender::peer("bare socket", peers, "socket"),
        Contender::peer("ruapc", peers, "ruapc"),
        Contender::peer("tarpc", peers, "tarpc"),
        Contender::peer("tonic", peers, "tonic"),
    ];
    for _ in 0..ROUNDS {
        for contender in verbline.iter().chain(&others) {
            let total = async |calls| count_calls(contender, [&host; 2], calls).await;
            record("tcp instructions", contender.name, per_call([1000, 3000], total).await);
        }
    }
    measure_idle_server(&verbline[0], &host).await;
}

/// The difference of two runs leaves out their start and end.
pub async fn per_call([few, many]: [usize; 2], total: impl AsyncFn(usize) -> f64) -> f64 {
    (total(many).await - total(few).await) / (many - few) as f64
}

/// The instructions of both ends, for one caller.
pub async fn count_calls(contender: &Contender, ends: [&Host; 2], calls: usize) -> f64 {
    let counted = contender.behind(COUNTER);
    let server = counted.serve(ends[1]).await;
    let load = Load::on_one_connection(1, calls);
    ends[0].run_quietly(&counted.client_command(&server.address().await, load));
    server.signal(Signal::TERM).await;
    server.wait().await;
    take_counts(ends).await
}

/// Adds up and removes what [`COUNTER`] has left on the hosts.
pub async fn take_counts(hosts: [&Host; 2]) -> f64 {
    let script = "find . -name 'counted.*' -exec grep -h ^summary: {} ';' -delete";
    let mut summaries = String::new();
    for host in hosts {
        summaries += &host.run(script).await;
    }
    let count = |line: &str| line.trim_start_matches("summary: ").parse::<f64>().unwrap();
    assert_eq!(summaries.lines().count(), 2, "each end must have been counted: {summaries}");
    summaries.lines().map(count).sum()
}

async fn measure_idle_server(verbline: &Contender, host: &Host) {
    /// Long enough for each connection to be probed once.
    const SPAN: Duration = Duration::from_secs(35);

    let server = verbline.serve(host).await;
    let endpoint = Endpoint::builder().transport(Transport::Tcp).build().unwrap();
    let mut connections = Vec::new();
    for _ in 0..100 {
        connections.push(endpoint.connect(server.address().await).await.unwrap());
    }
    let threads = format!("/proc/{}/task/*/schedstat", server.id);
    let script = format!("awk '{{sum += $1}} END {{printf \"%.0f\", sum}}' {threads}");
    let busy_us = || host.run_quietly(&script).parse::<f64>().unwrap() / 1e3;
    let before = busy_us();
    tokio::time::sleep(SPAN).await;
    record("idle cpu", verbline.name, (busy_us() - before) / SPAN.as_secs_f64());
}
