//! The two kinds of daemon, and the settings and folders that belong to each.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use verbline_conf::{Config, host_name, keys};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Role {
    Namenode,
    Datanode,
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Namenode => "namenode",
            Self::Datanode => "datanode",
        })
    }
}

impl Role {
    /// The daemon's own settings: in a group, a namenode's are those of its member.
    pub fn settings(self, config: &Config) -> Result<Config> {
        Ok(if self == Self::Namenode { config.for_this_namenode()? } else { config.clone() })
    }

    /// A namenode's id in its group, since several members may share a host.
    pub fn member(self, config: &Config) -> Result<Option<String>> {
        Ok(if self == Self::Namenode { config.own_namenode_name()? } else { None })
    }

    /// The part of a log's or a pid file's name that tells it from those of other daemons.
    pub fn file_label(self, config: &Config) -> Result<String> {
        let member = self.member(config)?.map(|member| member + "-");
        Ok(member.unwrap_or_default() + &host_name())
    }

    /// The folders that the daemon keeps data in.
    pub fn folders(self, config: &Config) -> Result<Vec<PathBuf>> {
        Ok(match self {
            Self::Namenode => vec![config.get(&keys::NAME_FOLDER)?],
            Self::Datanode => config.get(&keys::DATA_FOLDERS)?,
        })
    }

    /// The key that names [`Self::folders`].
    pub fn folders_key(self) -> &'static str {
        match self {
            Self::Namenode => keys::NAME_FOLDER.name(),
            Self::Datanode => keys::DATA_FOLDERS.name(),
        }
    }
}
