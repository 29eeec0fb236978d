//! How clients and daemons reach datanodes: a pool of connections, the sending end of a chain, and
//! the clock by which a peer's silence is judged. This crate promises no stable API.

mod chain;
mod clock;
mod peers;

pub use chain::{Acknowledgements, Chain, Packets};
pub use clock::{Pause, RunningClock};
pub use peers::Peers;
