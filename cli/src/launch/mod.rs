//! `start-dfs`, `stop-dfs`, `restart-dfs`, `status` and `--daemon`. Each finds its hosts in the
//! settings (`layout`), and runs `verbline agent` on them (`host`), which does the work (`agent`).

pub mod agent;
mod host;
mod layout;
mod messages;
mod one;
mod parallel;
mod plan;
mod restart;
mod roster;
mod start;
mod status;
mod stop;
mod table;
mod view;
mod wait;

pub use self::one::{DaemonAction, act_on_daemon};
pub use self::restart::restart;
pub use self::start::start;
pub use self::status::status;
pub use self::stop::stop;
