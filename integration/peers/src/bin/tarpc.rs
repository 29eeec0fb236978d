//! tarpc, with bincode over TCP.

use futures::StreamExt;
use tarpc::server::{BaseChannel, Channel};
use tarpc::tokio_serde::formats::Bincode;
use tarpc::{client, context, serde_transport};
use tokio::net::{TcpListener, TcpStream};
use verbline_peers::{SIZE, Task, announce, task};

/// A string, which bincode copies whole, unlike a vector of bytes.
#[tarpc::service]
trait Echo {
    async fn echo(value: String) -> String;
}

#[derive(Clone)]
struct Target;

impl Echo for Target {
    async fn echo(self, _: context::Context, value: String) -> String {
        value
    }
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    match task() {
        Task::Serve(address) => {
            let listener = TcpListener::bind(address).await?;
            announce(listener.local_addr()?);
            loop {
                let stream = listener.accept().await?.0;
                stream.set_nodelay(true)?;
                let channel = BaseChannel::with_defaults(serde_transport::Transport::from((
                    stream,
                    Bincode::default(),
                )));
                tokio::spawn(
                    channel
                        .execute(Target.serve())
                        .for_each(|call| async { drop(tokio::spawn(call)) }),
                );
            }
        }
        Task::Call(address, load) => {
            let connect = async || {
                let stream = TcpStream::connect(address).await.unwrap();
                stream.set_nodelay(true).unwrap();
                let transport = serde_transport::Transport::from((stream, Bincode::default()));
                EchoClient::new(client::Config::default(), transport).spawn()
            };
            let clients = load.connect(connect).await;
            load.run(
                |connection| (clients[connection].clone(), "x".repeat(SIZE)),
                |(client, value)| async {
                    assert_eq!(
                        client.echo(context::current(), value.clone()).await.unwrap(),
                        value
                    );
                    (client, value)
                },
            )
            .await;
            Ok(())
        }
        Task::Stream(..) => panic!("tarpc has no streams"),
    }
}
