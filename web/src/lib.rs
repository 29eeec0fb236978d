//! What the daemons serve over HTTP: WebHDFS, the status page and metrics. It reaches the file
//! system as any client does. This crate promises no stable API.

mod call_history;
mod call_metrics;
mod connections;
mod cross_site;
mod daemon;
mod error;
mod listener;
mod metrics;
mod ports;
mod redirected_uploads;
mod server;
mod site;
mod socket;
mod status;
mod timeouts;
mod tls;
mod webhdfs;

pub use daemon::Daemon;
pub use error::Error;
pub use ports::{PortKeys, Scheme};
pub use server::{Web, WebPorts};
