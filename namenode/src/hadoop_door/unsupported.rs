//! HDFS's features that Verbline lacks.

use verbline_hadoop::{Exception, classes};

const ADMINISTRATION: &str = "Hadoop's own administration commands; use `verbline dfsadmin`";

/// A feature, the exception with which HDFS refuses it, and words of which its methods have one.
/// The first that fits counts.
const FEATURES: &[(&str, &str, &[&str])] = &[
    ("ACLs", classes::ACL, &["Acl"]),
    ("snapshots", classes::SNAPSHOT, &["napshot"]),
    ("extended attributes", classes::UNSUPPORTED, &["XAttr"]),
    ("truncate", classes::UNSUPPORTED, &["truncate"]),
    ("symbolic links", classes::UNSUPPORTED, &["Symlink", "LinkTarget"]),
    ("quotas", classes::UNSUPPORTED, &["setQuota"]),
    ("storage policies", classes::UNSUPPORTED, &["StoragePolic"]),
    ("erasure coding", classes::UNSUPPORTED, &["ErasureCoding", "ECTopology", "ECBlock"]),
    ("encryption zones", classes::UNSUPPORTED, &["ncryption"]),
    ("the central cache", classes::UNSUPPORTED, &["Cache"]),
    ("inotify", classes::UNSUPPORTED, &["Txid"]),
    ("path handles", classes::UNSUPPORTED, &["getLocatedFileInfo"]),
    ("renewing or cancelling tokens; use `verbline token`", classes::UNSUPPORTED, &["Token"]),
    (
        ADMINISTRATION,
        classes::UNSUPPORTED,
        &["Report", "Stats", "saveNamespace", "rollEdits", "refresh", "pgrade", "Balancer"],
    ),
    (ADMINISTRATION, classes::UNSUPPORTED, &["listOpenFiles", "listCorrupt", "ServiceStat"]),
];

pub(super) fn refusal(method: &str) -> Exception {
    let fits = |words: &[&str]| words.iter().any(|word| method.contains(word));
    match FEATURES.iter().find(|(.., words)| fits(words)) {
        Some(&(feature, class, _)) => Exception { class, ..Exception::unsupported(feature) },
        None => Exception::no_such_method(method),
    }
}
