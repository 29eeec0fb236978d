//! Serves the probe service on port 9000 of a guest. Its arguments are settings, as `key=value`.

use verbline_integration::probe::{Inside, ProbeServer};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false).init();
    let mut config = verbline_conf::Config::new();
    for argument in std::env::args().skip(1) {
        let (key, value) = argument.split_once('=').ok_or("an argument is not key=value")?;
        config.set(key, value);
    }
    let endpoint = config.endpoint()?;
    let server = endpoint
        .server()
        .add(ProbeServer::new(Inside::new(endpoint.clone())))
        .bind("0.0.0.0:9000")
        .await?;
    eprintln!("the probe listens on {}", server.local_addr());
    std::future::pending().await
}
