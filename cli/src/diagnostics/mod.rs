//! `devices`, `doctor` and `ping`.

mod devices;
mod doctor;
mod endpoints;
mod ping;
mod report;
mod tables;

pub use self::devices::devices;
pub use self::doctor::{doctor, measure};
pub use self::ping::ping;
