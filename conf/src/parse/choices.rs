//! Values that are one of a few words.

use verbline_rpc::LinkLayer;

use super::combinators::{Parsed, items};

pub(crate) fn either(text: &str, yes: &str, no: &str) -> Parsed<bool> {
    if text.eq_ignore_ascii_case(yes) {
        Ok(true)
    } else if text.eq_ignore_ascii_case(no) {
        Ok(false)
    } else {
        Err(format!("must be {yes} or {no}"))
    }
}

pub(crate) fn switch(text: &str) -> Parsed<bool> {
    either(text, "true", "false")
}

/// Whether a list of Hadoop's qualities of protection has one beyond authentication.
pub(crate) fn protection(text: &str) -> Parsed<bool> {
    items(text).try_fold(false, |has_more, item| match item.to_ascii_lowercase().as_str() {
        "authentication" => Ok(has_more),
        "integrity" | "privacy" => Ok(true),
        _ => Err("must be authentication, integrity or privacy".into()),
    })
}

pub(crate) fn link_layer(text: &str) -> Parsed<LinkLayer> {
    either(text, "infiniband", "ethernet")
        .map(|is_first| if is_first { LinkLayer::InfiniBand } else { LinkLayer::Ethernet })
}
