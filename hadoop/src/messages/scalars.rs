//! The results that are a single value. Hadoop has a message for each, with the same layout.

use prost::Message;

/// Any result that is one boolean.
#[derive(Clone, PartialEq, Message)]
pub struct Flag {
    #[prost(bool, required, tag = 1)]
    pub value: bool,
}

/// Any result that is one number.
#[derive(Clone, PartialEq, Message)]
pub struct Number {
    #[prost(uint64, required, tag = 1)]
    pub value: u64,
}
