//! Hadoop's data transfer: requests on one socket, one after the other, each with its packets.

mod checksums;
mod client_packet;
mod incoming;
mod outgoing;
mod replies;
mod request;
#[cfg(test)]
pub(crate) mod tests;

use std::io;

pub use self::incoming::{Arrival, IncomingPackets, Receipt};
pub use self::outgoing::send_block;
pub use self::replies::{Status, send};
pub use self::request::{FIRST_BYTES, Request};

fn malformed(problem: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}
