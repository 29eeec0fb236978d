//! Ports as plain data, and logic over them with no I/O: which ports and GIDs to use, which of
//! two hosts' ports can talk, in which order to try them, and what to say about the result.

mod absence;
mod candidate;
mod filter;
mod findings;
mod history;
mod pairing;
mod preferences;
mod quality;
mod ranking;
mod rate;
mod remark;
mod search;
mod select;
mod table;
#[cfg(test)]
mod tests;
mod usability;

pub(crate) use absence::{HostFacts, KernelDevice};
pub(crate) use candidate::{Candidate, DownPort, Offering};
pub use filter::DeviceFilter;
pub use findings::PairReport;
pub(crate) use history::History;
pub(crate) use pairing::{Pair, Side};
pub(crate) use preferences::PortPreferences;
pub(crate) use quality::Quality;
pub(crate) use ranking::{Hints, rank};
pub use rate::Rate;
pub(crate) use remark::{Remark, RemarkKind};
pub(crate) use search::{Goal, MAX_ATTEMPTS, MOST_AT_ONCE, SECOND_WAVE, Search, SearchAction};
pub use select::PortReport;
pub(crate) use select::{candidates, report};
pub(crate) use table::{Device, DeviceFamily, Gid, GidKind, MTUS, Port, Standing};
pub use table::{LinkLayer, PortState};
pub(crate) use usability::keys_up_to;

/// The most pairs of ports that one connection uses.
pub(crate) const MAX_RAILS: u8 = 16;
