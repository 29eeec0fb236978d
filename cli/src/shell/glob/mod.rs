//! Hadoop's globs: `*`, `?`, `[a-z]`, `[^a]`, `{a,b}`, and a backslash before any of them.

mod operand;
mod pattern;
mod walk;

pub(super) use self::operand::{Operand, ends_in_dots};
pub(super) use self::pattern::NameGlob;
pub(super) use self::walk::Matches;
