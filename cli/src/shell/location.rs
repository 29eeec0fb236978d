//! A path in the cluster, as the user typed it and as the namenode knows it.

use std::fmt;

use anyhow::Result;
use verbline_conf::Address;

use super::about;

#[derive(Debug, Clone)]
pub(super) struct Location {
    shown: String,
    /// Absolute, though not yet normalised.
    pub path: String,
}

impl Location {
    pub fn parse(typed: &str, user: &str, namenode: &Address) -> Result<Self> {
        let path = match typed.strip_prefix("hdfs://") {
            Some(rest) => {
                let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
                if !["", &namenode.host, &namenode.to_string()].contains(&authority) {
                    return Err(about(
                        typed,
                        format_args!(
                            "this is not the namenode {namenode}; use -D fs.defaultFS=hdfs://{authority}"
                        ),
                    ));
                }
                format!("/{path}")
            }
            None if typed.starts_with('/') => typed.to_owned(),
            None => format!("/user/{user}/{typed}"),
        };
        Ok(Self { shown: typed.to_owned(), path })
    }

    pub fn join(&self, name: &str) -> Self {
        let shown = if self.shown == "." {
            name.to_owned()
        } else {
            format!("{}/{name}", self.shown.trim_end_matches('/'))
        };
        Self { shown, path: format!("{}/{name}", self.path) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.shown)
    }
}
