//! The floor over TCP: bytes with no framing. It takes one caller on each connection.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use verbline_peers::{SIZE, Task, announce, task};

/// The first byte of a connection says which is wanted.
const ECHO: u8 = 0;
const STREAM: u8 = 1;

async fn serve(mut socket: TcpStream) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    if socket.read_u8().await? == STREAM {
        let item = vec![7; socket.read_u64().await? as usize];
        for _ in 0..socket.read_u64().await? {
            socket.write_all(&item).await?;
        }
        return Ok(());
    }
    // A buffer with room to spare saves the read that would only find nothing.
    let mut bytes = [0; 2 * SIZE];
    while let count @ 1.. = socket.read(&mut bytes).await? {
        socket.write_all(&bytes[..count]).await?;
    }
    Ok(())
}

async fn connect(address: SocketAddr, wanted: u8) -> TcpStream {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.set_nodelay(true).unwrap();
    socket.write_u8(wanted).await.unwrap();
    socket
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    match task() {
        Task::Serve(address) => {
            let listener = TcpListener::bind(address).await?;
            announce(listener.local_addr()?);
            loop {
                tokio::spawn(serve(listener.accept().await?.0));
            }
        }
        Task::Call(address, load) => {
            let connect = async || Arc::new(Mutex::new(connect(address, ECHO).await));
            let sockets = load.connect(connect).await;
            load.run(
                |connection| Arc::clone(&sockets[connection]).try_lock_owned().unwrap(),
                |mut socket| async {
                    let mut bytes = [0; 2 * SIZE];
                    let mut count = 0;
                    socket.write_all(&[7; SIZE]).await.unwrap();
                    while count < SIZE {
                        count += socket.read(&mut bytes[count..]).await.unwrap();
                    }
                    assert_eq!(bytes[..count], [7; SIZE]);
                    socket
                },
            )
            .await;
        }
        Task::Stream(address, flow) => {
            let mut socket = connect(address, STREAM).await;
            flow.run(async move {
                socket.write_u64(flow.size as u64).await.unwrap();
                socket.write_u64(flow.items as u64).await.unwrap();
                let mut item = vec![0; flow.size];
                let mut bytes = 0;
                while let count @ 1.. = socket.read(&mut item).await.unwrap() {
                    bytes += count;
                }
                bytes
            })
            .await;
        }
    }
    Ok(())
}
