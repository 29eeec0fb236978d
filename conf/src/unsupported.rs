//! Hadoop's keys for protections that Verbline lacks, and must not pretend to have.
//! One is refused if going on without it could let someone in, and otherwise gets a warning.

use self::Harmless::{AtLeast, AtMost, OneOf, SameAs};
use crate::{Config, Error, parse};

/// The values of a key that ask for nothing more than Verbline does. An empty one always counts.
enum Harmless {
    /// Each item of the list must be one of these. A Java class is named without its package.
    OneOf(&'static [&'static str]),
    AtMost(u64),
    AtLeast(u64),
    /// The value of this other key.
    SameAs(&'static str),
}

/// A key, its harmless values, and what to say of the others.
type Rule = (&'static str, Harmless, &'static str);

const UNSET: Harmless = OneOf(&[]);
const OFF: Harmless = OneOf(&["false"]);
const ON: Harmless = OneOf(&["true"]);

/// Clients refuse these too, since they would send in the clear, or trust an unproven server.
const CONNECTION_SECURITY: &[Rule] =
    &[("hadoop.security.authentication", OneOf(&["simple", "token"]), "Kerberos")];

/// Both daemons refuse these.
#[rustfmt::skip]
const DAEMON_SECURITY: &[Rule] = &[
    ("hadoop.security.authorization", OFF, "the access lists of hadoop-policy.xml"),
    ("hadoop.ssl.enabled", OFF, "HTTPS by any key but dfs.http.policy"),
    ("hadoop.http.authentication.type", OneOf(&["simple"]), "that kind of HTTP authentication"),
    ("hadoop.http.filter.initializers", OneOf(STOCK_FILTERS), "custom HTTP filters"),
    ("dfs.web.authentication.filter", OneOf(&["AuthFilter"]), "custom HTTP filters"),
    ("dfs.datanode.httpserver.filter.handlers", OneOf(&["RestCsrfPreventionFilterHandler"]), "custom HTTP filters"),
    ("dfs.web.authentication.host.allow.rules", UNSET, "limiting WebHDFS by host"),
    ("hadoop.security.key.provider.path", UNSET, "encryption at rest"),
    ("dfs.encryption.key.provider.uri", UNSET, "encryption at rest"),
];

/// The namenode refuses these.
#[rustfmt::skip]
const NAMENODE_SECURITY: &[Rule] = &[
    ("dfs.namenode.hosts.provider.classname", OneOf(&["HostFileManager"]), "lists of hosts in any other form than one on each line"),
    ("dfs.namenode.inode.attributes.provider.class", UNSET, "external authorizers"),
    ("hadoop.security.group.mapping", OneOf(HOST_GROUP_MAPPINGS), "groups from anywhere but its host"),
];

/// With `hadoop.http.authentication.type=simple`, none of these keeps anyone out.
const STOCK_FILTERS: &[&str] = &[
    "StaticUserWebFilter",
    "HttpCrossOriginFilterInitializer",
    "AuthenticationFilterInitializer",
    "AuthFilterInitializer",
    "ProxyUserAuthenticationFilterInitializer",
];

const HOST_GROUP_MAPPINGS: &[&str] = &[
    "JniBasedUnixGroupsMappingWithFallback",
    "JniBasedUnixGroupsMapping",
    "ShellBasedUnixGroupsMapping",
];

const SHARED_JOURNAL: &str = "dfs.namenode.shared.edits.dir";

const NO_CLIENT_CERTIFICATES: &str = "no client's certificate is checked, so HTTPS will not start";
const NO_RACKS: &str = "replicas are placed with no regard to racks";
const ONE_JOURNAL: &str = "the only journal is in the first folder of dfs.namenode.name.dir";
const NO_SECONDARY: &str = "the only images are in the first folder of dfs.namenode.name.dir";
const TWO_IMAGES: &str = "two images are kept, and the journal back to the older";
const RESERVED_BYTES: &str = "only dfs.datanode.du.reserved keeps space free";
const NO_RESERVE: &str = "the namenode refuses changes only once its disk is full";
const NO_REPLACEMENT: &str =
    "a write goes on while dfs.namenode.replication.min datanodes are left";
const ONE_CHECKSUM: &str = "checksums are MD5MD5CRC, over a CRC32C of each 512 bytes";
const OPEN_PAGES: &str = "the status page and metrics are open to all who reach their port";
const NO_PLUGINS: &str = "no Java class is loaded";
const NO_SUCH_LIMIT: &str = "there is no such limit";

/// These get a warning, which says what happens instead.
#[rustfmt::skip]
const PROMISES: &[Rule] = &[
    ("dfs.https.enable", OFF, "only dfs.http.policy turns HTTPS on"),
    ("dfs.client.https.need-auth", OFF, NO_CLIENT_CERTIFICATES),
    ("hadoop.ssl.require.client.cert", OFF, NO_CLIENT_CERTIFICATES),
    ("dfs.cluster.administrators", OneOf(&["*"]), OPEN_PAGES),
    ("hadoop.security.instrumentation.requires.admin", OFF, OPEN_PAGES),
    ("hadoop.http.authentication.simple.anonymous.allowed", ON, OPEN_PAGES),
    ("dfs.web.authentication.simple.anonymous.allowed", ON, "WebHDFS needs a token unless ipc.auth is none"),
    ("dfs.webhdfs.rest-csrf.enabled", OFF, "WebHDFS asks for no custom header"),
    ("dfs.block.access.token.enable", OFF, "only users who hold no secret need a token for each block"),
    ("dfs.namenode.delegation.token.max-lifetime", AtLeast(604_800_000), "a token lasts as long as `verbline token --valid` says"),
    ("dfs.namenode.servicerpc-address", UNSET, "datanodes use the same port as clients"),
    ("dfs.namenode.acls.enabled", OFF, "only owners, groups and modes are checked"),
    ("dfs.namenode.audit.loggers", OneOf(&["default"]), "the audit log is a file in hadoop.log.dir"),
    ("dfs.namenode.plugins", UNSET, NO_PLUGINS),
    ("dfs.datanode.plugins", UNSET, NO_PLUGINS),
    ("dfs.umask", UNSET, "only fs.permissions.umask-mode sets the umask"),
    ("dfs.user.home.dir.prefix", OneOf(&["/user", "/user/"]), "relative paths start in /user/NAME"),
    ("hadoop.security.groups.cache.secs", AtLeast(300), "a user's groups are kept for 300 s"),

    ("dfs.namenode.edits.dir", SameAs("dfs.namenode.name.dir"), ONE_JOURNAL),
    ("dfs.name.edits.dir", SameAs("dfs.namenode.name.dir"), ONE_JOURNAL),
    ("dfs.namenode.edits.dir.required", UNSET, ONE_JOURNAL),
    ("dfs.namenode.edits.dir.minimum", AtMost(1), ONE_JOURNAL),
    (SHARED_JOURNAL, UNSET, ONE_JOURNAL),
    ("dfs.namenode.checkpoint.dir", UNSET, NO_SECONDARY),
    ("dfs.namenode.checkpoint.edits.dir", UNSET, NO_SECONDARY),
    ("fs.checkpoint.dir", UNSET, NO_SECONDARY),
    ("dfs.namenode.num.checkpoints.retained", AtMost(2), TWO_IMAGES),
    ("dfs.namenode.num.extra.edits.retained", AtMost(0), TWO_IMAGES),
    ("dfs.namenode.resource.du.reserved", AtMost(0), NO_RESERVE),
    ("dfs.namenode.resource.checked.volumes", UNSET, NO_RESERVE),
    ("dfs.namenode.safemode.extension", AtMost(0), "safe mode ends as soon as its conditions are met"),
    ("dfs.namenode.safemode.replication.min", AtMost(1), "safe mode waits for one replica of each block"),
    ("dfs.namenode.startup.delay.block.deletion.sec", AtMost(0), "replicas are deleted as soon as safe mode ends"),
    ("dfs.namenode.max.objects", AtMost(0), NO_SUCH_LIMIT),
    ("dfs.namenode.fs-limits.max-directory-items", UNSET, NO_SUCH_LIMIT),
    ("dfs.namenode.fs-limits.max-blocks-per-file", UNSET, NO_SUCH_LIMIT),
    ("dfs.namenode.fs-limits.max-component-length", OneOf(&["255"]), "a name may have 255 bytes"),
    ("dfs.replication.max", AtLeast(512), "a file may have 512 replicas"),

    ("net.topology.script.file.name", UNSET, NO_RACKS),
    ("topology.script.file.name", UNSET, NO_RACKS),
    ("net.topology.table.file.name", UNSET, NO_RACKS),
    ("net.topology.configured.node.mapping", UNSET, NO_RACKS),
    ("net.topology.node.switch.mapping.impl", OneOf(&["ScriptBasedMapping"]), NO_RACKS),
    ("dfs.namenode.reject-unresolved-dn-topology-mapping", OFF, NO_RACKS),
    ("dfs.block.replicator.classname", OneOf(&["BlockPlacementPolicyDefault"]), NO_RACKS),
    ("dfs.client.block.write.replace-datanode-on-failure.policy", OneOf(&["NEVER"]), NO_REPLACEMENT),
    ("dfs.client.block.write.replace-datanode-on-failure.min-replication", AtMost(1), NO_REPLACEMENT),
    ("dfs.checksum.type", OneOf(&["CRC32C"]), ONE_CHECKSUM),
    ("dfs.checksum.combine.mode", OneOf(&["MD5MD5CRC"]), ONE_CHECKSUM),
    ("dfs.bytes-per-checksum", OneOf(&["512"]), ONE_CHECKSUM),

    ("dfs.datanode.du.reserved.pct", AtMost(0), RESERVED_BYTES),
    ("dfs.datanode.du.reserved.disk", SameAs("dfs.datanode.du.reserved"), RESERVED_BYTES),
    ("dfs.datanode.du.reserved.ssd", SameAs("dfs.datanode.du.reserved"), RESERVED_BYTES),
    ("dfs.datanode.du.reserved.archive", SameAs("dfs.datanode.du.reserved"), RESERVED_BYTES),
    ("dfs.datanode.du.reserved.nvdimm", SameAs("dfs.datanode.du.reserved"), RESERVED_BYTES),
    ("dfs.datanode.du.reserved.calculator", OneOf(&["ReservedSpaceCalculator$ReservedSpaceCalculatorAbsolute"]), RESERVED_BYTES),
    ("dfs.client.local.interfaces", UNSET, "ipc.rdma.device and the host's routes choose the interface"),
];

fn refused_rules() -> impl Iterator<Item = &'static Rule> {
    CONNECTION_SECURITY.iter().chain(DAEMON_SECURITY).chain(NAMENODE_SECURITY)
}

pub(crate) fn refused_names() -> impl Iterator<Item = &'static str> {
    refused_rules().map(|(key, ..)| *key)
}

pub(crate) fn warned_names() -> impl Iterator<Item = &'static str> {
    PROMISES.iter().map(|(key, ..)| *key)
}

fn is_one_of(item: &str, words: &[&str]) -> bool {
    let class = item.strip_prefix("org.apache.hadoop.").and_then(|rest| rest.rsplit('.').next());
    words.iter().any(|word| word.eq_ignore_ascii_case(class.unwrap_or(item)))
}

impl Config {
    fn violates(&self, (key, harmless, _): &Rule) -> bool {
        let Some(text) = self.text(key).filter(|text| !text.is_empty()) else {
            return false;
        };
        let is_harmless = match harmless {
            OneOf(words) => parse::items(&text).all(|item| is_one_of(item, words)),
            AtMost(most) => parse::number(&text, 0..=*most).is_ok(),
            AtLeast(least) => parse::number(&text, *least..=u64::MAX).is_ok(),
            SameAs(other) => self.text(other).is_some_and(|other| other == text),
        };
        !is_harmless
    }

    fn refusal(&self, (key, _, feature): &Rule) -> Error {
        self.bad_value(
            key,
            format_args!(
                "Verbline does not support {feature}\n  try: remove the key, if you can do without"
            ),
        )
    }

    /// Fails with the first refusal, and logs the others, so that one attempt names them all.
    fn check_rules(&self, tables: &[&[Rule]]) -> Result<(), Error> {
        let violated = tables.iter().copied().flatten().filter(|rule| self.violates(rule));
        let mut refusals = violated.map(|rule| self.refusal(rule));
        let first = refusals.next();
        for other in refusals {
            tracing::error!("{other}");
        }
        first.map_or(Ok(()), Err)
    }

    /// For every process.
    pub(crate) fn check_connection_security(&self) -> Result<(), Error> {
        self.check_rules(&[CONNECTION_SECURITY])
    }

    pub(crate) fn check_datanode_security(&self) -> Result<(), Error> {
        self.check_rules(&[CONNECTION_SECURITY, DAEMON_SECURITY])
    }

    pub(crate) fn check_namenode_security(&self) -> Result<(), Error> {
        self.check_rules(&[CONNECTION_SECURITY, DAEMON_SECURITY, NAMENODE_SECURITY])
    }

    /// All that any process would refuse.
    pub(crate) fn refused_features(&self) -> impl Iterator<Item = Error> {
        refused_rules().filter(|rule| self.violates(rule)).map(|rule| self.refusal(rule))
    }

    /// A warning for each key of [`PROMISES`] that asks for more than Verbline does.
    pub(crate) fn unkept_promises(&self) -> impl Iterator<Item = String> {
        // A group shares its journal by itself.
        let is_group = self.names_group();
        let applies = move |(key, ..): &&Rule| !is_group || *key != SHARED_JOURNAL;
        let violated = PROMISES.iter().filter(applies).filter(|rule| self.violates(rule));
        violated.map(|(key, _, instead)| self.bad_value(key, instead).to_string())
    }
}

#[test]
fn the_reference_page_names_every_key_that_is_refused() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/configuration.md");
    let page = std::fs::read_to_string(path).unwrap();
    for (key, ..) in refused_rules() {
        assert!(page.contains(&format!("`{key}`")), "{key}");
    }
}
