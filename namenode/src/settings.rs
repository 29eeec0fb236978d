//! The namenode's part of the configuration.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use uuid::Uuid;
use verbline_conf::{Address, Config, keys, login_name};
use verbline_protocol::{FsPath, ServerDefaults};

use crate::error::Error;
use crate::log_entry::Member;

pub(crate) struct Settings {
    pub address: Address,
    pub folder: PathBuf,
    pub min_block_size: u64,
    pub heartbeat: Duration,
    pub lease_limit: Duration,
    pub datanode_timeout: Duration,
    pub checkpoint_edits: u64,
    pub checkpoint_period: Duration,
    /// `None`: reads leave access times alone.
    pub access_time_precision: Option<Duration>,
    pub protection: Protection,
    /// Commands of which the audit log has only the refusals.
    pub unaudited: Vec<String>,
    pub defaults: ServerDefaults,
    pub cluster: ClusterSettings,
    pub group: GroupSettings,
    pub users: UserSettings,
}

#[derive(Clone)]
pub(crate) struct GroupSettings {
    /// As in `dfs.ha.namenodes`, or empty.
    pub own_name: String,
    /// The address of each that is named there.
    pub addresses: BTreeMap<String, String>,
    /// How long a leader must be silent before the others may elect a new one.
    pub election_timeout: Duration,
}

impl GroupSettings {
    pub fn from_config(config: &Config) -> Result<Self, Error> {
        let named = config.named_namenodes()?.into_iter();
        Ok(Self {
            own_name: config.own_namenode_name()?.unwrap_or_default(),
            addresses: named.map(|(name, address)| (name, address.to_string())).collect(),
            election_timeout: config.get(&keys::ELECTION_TIMEOUT)?,
        })
    }

    /// This namenode, for a new name folder.
    pub fn new_member(&self) -> Member {
        let id = Uuid::new_v4().as_u64_pair().1;
        self.with_configured_address(&Member {
            id,
            name: self.own_name.clone(),
            address: String::new(),
        })
    }

    /// The member at the address that the settings give it. That overrides the one in the log, so
    /// that all members can move at once.
    pub fn with_configured_address(&self, member: &Member) -> Member {
        let address = self.addresses.get(&member.name).unwrap_or(&member.address);
        Member { address: address.clone(), ..member.clone() }
    }

    pub fn heartbeat(&self) -> Duration {
        self.election_timeout / 5
    }
}

/// The directories that cannot be deleted or moved while they have entries.
pub(crate) struct Protection {
    pub directories: Vec<FsPath>,
    /// Whether that also goes for every directory below them.
    pub covers_subdirectories: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct ClusterSettings {
    pub min_replication: usize,
    pub usual_replication: usize,
    pub safe_mode_threshold: f64,
    pub safe_mode_datanodes: usize,
    /// A datanode that runs is heard from within this, after a start too.
    pub return_time: Duration,
    pub stale_after: Duration,
    pub dead_after: Duration,
}

#[derive(Clone)]
pub(crate) struct UserSettings {
    pub checks_permissions: bool,
    pub superuser: String,
    pub supergroup: String,
    pub static_groups: BTreeMap<String, Vec<String>>,
}

impl Settings {
    pub fn from_config(config: &Config) -> Result<Self, Error> {
        let address = config.namenode_listening_address()?;
        let heartbeat = config.get(&keys::HEARTBEAT_INTERVAL)?;
        let cluster = ClusterSettings {
            min_replication: config.get(&keys::MIN_REPLICATION)?.into(),
            usual_replication: config.get(&keys::REPLICATION)?.into(),
            safe_mode_threshold: config.get(&keys::SAFE_MODE_THRESHOLD)?,
            safe_mode_datanodes: config.get(&keys::SAFE_MODE_DATANODES)?,
            return_time: 2 * heartbeat + Duration::from_secs(1),
            // Less would make a healthy datanode stale between two heartbeats.
            stale_after: config.get(&keys::STALE_INTERVAL)?.max(3 * heartbeat),
            dead_after: 2 * config.get(&keys::RECHECK_INTERVAL)? + 10 * heartbeat,
        };
        let mut defaults = ServerDefaults::default();
        defaults.block_size = config.get(&keys::BLOCK_SIZE)?;
        defaults.replication = config.get(&keys::REPLICATION)?;
        defaults.trash_interval = config.get(&keys::TRASH_INTERVAL)?;
        Ok(Self {
            address,
            heartbeat,
            folder: config.get(&keys::NAME_FOLDER)?,
            min_block_size: config.get(&keys::MIN_BLOCK_SIZE)?,
            lease_limit: config.get(&keys::LEASE_LIMIT)?,
            datanode_timeout: config.get(&keys::DATANODE_TIMEOUT)?,
            checkpoint_edits: config.get(&keys::CHECKPOINT_EDITS)?,
            checkpoint_period: config.get(&keys::CHECKPOINT_PERIOD)?,
            access_time_precision: config.get(&keys::ACCESS_TIME_PRECISION)?,
            protection: Protection::from_config(config)?,
            unaudited: config.get(&keys::UNAUDITED_COMMANDS)?,
            defaults,
            cluster,
            group: GroupSettings::from_config(config)?,
            users: UserSettings::from_config(config)?,
        })
    }
}

impl Protection {
    fn from_config(config: &Config) -> Result<Self, Error> {
        let key = &keys::PROTECTED_DIRECTORIES;
        let parse = |text: &String| FsPath::new(text).map_err(|error| error.within(key.name()));
        Ok(Self {
            directories: config.get(key)?.iter().map(parse).collect::<Result<_, _>>()?,
            covers_subdirectories: config.get(&keys::PROTECT_SUBDIRECTORIES)?,
        })
    }
}

impl UserSettings {
    fn from_config(config: &Config) -> Result<Self, Error> {
        Ok(Self {
            checks_permissions: config.get(&keys::CHECK_PERMISSIONS)?,
            superuser: login_name(),
            supergroup: config.get(&keys::SUPERGROUP)?,
            static_groups: config.get(&keys::STATIC_GROUPS)?,
        })
    }
}
