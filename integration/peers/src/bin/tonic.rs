//! tonic, with protobuf over HTTP/2.

use futures::stream::{self, BoxStream, StreamExt};
use prost::bytes::Bytes;
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Request, Response, Status};
use verbline_peers::{SIZE, Task, announce, task};

use self::generated::echo_client::EchoClient;
use self::generated::echo_server::{Echo, EchoServer};

mod generated {
    include!(concat!(env!("OUT_DIR"), "/peer.Echo.rs"));
}

/// The same as Verbline's largest window for a stream.
const WINDOW: u32 = 8 << 20;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Value {
    #[prost(bytes = "bytes", tag = "1")]
    bytes: Bytes,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Order {
    #[prost(uint64, tag = "1")]
    size: u64,
    #[prost(uint64, tag = "2")]
    items: u64,
}

struct Target;

#[tonic::async_trait]
impl Echo for Target {
    type ProduceStream = BoxStream<'static, Result<Value, Status>>;

    async fn echo(&self, value: Request<Value>) -> Result<Response<Value>, Status> {
        Ok(Response::new(value.into_inner()))
    }

    async fn produce(
        &self,
        order: Request<Order>,
    ) -> Result<Response<Self::ProduceStream>, Status> {
        let Order { size, items } = order.into_inner();
        let value = Value { bytes: vec![7; size as usize].into() };
        Ok(Response::new(stream::repeat(value).take(items as usize).map(Ok).boxed()))
    }
}

async fn connect(address: std::net::SocketAddr) -> EchoClient<Channel> {
    let channel = Channel::from_shared(format!("http://{address}"))
        .unwrap()
        .tcp_nodelay(true)
        .initial_stream_window_size(WINDOW)
        .initial_connection_window_size(WINDOW);
    EchoClient::new(channel.connect().await.unwrap())
}

#[tokio::main]
async fn main() {
    match task() {
        Task::Serve(address) => {
            let listener = TcpListener::bind(address).await.unwrap();
            announce(listener.local_addr().unwrap());
            let sockets = TcpIncoming::from(listener).with_nodelay(Some(true));
            let server = Server::builder().add_service(EchoServer::new(Target));
            server.serve_with_incoming(sockets).await.unwrap();
        }
        Task::Call(address, load) => {
            let clients = load.connect(|| connect(address)).await;
            let value = Value { bytes: vec![7; SIZE].into() };
            load.run(
                |connection| (clients[connection].clone(), value.clone()),
                |(mut client, value)| async {
                    assert_eq!(client.echo(value.clone()).await.unwrap().into_inner(), value);
                    (client, value)
                },
            )
            .await;
        }
        Task::Stream(address, flow) => {
            let mut client = connect(address).await;
            flow.run(async move {
                let order = Order { size: flow.size as u64, items: flow.items as u64 };
                let mut items = client.produce(order).await.unwrap().into_inner();
                let mut bytes = 0;
                while let Some(item) = items.message().await.unwrap() {
                    bytes += item.bytes.len();
                }
                bytes
            })
            .await;
        }
    }
}
