//! Hadoop's IPC: one connection, from its handshake to its last call.

mod calls;
pub(crate) mod frames;
mod handshake;
mod service;

use tokio::time::timeout_at;
use verbline_rpc::network::Visitor;

use self::frames::FramedSocket;
pub use self::service::{Call, Peer, Service};

/// What a connection starts with.
pub const FIRST_BYTE: u8 = b'h';

/// Serves a connection whose [`FIRST_BYTE`] has been read, until it ends.
pub async fn serve(service: &impl Service, visitor: Visitor) {
    let Visitor { socket, peer, began, mut place, stopping, .. } = visitor;
    let address = peer.ip().to_canonical();
    let limits = service.gate().limits();
    let mut frames = FramedSocket::new(socket, limits);
    let handshake = handshake::authenticate(service, &mut frames, address, &mut place);
    let handshake = timeout_at((began + limits.handshake_time).into(), handshake);
    let ended = match stopping.run_until_cancelled(handshake).await {
        Some(Ok(Ok(identity))) => {
            let peer = Peer { identity, address, connected: began };
            calls::serve(service, &mut frames, &peer, &stopping).await
        }
        Some(Ok(Err(error))) => Err(error),
        Some(Err(late)) => Err(late.into()),
        None => Ok(()),
    };
    if let Err(error) = ended {
        tracing::debug!("the connection of the Hadoop client at {peer} has ended: {error}");
    }
    frames.close().await;
}
