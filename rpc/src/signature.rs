//! How a client describes the method that it calls, and the one method that every server has.

use crate::codec::Shape;

/// What a client knows of a method.
#[derive(Debug)]
#[expect(clippy::exhaustive_structs, reason = "only generated code makes one")]
pub struct Signature {
    /// "service.method".
    pub name: &'static str,
    /// The shape of its arguments' names.
    pub arguments: Shape,
    /// Whether it may be repeated although it may have run.
    pub is_idempotent: bool,
    /// Whether its caller waits only until it is on its way.
    pub is_one_way: bool,
}

/// The method that every server has.
pub(crate) const PING: Signature = Signature {
    name: "verbline.ping",
    arguments: Shape::of_arguments(&["payload"]),
    is_idempotent: true,
    is_one_way: false,
};
