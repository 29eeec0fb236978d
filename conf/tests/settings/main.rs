//! Settings through the crate's API.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod files;
mod group;
mod inherited;
mod limits;

use std::path::Path;

use verbline_conf::{Config, Error};

/// Runs `check` on a folder of these files.
fn in_folder<T>(files: &[(&str, &[u8])], check: impl FnOnce(&Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    check(folder.path())
}

fn load(files: &[(&str, &str)]) -> Result<Config, Error> {
    in_folder(
        &Vec::from_iter(files.iter().map(|(name, text)| (*name, text.as_bytes()))),
        |folder| Config::load(folder),
    )
}

/// One property on each line, from line 2.
fn site(properties: &[(&str, &str)]) -> String {
    let lines = properties.iter().map(|(name, value)| {
        format!("<property><name>{name}</name><value>{value}</value></property>\n")
    });
    format!("<configuration>\n{}</configuration>", lines.collect::<String>())
}

fn from_site(properties: &[(&str, &str)]) -> Config {
    load(&[("core-site.xml", &site(properties))]).unwrap()
}

#[track_caller]
fn assert_mentions(text: impl ToString, facts: &[&str]) {
    let text = text.to_string();
    assert!(facts.iter().all(|fact| text.contains(fact)), "{facts:?} are not all in: {text}");
}
