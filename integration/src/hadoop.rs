//! A client of Hadoop's protocols that sends whatever a test wants, as no stock client would.

use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use uuid::Uuid;
use verbline_hadoop::messages::LocatedBlock;
use verbline_hadoop::messages::ipc::{
    ConnectionContext, MethodHeader, RequestHeader, ResponseHeader, UserInformation,
};
use verbline_hadoop::messages::transfer::{BlockHeader, BlockOutcome, ClientHeader};

pub const WRITE_BLOCK: u8 = 80;
pub const READ_BLOCK: u8 = 81;
pub const CHECKSUM_BLOCK: u8 = 85;

#[derive(Debug, Clone, PartialEq)]
pub struct Thrown {
    pub class: String,
    pub message: String,
}

pub struct HadoopClient {
    pub socket: TcpStream,
    pub id: Uuid,
    /// The id of the next call.
    pub next_call: i32,
}

impl HadoopClient {
    /// `user` may be a token's text.
    pub async fn connect(address: &str, user: &str) -> Self {
        let socket = TcpStream::connect(address).await.unwrap();
        let mut client = Self { socket, id: Uuid::new_v4(), next_call: 0 };
        client.socket.set_nodelay(true).unwrap();
        client.socket.write_all(b"hrpc\x09\x00\x00").await.unwrap();
        let user = Some(UserInformation { effective_user: Some(user.into()) });
        client.send(-3, &ConnectionContext { user }.encode_length_delimited_to_vec()).await;
        client
    }

    async fn send(&mut self, call_id: i32, body: &[u8]) {
        let header = RequestHeader { call_id, client_id: self.id.into(), retry_count: Some(0) };
        let header = header.encode_length_delimited_to_vec();
        let length = ((header.len() + body.len()) as u32).to_be_bytes();
        self.socket.write_all(&[&length[..], &header, body].concat()).await.unwrap();
    }

    pub async fn call<R: Message + Default>(
        &mut self,
        method: &str,
        arguments: &impl Message,
    ) -> Result<R, Thrown> {
        self.call_encoded(method, &arguments.encode_length_delimited_to_vec()).await
    }

    pub async fn call_encoded<R: Message + Default>(
        &mut self,
        method: &str,
        arguments: &[u8],
    ) -> Result<R, Thrown> {
        let method = MethodHeader { method: method.into() }.encode_length_delimited_to_vec();
        self.send(self.next_call, &[&method, arguments].concat()).await;
        self.next_call += 1;
        let mut frame = vec![0; self.socket.read_u32().await.unwrap() as usize];
        self.socket.read_exact(&mut frame).await.unwrap();
        let mut frame = &frame[..];
        let header = ResponseHeader::decode_length_delimited(&mut frame).unwrap();
        match header.exception_class {
            Some(class) => Err(Thrown { class, message: header.error_message.unwrap() }),
            None => Ok(R::decode_length_delimited(frame).unwrap()),
        }
    }

    /// Waits until the server has closed its end.
    pub async fn closed(mut self) {
        let reading = tokio::time::timeout(crate::PATIENCE, self.socket.read_u8());
        assert!(reading.await.expect("the connection is still open").is_err());
    }
}

pub fn header_for(located: &LocatedBlock) -> ClientHeader {
    ClientHeader {
        base: BlockHeader { block: located.block.clone(), token: located.token.clone() },
    }
}

/// Sends a request to the block's first datanode, and returns the start of its answer.
pub async fn transfer(
    located: &LocatedBlock,
    operation: u8,
    request: &impl Message,
) -> BlockOutcome {
    let datanode = &located.datanodes[0].id;
    let address = format!("{}:{}", datanode.ip_address, datanode.transfer_port);
    let mut socket = TcpStream::connect(address).await.unwrap();
    let request = [vec![0, 28, operation], request.encode_length_delimited_to_vec()];
    socket.write_all(&request.concat()).await.unwrap();
    let mut answer = Vec::new();
    loop {
        answer.push(socket.read_u8().await.unwrap());
        if let Ok(outcome) = BlockOutcome::decode_length_delimited(&answer[..]) {
            return outcome;
        }
    }
}
