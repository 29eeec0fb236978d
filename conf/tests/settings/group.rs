//! Hadoop's keys for high availability.

use verbline_conf::{Config, keys};

use crate::{assert_mentions, from_site};

/// A pair as HDFS has it, with journal nodes, ZooKeeper and fencing.
const PAIR: [(&str, &str); 14] = [
    ("fs.default.name", "hdfs://site"),
    ("dfs.nameservices", "site"),
    ("dfs.nameservice.id", "site"),
    ("dfs.ha.namenodes.site", " one,\n two "),
    ("dfs.namenode.rpc-address.site.one", "203.0.113.201:50071"),
    ("dfs.namenode.rpc-address.site.two", "203.0.113.202"),
    ("dfs.namenode.http-address.site.two", "203.0.113.202:50070"),
    ("dfs.namenode.name.dir.site", "/name"),
    ("dfs.ha.automatic-failover.enabled", "true"),
    ("dfs.ha.fencing.methods", "sshfence"),
    ("dfs.client.failover.proxy.provider.site", "org.apache.ConfiguredFailoverProxyProvider"),
    ("dfs.namenode.shared.edits.dir", "qjournal://a:8485;b:8485;c:8485/site"),
    ("dfs.journalnode.edits.dir", "/journal"),
    ("ha.zookeeper.quorum", "a:2181"),
];

fn pair_with(changes: &[(&str, &str)]) -> Config {
    from_site(&[&PAIR, changes].concat())
}

fn clients_addresses(config: &Config) -> Vec<String> {
    config.file_system_addresses().unwrap().iter().map(ToString::to_string).collect()
}

#[test]
fn hadoops_pair_is_read_as_it_stands_with_one_warning() {
    let config = from_site(&PAIR);
    assert_eq!(config.problems().len(), 0);
    assert_eq!(clients_addresses(&config), ["203.0.113.201:50071", "203.0.113.202:8020"]);
    assert_eq!(config.file_system_name().unwrap(), "site");
    assert_eq!(config.warnings(), [""; 0]);
    let warnings = config.daemon_warnings();
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert_mentions(&warnings[0], &["dfs.ha.namenodes.site", "with a third"]);
}

#[test]
fn a_member_takes_its_own_values_and_those_of_its_group() {
    let config = pair_with(&[("dfs.ha.namenode.id", "two")]).for_this_namenode().unwrap();
    assert_eq!(config.namenode_listening_address().unwrap().to_string(), "203.0.113.202:8020");
    assert_eq!(config.text("dfs.namenode.http-address").unwrap(), "203.0.113.202:50070");
    assert_eq!(config.get(&keys::NAME_FOLDER).unwrap().to_str(), Some("/name"));
}

#[test]
fn a_member_is_found_by_its_address_or_must_be_named() {
    let here = ("dfs.namenode.rpc-address.site.two", "127.0.0.1:1");
    assert_eq!(pair_with(&[here]).own_namenode_name().unwrap().unwrap(), "two");
    for (changes, cause) in [
        (&[][..], "none has an address of this host"),
        (&[here, ("dfs.namenode.rpc-address.site.one", "127.0.0.1:2")], "several have"),
        (&[("dfs.ha.namenode.id", "three")], "must be one of one, two"),
    ] {
        let error = pair_with(changes).own_namenode_name().unwrap_err();
        assert_mentions(error, &["dfs.ha.namenode.id", cause]);
    }
}

#[test]
fn a_client_that_is_sent_to_another_cluster_does_not_try_the_group() {
    let mut config = from_site(&PAIR);
    assert_eq!(clients_addresses(config.set("fs.defaultFS", "other:1")), ["other:1"]);
    assert_eq!(clients_addresses(config.set("fs.defaultFS", "203.0.113.202")).len(), 2);
}

#[test]
fn keys_that_do_not_fit_together_are_named() {
    for (key, value, facts) in [
        ("dfs.nameservices", "site,other", ["dfs.nameservices", "federation"]),
        ("dfs.nameservices", "typo", ["dfs.ha.namenodes.site", "name in dfs.nameservices"]),
        ("dfs.ha.namenodes.site", "one,three", ["rpc-address.site.three", "a host and a port"]),
        ("dfs.ha.namenodes.site", "one,one", ["dfs.ha.namenodes.site", "are both at"]),
        ("dfs.ha.namenodes.site", "one,../x", ["dfs.ha.namenodes.site", "letters, digits"]),
        ("dfs.namenode.rpc-address.site.one", "0.0.0.0:1", ["site.one", "others can reach"]),
    ] {
        let problems = pair_with(&[(key, value)]).problems();
        assert_eq!(problems.len(), 1, "{problems:?}");
        assert_mentions(&problems[0], &facts);
    }
}
