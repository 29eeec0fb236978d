//! Checks of the repository itself: its dependencies, its imports and its manual.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod dependencies;
mod imports;
mod manual;

use std::path::Path;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}
