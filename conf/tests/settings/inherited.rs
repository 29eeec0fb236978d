//! Keys and values that come from a Hadoop cluster.

use std::time::Duration;

use verbline_conf::{Config, Key, keys};

use crate::{assert_mentions, from_site};

const HOUR: Duration = Duration::from_secs(3600);

fn with(key: &str, value: &str) -> Config {
    from_site(&[(key, value)])
}

#[track_caller]
fn read<T>(key: &Key<T>, value: &str) -> T {
    with(key.name(), value).get(key).unwrap()
}

#[test]
fn special_values_mean_what_they_do_in_hadoop() {
    let scan_period = |value| with("dfs.datanode.scan.period.hours", value).scan_period().unwrap();
    assert_eq!(["-1", "0", "2"].map(scan_period), [None, Some(504 * HOUR), Some(2 * HOUR)]);
    assert_eq!(read(&keys::COPY_STREAMS, "50"), 50);
    assert_eq!(read(&keys::ACCESS_TIME_PRECISION, "3600000"), Some(HOUR));
    assert_eq!(read(&keys::ACCESS_TIME_PRECISION, "0"), None);
    assert_eq!(read(&keys::SAFE_MODE_THRESHOLD, "-1"), 0.0);
    assert_eq!(read(&keys::SAFE_MODE_THRESHOLD, "1.5f"), 1.5);
    assert_eq!(read(&keys::SAFE_MODE_DATANODES, "-1"), 0);
    assert_eq!(read(&keys::TRASH_INTERVAL, "0.5"), Duration::from_secs(30));
    assert_eq!(read(&keys::TRASH_INTERVAL, "1440"), 24 * HOUR);
    assert_eq!(read(&keys::CHECKPOINT_EDITS, "1"), 10);
    assert_eq!(read(&keys::NAMENODE_BIND_HOST, "::").unwrap(), "[::]");
    assert_eq!(read(&keys::NAMENODE_ADDRESS, "hdfs://nn:9000/").unwrap().to_string(), "nn:9000");
}

#[test]
fn a_protected_directory_has_one_spelling_and_is_never_passed_over() {
    assert_eq!(read(&keys::PROTECTED_DIRECTORIES, " /a//b/ ,\n/,/c d"), ["/a/b", "/", "/c d"]);
    for unclear in ["a", "/a/../b", "hdfs://nn/a"] {
        let config = with("fs.protected.directories", &format!("/fine,{unclear}"));
        assert_mentions(
            config.get(&keys::PROTECTED_DIRECTORIES).unwrap_err(),
            &["must start with /"],
        );
    }
}

#[test]
fn the_newer_key_for_the_interface_wins() {
    let mut config = Config::new();
    assert_eq!(config.datanode_interface().unwrap(), None);
    for (key, name) in
        [("dfs.datanode.dns.interface", "eth1"), ("hadoop.security.dns.interface", "ib0")]
    {
        assert_eq!(config.set(key, name).datanode_interface().unwrap(), Some((name.into(), key)));
    }
}

#[test]
fn a_daemon_refuses_access_rules_that_it_cannot_follow_and_a_client_goes_on() {
    for (key, value, concerns_datanodes) in [
        ("hadoop.security.authorization", "true", true),
        ("hadoop.http.authentication.type", "kerberos", true),
        (
            "hadoop.http.filter.initializers",
            "org.apache.hadoop.http.lib.StaticUserWebFilter,a.Gate",
            true,
        ),
        ("dfs.web.authentication.filter", "own.AuthFilter", true),
        ("hadoop.security.key.provider.path", "kms://http@localhost:1/kms", true),
        ("hadoop.security.authorization", "${unbound}", true),
        ("hadoop.security.group.mapping", "org.apache.hadoop.security.LdapGroupsMapping", false),
        ("dfs.namenode.inode.attributes.provider.class", "an.Authorizer", false),
        ("dfs.namenode.hosts.provider.classname", "CombinedHostFileManager", false),
    ] {
        let config = with(key, value);
        assert_mentions(config.check_for_namenode().unwrap_err(), &["core-site.xml:2", key]);
        assert_eq!(config.check_for_datanode().is_err(), concerns_datanodes, "{key}");
        assert_eq!(config.problems().len(), 1, "{key}");
        assert!(config.endpoint_builder().is_ok(), "{key}");
    }
}

#[test]
fn a_promise_that_is_not_kept_gets_a_warning_from_the_daemons_only() {
    for (key, value, instead) in [
        ("dfs.namenode.edits.dir", "/e1,/e2", "the only journal"),
        ("dfs.namenode.num.checkpoints.retained", "10", "two images"),
        ("net.topology.script.file.name", "/etc/racks", "racks"),
        ("hadoop.security.groups.cache.secs", "10", "300 s"),
        ("dfs.http.policy", "HTTP_AND_HTTPS", "only HTTP is served"),
        ("dfs.datanode.du.reserved.pct", "10", "only dfs.datanode.du.reserved"),
        ("dfs.blocksize", "64k", "min-block-size"),
        ("dfs.datanode.hostname", "0.0.0.0", "no other host"),
        ("dfs.datanode.data.dir", "/d,/d-2,/d/inner", "/d and /d/inner overlap"),
        ("dfs.datanode.data.dir", "/d,[RAM_DISK]/no/such/folder", "gets no replicas"),
    ] {
        let config = with(key, value);
        assert_mentions(config.daemon_warnings().concat(), &["core-site.xml:2", key, instead]);
        assert!(config.problems().is_empty() && config.warnings().is_empty(), "{key}");
    }
    let warnings = with("dfs.namenode.replication.min", "4").daemon_warnings();
    assert_mentions(warnings.concat(), &["dfs.replication is \"3\"", "less than 4"]);
}

#[test]
fn values_that_ask_for_nothing_more_pass_in_silence() {
    let config = from_site(&[
        ("hadoop.security.authorization", "FALSE"),
        ("hadoop.security.group.mapping", "org.apache.hadoop.security.ShellBasedUnixGroupsMapping"),
        ("hadoop.http.filter.initializers", "org.apache.hadoop.http.lib.StaticUserWebFilter"),
        ("dfs.namenode.edits.dir", "${dfs.namenode.name.dir}"),
        ("dfs.namenode.num.checkpoints.retained", "2"),
        ("hadoop.security.groups.cache.secs", "600"),
    ]);
    assert!(config.problems().is_empty(), "{:?}", config.problems());
    assert_eq!([config.warnings(), config.daemon_warnings()].concat(), [""; 0]);
}

#[test]
fn a_memory_volume_that_may_hold_replicas_is_not_passed_over() {
    let memory = tempfile::tempdir().unwrap();
    let config =
        with("dfs.datanode.data.dir", &format!("/d,[RAM_DISK]{}", memory.path().display()));
    config.check_for_datanode().unwrap();
    std::fs::write(memory.path().join("verbline-identity"), "").unwrap();
    assert_mentions(config.check_for_datanode().unwrap_err(), &["is not empty", "move it"]);
    assert_eq!(config.problems().len(), 1);
}

#[test]
fn a_format_can_be_forbidden() {
    let allows =
        |config: Config| [false, true].map(|exists| config.check_for_format(exists).is_ok());
    assert_eq!(allows(Config::new()), [true, true]);
    assert_eq!(allows(with("dfs.reformat.disabled", "true")), [true, false]);
    assert_eq!(allows(with("dfs.namenode.support.allow.format", "false")), [false, false]);
}

#[test]
fn the_problems_include_what_only_a_daemon_or_the_library_would_refuse() {
    for (key, value) in [
        ("dfs.blocksize", "2000000"),
        ("dfs.blocksize", "2t"),
        ("ipc.rdma.mtu", "1500"),
        ("ipc.limits.connections", "0"),
        ("ipc.limits.buffered-bytes", "1m"),
    ] {
        let problems = with(key, value).problems();
        assert_eq!(problems.len(), 1, "{key}: {problems:?}");
        assert_mentions(&problems[0], &[key]);
    }
}
