//! What the peers share.

mod load;

pub use load::*;
