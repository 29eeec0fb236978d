//! Ports as plain data, and pure functions over them: which ports and GIDs to use, which of
//! two hosts' ports can talk, and why not.

mod absence;
mod candidate;
mod filter;
mod pairing;
mod select;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use absence::{HostFacts, KernelDevice};
pub(crate) use candidate::Candidate;
pub use filter::DeviceFilter;
pub(crate) use pairing::{MAX_ATTEMPTS, Pair, Side, pairs};
pub use select::PortReport;
pub(crate) use select::{PortPreferences, candidates, keys_up_to, report};
pub(crate) use table::{Device, DeviceFamily, Gid, GidKind, MTUS, Port};
pub use table::{LinkLayer, PortState};
