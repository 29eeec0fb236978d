//! ruapc: over the RDMA device in `PEER_DEVICE`, or else over TCP.
#![allow(clippy::ptr_arg, reason = "its services take references to owned types")]

use std::sync::Arc;

use ruapc::{Client, Context, Endpoint, Router, Server, SocketPoolConfig, Transport};
use verbline_peers::{SIZE, Task, announce, task};

#[ruapc::service]
trait Echo {
    async fn echo(&self, context: &ruapc::Context, value: &String) -> ruapc::Result<String>;
}

struct Target;

impl Echo for Target {
    async fn echo(&self, _: &Context, value: &String) -> ruapc::Result<String> {
        Ok(value.clone())
    }
}

#[tokio::main]
async fn main() {
    let mut config = SocketPoolConfig { rdma: None, ..Default::default() };
    if let Ok(device) = std::env::var("PEER_DEVICE") {
        let rdma = config.rdma.insert(Default::default());
        rdma.path.device_filter = vec![device];
        if let Ok(spin) = std::env::var("PEER_SPIN_US") {
            rdma.polling.poll_spin_us = spin.parse().unwrap();
        }
        config.listen_mode = ruapc::ListenMode::UNIFIED;
    }
    match task() {
        Task::Serve(address) => {
            let mut router = Router::default();
            Arc::new(Target).ruapc_export(&mut router);
            let server = Server::create(router, &config).unwrap();
            announce(server.listen(address).await.unwrap());
            server.join().await;
        }
        Task::Call(address, load) => {
            let endpoint = match config.rdma {
                Some(_) => Endpoint::rdma(Transport::TCP, [address]),
                None => Endpoint::new(Transport::TCP, [address]),
            };
            let endpoint = endpoint.unwrap();
            let connect =
                async || Context::create(&config).unwrap().with_endpoint(endpoint.clone());
            let contexts = load.connect(connect).await;
            let client =
                Client { timeout: std::time::Duration::from_secs(30), ..Client::default() };
            load.run(
                |connection| {
                    Box::new((client.clone(), contexts[connection].clone(), "x".repeat(SIZE)))
                },
                |caller| async {
                    assert_eq!(caller.0.echo(&caller.1, &caller.2).await.unwrap(), caller.2);
                    caller
                },
            )
            .await;
        }
        Task::Stream(..) => panic!("ruapc has no streams"),
    }
}
