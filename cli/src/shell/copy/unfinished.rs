//! The name that a copy has until it is whole: a dot, some random letters, and a suffix.

use verbline_protocol::UNFINISHED_SUFFIX;

pub(super) fn is_unfinished(name: &str) -> bool {
    name.starts_with('.') && name.ends_with(UNFINISHED_SUFFIX)
}
