//! Every key, with its type, default and description.

// To add a key, add an entry to `keys!` below, and read it with `config.get(&keys::NAME)`. Its
// parser comes from `parse`. Then run `UPDATE_DOCS=1 cargo test -p verbline-conf`, which rewrites
// the table in docs/configuration.md.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use verbline_rpc::{DeviceFilter, LinkLayer, Sealing, Transport};

use crate::parse::{self, Parsed, optional};
use crate::{Address, HttpPolicy};

/// A setting whose value is a `T`.
#[derive(Debug)]
pub struct Key<T> {
    name: &'static str,
    parse: fn(&str) -> Parsed<T>,
}

impl<T> Key<T> {
    /// Such as `dfs.replication`.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    pub(crate) fn parse(&self, text: &str) -> Parsed<T> {
        (self.parse)(text)
    }
}

/// A key without its type, so that all of them fit in one list.
pub(crate) struct Declaration {
    pub name: &'static str,
    default: &'static str,
    /// For the reference page, which a test writes.
    #[cfg(test)]
    description: &'static str,
    /// Parses a value, and discards the result.
    pub check: fn(&str) -> Parsed<()>,
}

/// Each entry is a description, and then `CONSTANT: Type = "key", "default", parser;`.
/// A key marked `@hidden` has a type that may have to change, and so is left out of the API.
macro_rules! keys {
    ($($(#[doc = $doc:literal])+ $(@$hidden:ident)? $constant:ident: $type:ty = $name:literal, $default:literal, $parse:expr;)*) => {
        $(
            $(#[doc = $doc])+
            #[doc = concat!("\n\nThe key is `", $name, "`, and its default `", stringify!($default), "`.")]
            $(#[doc($hidden)])?
            pub const $constant: Key<$type> = Key { name: $name, parse: $parse };
        )*

        pub(crate) const ALL: &[Declaration] = &[$(Declaration {
            name: $name,
            default: $default,
            #[cfg(test)]
            description: concat!($($doc),+),
            check: |text| $constant.parse(text).map(drop),
        }),*];
    };
}

keys! {
    /// The namenode's address, or the name of a group from `dfs.nameservices`.
    DEFAULT_FS: Address = "fs.defaultFS", "hdfs://localhost:8020", parse::file_system;
    /// The folder under which the daemons keep their state by default.
    STATE_FOLDER: PathBuf = "hadoop.tmp.dir", "${user.home}/.verbline/${host.name}", parse::folder;
    /// Where the namenode writes its audit log, and daemons that `start-dfs` started write their
    /// logs.
    LOG_FOLDER: PathBuf = "hadoop.log.dir", "${hadoop.tmp.dir}/logs", parse::folder;
    /// The size at which a log starts a new file.
    LOG_SIZE: u64 = "hadoop.log.maxfilesize", "64m", parse::size;
    /// The older files that are kept of each log.
    LOG_BACKUPS: u16 = "hadoop.log.maxbackupindex", "9", |text| parse::number(text, 1..=1000);
    /// Where those daemons keep the files by which `stop-dfs` finds them.
    PID_FOLDER: PathBuf = "hadoop.pid.dir", "${hadoop.tmp.dir}/run", parse::folder;

    /// Replicas of each block of a new file.
    REPLICATION: u16 = "dfs.replication", "3", |text| parse::number(text, 1..=512);
    /// The block size of a new file; a multiple of 512.
    BLOCK_SIZE: u64 = "dfs.blocksize", "128m", parse::size;
    /// How long a client keeps trying while the namenode is away or the datanodes are busy; at
    /// most 5m.
    RETRY_TIME: Duration = "dfs.client.retry.time", "60s", |text| {
        // The namenode remembers replies for ten minutes.
        Some(parse::time(text, "s")?).filter(|time| time.as_secs() <= 300).ok_or_else(|| "must be at most 5m".into())
    };
    /// How long to wait for one datanode before going on without it. A datanode waits half as long
    /// for one of its disks. A bare number is in ms.
    DATANODE_TIMEOUT: Duration = "dfs.client.socket-timeout", "60s", |text| parse::interval(text, "ms");
    /// How long a read waits for a replica before it asks another too. A bare number is in ms.
    HEDGE_AFTER: Duration = "dfs.client.hedged.read.threshold.millis", "500", |text| parse::interval(text, "ms");
    /// How many such second requests a client has in flight at once; 0 turns them off.
    MOST_HEDGES: usize = "dfs.client.hedged.read.threadpool.size", "16", |text| parse::number(text, 0..=1 << 20);
    /// The permission bits that new files and directories lack, in octal or as in `u=rwx,g=rx,o=`.
    UMASK: u16 = "fs.permissions.umask-mode", "022", parse::umask;
    /// How long what `dfs -rm` deletes stays in the trash. With 0 at both the namenode and the
    /// client, there is none. A bare number is in minutes.
    TRASH_INTERVAL: Duration = "fs.trash.interval", "0", parse::minutes;
    /// How often the namenode empties the trash of what is that old. 0: `fs.trash.interval`.
    TRASH_CHECKPOINT_INTERVAL: Duration = "fs.trash.checkpoint.interval", "0", parse::minutes;
    /// `dfs -rm -safely` asks before it deletes more files than this.
    SAFE_DELETION: u64 = "hadoop.shell.safely.delete.limit.num.files", "100", |text| parse::number(text, 0..=u64::MAX);

    /// A file of the hosts whose datanodes may register. Unset or empty: all.
    ALLOWED_HOSTS: Option<PathBuf> = "dfs.hosts", "", |text| optional(text, parse::folder);
    /// A file of the hosts whose datanodes are to retire.
    EXCLUDED_HOSTS: Option<PathBuf> = "dfs.hosts.exclude", "", |text| optional(text, parse::folder);
    /// The bytes per second that the balancer has each datanode send or receive.
    BALANCE_BANDWIDTH: u64 = "dfs.datanode.balance.bandwidthPerSec", "100m", parse::size;

    /// The name of a group of namenodes. `dfs.ha.namenodes.NAME` lists their ids, and
    /// `dfs.namenode.rpc-address.NAME.ID` gives each one's address.
    NAMESERVICES: Vec<String> = "dfs.nameservices", "", |text| Ok(parse::items(text).map(Into::into).collect());
    /// Which of the group's namenodes this is. Unset: the one whose address is on this host.
    NAMENODE_ID: Option<String> = "dfs.ha.namenode.id", "", |text| optional(text, |text| Ok(text.into()));
    /// The others elect a new namenode once the active one has been silent for 1.5 to 2 times this.
    /// All must have the same value. A bare number is in ms.
    ELECTION_TIMEOUT: Duration = "ipc.ha.election-timeout", "800ms", |text| {
        let allowed = Duration::from_millis(50)..=Duration::from_secs(60);
        Some(parse::time(text, "ms")?).filter(|time| allowed.contains(time)).ok_or_else(|| "must be from 50ms to 60s".into())
    };
    /// The namenode's address for the daemons, if it is not that of `fs.defaultFS`.
    NAMENODE_ADDRESS: Option<Address> = "dfs.namenode.rpc-address", "", |text| optional(text, |text| parse::address(text, 8020));
    /// The host part that the namenode listens on instead, such as `0.0.0.0`.
    NAMENODE_BIND_HOST: Option<String> = "dfs.namenode.rpc-bind-host", "", |text| optional(text, parse::host);
    /// Where the namenode serves WebHDFS, the status page and metrics. Unset: where it listens
    /// for calls, on port 9870, or on a free one if that is taken.
    NAMENODE_HTTP_ADDRESS: Option<Address> = "dfs.namenode.http-address", "", |text| optional(text, |text| parse::address(text, 9870));
    /// The host part that the namenode serves HTTP on instead.
    NAMENODE_HTTP_BIND_HOST: Option<String> = "dfs.namenode.http-bind-host", "", |text| optional(text, parse::host);
    /// As `dfs.namenode.http-address`, for HTTPS and with port 9871.
    NAMENODE_HTTPS_ADDRESS: Option<Address> = "dfs.namenode.https-address", "", |text| optional(text, |text| parse::address(text, 9871));
    /// The host part that the namenode serves HTTPS on instead.
    NAMENODE_HTTPS_BIND_HOST: Option<String> = "dfs.namenode.https-bind-host", "", |text| optional(text, parse::host);
    /// What both daemons serve: `HTTP_ONLY`, `HTTPS_ONLY` or `HTTP_AND_HTTPS`.
    @hidden HTTP_POLICY: HttpPolicy = "dfs.http.policy", "HTTP_ONLY", parse::via_from_str;
    /// A PEM file with this host's certificate for HTTPS, and then those that have signed it.
    HTTPS_CERTIFICATE: Option<PathBuf> = "ipc.https.certificate.file", "", |text| optional(text, parse::folder);
    /// A PEM file with that certificate's private key, which must have no passphrase. Unset: the
    /// key is in the certificate's file.
    HTTPS_KEY: Option<PathBuf> = "ipc.https.key.file", "", |text| optional(text, parse::folder);
    /// Commands, such as `getfileinfo`, of which the audit log has only the refusals.
    UNAUDITED_COMMANDS: Vec<String> = "dfs.namenode.audit.log.debug.cmdlist", "", |text| Ok(parse::items(text).map(Into::into).collect());
    /// Whether the daemons serve WebHDFS.
    WEBHDFS_ENABLED: bool = "dfs.webhdfs.enabled", "true", parse::switch;
    /// The namenode's folder. Of a list, only the first is used.
    @hidden NAME_FOLDER: PathBuf = "dfs.namenode.name.dir", "${hadoop.tmp.dir}/dfs/name", parse::name_folder;
    /// Whether the name folder may be formatted at all.
    ALLOW_FORMAT: bool = "dfs.namenode.support.allow.format", "true", parse::switch;
    /// Whether a file system that exists is safe even from `namenode -format -force`.
    REFORMAT_DISABLED: bool = "dfs.reformat.disabled", "false", parse::switch;
    /// The fewest replicas with which a block may be written.
    MIN_REPLICATION: u16 = "dfs.namenode.replication.min", "1", |text| parse::number(text, 1..=512);
    /// The smallest block size that a file may have.
    MIN_BLOCK_SIZE: u64 = "dfs.namenode.fs-limits.min-block-size", "1m", parse::size;
    /// The share of blocks that must be reported before a starting namenode leaves safe mode.
    /// Above 1, it stays there until `dfsadmin -safemode leave`.
    SAFE_MODE_THRESHOLD: f64 = "dfs.namenode.safemode.threshold-pct", "0.999", parse::threshold;
    /// The datanodes that must be live before a starting namenode leaves safe mode.
    SAFE_MODE_DATANODES: usize = "dfs.namenode.safemode.min.datanodes", "0", |text| parse::unless_negative(text, parse::count).map(Option::unwrap_or_default);
    /// After this long without a heartbeat, a datanode gets no new blocks and is read from last.
    STALE_INTERVAL: Duration = "dfs.namenode.stale.datanode.interval", "30s", |text| parse::interval(text, "ms");
    /// A datanode is dead after twice this time plus ten heartbeats.
    RECHECK_INTERVAL: Duration = "dfs.namenode.heartbeat.recheck-interval", "5m", |text| parse::interval(text, "ms");
    /// After this long without a renewal, a writer loses its file. Another writer can take it
    /// after 60 s, or after this time if that is shorter. A bare number is in seconds.
    LEASE_LIMIT: Duration = "dfs.namenode.lease-hard-limit-sec", "20m", |text| parse::interval(text, "s");
    /// The namenode writes an image after this many edits, or after 10 if that is more.
    CHECKPOINT_EDITS: u64 = "dfs.namenode.checkpoint.txns", "1000000", |text| Ok(parse::number(text, 1..=u64::MAX)?.max(10));
    /// It also writes one after this long, if there were edits. A bare number is in seconds.
    CHECKPOINT_PERIOD: Duration = "dfs.namenode.checkpoint.period", "1h", |text| parse::interval(text, "s");
    /// A read moves a file's access time if that is older than this. With 0, reads never do.
    ACCESS_TIME_PRECISION: Option<Duration> = "dfs.namenode.accesstime.precision", "1h", |text| Ok(Some(parse::time(text, "ms")?).filter(|time| !time.is_zero()));
    /// Directories, with commas between them, that nobody can delete or rename unless they are
    /// empty, whether by their own path or by a parent's.
    PROTECTED_DIRECTORIES: Vec<String> = "fs.protected.directories", "", parse::absolute_paths;
    /// Whether the directories below those are protected too.
    PROTECT_SUBDIRECTORIES: bool = "dfs.protected.subdirectories.enable", "false", parse::switch;
    /// Whether owners, groups and modes are checked.
    CHECK_PERMISSIONS: bool = "dfs.permissions.enabled", "true", parse::switch;
    /// Users' groups, as in `alice=staff,ops;bob=`. Other users have the groups that the
    /// namenode's host gives them.
    STATIC_GROUPS: BTreeMap<String, Vec<String>> = "hadoop.user.group.static.mapping.overrides", "dr.who=", parse::groups;
    /// Its members are superusers, as is the user who runs the namenode. The format gives it the
    /// root directory.
    SUPERGROUP: String = "dfs.permissions.superusergroup", "supergroup", |text| Ok(text.into());

    /// Where a datanode listens. Unset: port 9866, on loopback if the namenode is there, else on
    /// every address.
    DATANODE_ADDRESS: Option<Address> = "dfs.datanode.address", "", |text| optional(text, |text| parse::address(text, 9866));
    /// Where a datanode serves WebHDFS and metrics. Unset: where it listens for calls, on port
    /// 9864, or on a free one if that is taken.
    DATANODE_HTTP_ADDRESS: Option<Address> = "dfs.datanode.http.address", "", |text| optional(text, |text| parse::address(text, 9864));
    /// The same for HTTPS, with port 9865.
    DATANODE_HTTPS_ADDRESS: Option<Address> = "dfs.datanode.https.address", "", |text| optional(text, |text| parse::address(text, 9865));
    /// The host that a datanode tells others to use. Unset: the address by which it reaches the
    /// namenode.
    DATANODE_HOST: Option<String> = "dfs.datanode.hostname", "", |text| optional(text, parse::host);
    /// The network interface, such as `ib0`, whose address a datanode tells others to use, unless
    /// `dfs.datanode.hostname` is set.
    @hidden DATANODE_INTERFACE: Option<String> = "dfs.datanode.dns.interface", "default", parse::interface;
    /// The same. If both are set, this one counts.
    @hidden HOST_INTERFACE: Option<String> = "hadoop.security.dns.interface", "", parse::interface;
    /// The datanode's volumes: one folder on each disk, with commas between them. One that is
    /// tagged `[RAM_DISK]` is not used.
    DATA_FOLDERS: Vec<PathBuf> = "dfs.datanode.data.dir", "${hadoop.tmp.dir}/dfs/data", parse::volumes;
    /// The bytes that replicas leave free on each volume.
    RESERVED_SPACE: u64 = "dfs.datanode.du.reserved", "0", parse::size;
    /// The volumes that may fail before the datanode stops; -1 means all but one.
    TOLERATED_VOLUMES: Option<usize> = "dfs.datanode.failed.volumes.tolerated", "-1", |text| (text != "-1").then(|| parse::count(text)).transpose();
    /// A volume that has not answered for this long counts as failed, and its replicas are copied
    /// from elsewhere. A bare number is in ms.
    VOLUME_TIMEOUT: Duration = "dfs.datanode.disk.check.timeout", "10m", |text| parse::interval(text, "ms");
    /// Whether a replica is synced to disk before it is acknowledged as finished. With `false`, a
    /// power cut can lose closed files.
    SYNC_ON_CLOSE: bool = "dfs.datanode.synconclose", "true", parse::switch;
    /// Blocks that a datanode has open for writing at once, but no more than half of its limit of
    /// open files. Further writers go elsewhere, or wait.
    MOST_WRITES: usize = "dfs.datanode.max.transfer.threads", "16384", |text| parse::number(text, 1..=i32::MAX as usize);
    /// Replicas that a datanode copies to others at once from each volume.
    COPY_STREAMS: usize = "dfs.namenode.replication.max-streams", "2", |text| parse::number(text, 1..=i32::MAX as usize);
    /// The bytes that a datanode's scanner checks each second on each volume; 0 turns it off.
    SCAN_RATE: u64 = "dfs.block.scanner.volume.bytes.per.second", "1m", parse::size;
    /// The least time between the starts of two scans of all replicas. A bare number is in hours.
    /// 0 means the default, and a negative number means never.
    SCAN_PERIOD: Duration = "dfs.datanode.scan.period.hours", "504", parse::scan_period;
    /// The time between a datanode's heartbeats.
    HEARTBEAT_INTERVAL: Duration = "dfs.heartbeat.interval", "3s", |text| parse::interval(text, "s");

    /// `rdma`, `tcp` or `auto`. Unset: `auto`, or `rdma` if `ipc.rdma.device` names a device.
    TRANSPORT: Option<Transport> = "ipc.transport", "", |text| optional(text, parse::via_from_str);
    /// `secret`: both ends prove that they hold the shared secret. `none`: anyone may connect.
    @hidden AUTHENTICATE: bool = "ipc.auth", "secret", |text| parse::either(text, "secret", "none");
    /// The file with the shared secret.
    SECRET_FILE: PathBuf = "ipc.secret.file", "${user.home}/.verbline/secret", parse::folder;
    /// The file with a user's token. A client that finds one needs no secret, and uses none.
    TOKEN_FILE: PathBuf = "ipc.token.file", "${user.home}/.verbline/token", parse::folder;
    /// What is encrypted and authenticated: `none`, `messages`, or `all` with the bytes of large
    /// values and blocks. The end that asks for more decides. Unset: `messages` with a secret.
    SEAL: Option<Sealing> = "ipc.seal", "", |text| optional(text, parse::via_from_str);
    /// `integrity` or `privacy` means `ipc.seal=all`, whatever that says.
    RPC_PROTECTION: bool = "hadoop.rpc.protection", "authentication", parse::protection;
    /// The same.
    DATA_TRANSFER_PROTECTION: bool = "dfs.data.transfer.protection", "", parse::protection;
    /// `true` means `ipc.seal=all`, whatever that says.
    ENCRYPT_DATA_TRANSFER: bool = "dfs.encrypt.data.transfer", "false", |text| Ok(optional(text, parse::switch)?.unwrap_or_default());

    /// Devices (`mlx5_0`), ports (`mlx5_0:1`) or interfaces, in order of preference; `^name`
    /// excludes. Unset: every active port.
    RDMA_DEVICE: DeviceFilter = "ipc.rdma.device", "", parse::via_from_str;
    /// The most pairs of ports over which one connection stripes its large values. The end that
    /// asks for more decides.
    RDMA_RAILS: u8 = "ipc.rdma.rails", "1", |text| parse::number(text, 1..=16);
    /// Only ports of this kind: `infiniband`, or `ethernet` for RoCE. Unset: both.
    RDMA_LINK_LAYER: Option<LinkLayer> = "ipc.rdma.link-layer", "", |text| optional(text, parse::link_layer);
    /// The only GID to use. Unset: one is chosen for each connection.
    RDMA_GID_INDEX: Option<u8> = "ipc.rdma.gid-index", "", |text| optional(text, |text| parse::number(text, 0..=255));
    /// The InfiniBand partition key. Unset: the first in the port's table that both ends can use.
    RDMA_PARTITION_KEY: Option<u16> = "ipc.rdma.pkey", "", |text| optional(text, |text| parse::number(text, 1..=0xffff));
    /// The service level, from 0 to 15.
    RDMA_SERVICE_LEVEL: u8 = "ipc.rdma.service-level", "0", |text| parse::number(text, 0..=15);
    /// The traffic class: on RoCE, four times the DSCP plus the ECN bits.
    RDMA_TRAFFIC_CLASS: u8 = "ipc.rdma.traffic-class", "0", |text| parse::number(text, 0..=255);
    /// A cap on the packet size: 256, 512, 1024, 2048 or 4096. Unset: the port's own.
    RDMA_MTU: Option<u16> = "ipc.rdma.mtu", "", |text| optional(text, |text| parse::number(text, 256..=4096));
    /// A packet is sent again after 4.096 µs × 2 to this power, six times at most.
    RDMA_TIMEOUT: u8 = "ipc.rdma.timeout", "16", |text| parse::number(text, 1..=31);
    /// The most memory to lock, half of it for bulk buffers. `ulimit -l` lowers it.
    RDMA_MEMORY: usize = "ipc.rdma.memory", "512m", parse::size;
    /// How long to poll for completions before sleeping; `0us` never polls. `auto` polls only while
    /// messages follow each other within 100 µs.
    RDMA_SPIN: Option<Duration> = "ipc.rdma.spin", "auto", |text| parse::unless_auto(text, |text| parse::time(text, "us"));
    /// RDMA-Hadoop's switch: `true` means `rdma` on InfiniBand. With both switches `false`, `tcp`.
    /// The `ipc.*` keys win.
    HADOOP_INFINIBAND: Option<bool> = "hadoop.ib.enabled", "", |text| optional(text, parse::switch);
    /// RDMA-Hadoop's switch: `true` means `rdma` on RoCE.
    HADOOP_ROCE: Option<bool> = "hadoop.roce.enabled", "", |text| optional(text, parse::switch);
    /// RDMA-Hadoop's name for `ipc.rdma.device`.
    HADOOP_RDMA_DEVICE: DeviceFilter = "hadoop.rdma.dev.name", "", parse::via_from_str;

    /// The longest handshake message.
    HANDSHAKE_SIZE: usize = "ipc.limits.handshake-size", "16k", parse::size;
    /// The time to connect, authenticate and prove the RDMA path.
    HANDSHAKE_TIME: Duration = "ipc.limits.handshake-time", "5s", |text| parse::time(text, "s");
    /// Handshakes that a server runs at once.
    PENDING_HANDSHAKES: usize = "ipc.limits.pending-handshakes", "256", parse::count;
    /// Connections that a server holds.
    CONNECTIONS: usize = "ipc.limits.connections", "4096", parse::count;
    /// The largest request or reply, and the most request bytes in flight on one connection.
    MESSAGE_SIZE: usize = "ipc.limits.message-size", "128m", parse::size;
    /// How deeply values in a message may nest.
    NESTING: usize = "ipc.limits.nesting", "64", parse::count;
    /// Calls in flight on one connection; further callers wait.
    CALLS_IN_FLIGHT: usize = "ipc.limits.calls-in-flight", "1024", parse::count;
    /// Streams that a server keeps open on one connection.
    STREAMS: usize = "ipc.limits.streams", "16384", parse::count;
    /// Bytes of large requests and of streams' items that a server holds for all its peers. A
    /// datanode holds as much again of packets that it is writing. At least the message size.
    BUFFERED_BYTES: usize = "ipc.limits.buffered-bytes", "1g", parse::size;
    /// After this long, a peer that answers no probe loses its connection.
    PEER_SILENCE: Duration = "ipc.limits.peer-silence", "60s", |text| parse::time(text, "s");
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|key| key.name)
}

/// Whether Verbline reads a key, which may end in `@host`.
#[doc(hidden)]
pub fn is_read(key: &str) -> bool {
    default_of(without_host(key)).is_some()
}

pub(crate) fn without_host(key: &str) -> &str {
    key.split_once('@').map_or(key, |(name, _)| name)
}

pub(crate) fn default_of(name: &str) -> Option<&'static str> {
    ALL.iter().find(|key| key.name == name).map(|key| key.default)
}

/// With `UPDATE_DOCS=1` set, this rewrites the page instead.
#[test]
fn the_reference_page_is_current() {
    const HEADING: &str = "| Key | Default | Meaning |\n|---|---|---|\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/configuration.md");
    let page = std::fs::read_to_string(path).unwrap();
    let rows = ALL.iter().map(|Declaration { name, default, description, .. }| {
        let default = if default.is_empty() { String::new() } else { format!("`{default}`") };
        format!("| `{name}` | {default} |{description} |\n")
    });
    let current =
        format!("{}{HEADING}{}", page.split_once(HEADING).unwrap().0, rows.collect::<String>());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &current).unwrap();
    } else {
        assert!(page == current, "run: UPDATE_DOCS=1 cargo test -p verbline-conf");
    }
}
