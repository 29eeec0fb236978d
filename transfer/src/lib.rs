//! How clients and daemons reach each other: the search for the active namenode, a pool of
//! connections to datanodes, the sending end of a pipeline, and the clock by which a peer's silence
//! is judged. This crate promises no stable API.

mod clock;
mod namenodes;
mod peers;
mod pipeline;
mod search;

pub use clock::{Pause, RunningClock};
pub use namenodes::{Leader, Namenodes};
pub use peers::Peers;
pub use pipeline::{Acknowledgements, Packets, Pipeline};
