//! Config folders as people write them.

use std::path::{Path, PathBuf};

use verbline_conf::{Config, host_name, keys};
use verbline_rpc::{LinkLayer, Transport};

use crate::{assert_mentions, from_site, in_folder, load, site};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

#[test]
fn the_examples_agree_in_every_encoding_and_line_end() {
    let values = |config: Config| {
        Vec::from_iter(config.settings().into_iter().map(|setting| (setting.key, setting.value)))
    };
    let example = Config::load(EXAMPLES).unwrap();
    assert!(example.problems().is_empty() && example.warnings().is_empty());
    let expected = values(example);
    let savers: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', " \r\n")).into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for save in savers {
        for names in [["core-site.xml", "hdfs-site.xml"], ["verbline.toml"; 2]] {
            let [first, second, workers] = [names[0], names[1], "workers"].map(|name| {
                save(&std::fs::read_to_string(Path::new(EXAMPLES).join(name)).unwrap())
            });
            in_folder(&[(names[0], &first), (names[1], &second), ("slaves", &workers)], |folder| {
                let config = Config::load(folder).unwrap();
                assert_eq!(config.workers().unwrap().unwrap().1, ["node1", "node2", "node3"]);
                assert_eq!(values(config), expected);
            });
        }
    }
}

#[test]
fn hadoops_syntax_is_accepted() {
    let core = b"<?xml version='1.0' encoding='ISO-8859-1'?><?xml-stylesheet href='c.xsl'?><!DOCTYPE configuration>
        <configuration xmlns:xi='http://www.w3.org/2001/XInclude'><!-- <property name='a' value='no'/> -->
        <Property><value> caf\xe9 &amp; &#x41;<![CDATA[<b>]]> </value><NAME>\n a \n</NAME></Property>
        <property name='b' value='&lt;1'/><property><name>b</name><value/></property>
        <xi:include href='part'/><xi:include href='absent'><xi:fallback><property name='d' value='4'/></xi:fallback></xi:include>
        </configuration>";
    let config =
        in_folder(&[("core-site.xml", core), ("part", site(&[("c", "3")]).as_bytes())], |folder| {
            Config::load(folder).unwrap()
        });
    assert_eq!(
        ["a", "b", "c", "d"].map(|key| config.text(key).unwrap()),
        ["café & A<b>", "<1", "3", "4"]
    );
    assert_eq!(config.warnings(), [""; 0]);
}

#[test]
fn a_declared_encoding_is_followed_unless_the_bytes_say_otherwise() {
    for (start, encoding, bytes, expected) in [
        ("", "windows-1252", &b"\x80\x96"[..], "€–"),
        ("", "GBK", b"\xca\xfd\xbe\xdd", "数据"),
        ("", "UTF-16", "é".as_bytes(), "é"),
        ("\u{feff}", "ISO-8859-1", "é".as_bytes(), "é"),
    ] {
        let head = format!(
            "{start}<?xml version='1.0' encoding='{encoding}'?><configuration><property name='a' value='"
        );
        let file = [head.as_bytes(), bytes, b"'/></configuration>"].concat();
        let config = in_folder(&[("core-site.xml", &file)], |folder| Config::load(folder).unwrap());
        assert_eq!(config.text("a").unwrap(), expected, "{encoding}");
    }
    let unmarked: Vec<u8> = "a = 1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_mentions(
        in_folder(&[("verbline.toml", &unmarked)], |folder| Config::load(folder).unwrap_err()),
        &[":1", "save the file as UTF-8"],
    );
}

#[test]
fn later_values_win_unless_an_earlier_one_is_final_or_for_this_host() {
    let own = format!("c@{}", host_name().to_uppercase());
    let core = site(&[
        ("dfs.blocksize", "1m"),
        ("a", "1"),
        (&own, "own"),
        ("c@other", "other"),
        ("fs.default.name", "old:1</value><final>true</final><value>old:1"),
    ]);
    let hdfs =
        site(&[("dfs.block.size", "2m"), ("a", "2"), ("c", "general"), ("fs.defaultFS", "new:1")]);
    let mut config = load(&[
        ("core-site.xml", &core),
        ("hdfs-site.xml", &hdfs),
        ("verbline.toml", "a = 3\nfs.permissions.umask-mode = 0o27"),
    ])
    .unwrap();
    assert_eq!(
        ["dfs.blocksize", "a", "c", "fs.defaultFS"].map(|key| config.text(key).unwrap()),
        ["2m", "3", "own", "old:1"]
    );
    assert_eq!(config.get(&keys::UMASK).unwrap(), 0o27);
    assert_mentions(
        &config.warnings()[0],
        &["hdfs-site.xml:5: fs.defaultFS is ignored", "core-site.xml:6 makes it final"],
    );
    config.set("c", "given").set("fs.defaultFS", "given");
    assert_eq!(["c", "fs.defaultFS"].map(|key| config.text(key).unwrap()), ["given"; 2]);
}

#[test]
fn variables_are_expanded_when_read_and_an_unbound_one_is_named() {
    let mut config = from_site(&[
        ("hadoop.tmp.dir", "${base}/${host.name}"),
        ("a", "${env.CARGO_PKG_NAME-x} ${env.NO_SUCH:-${b}} ${env.NO_SUCH-} ${NO_SUCH} ${b}"),
        ("b", "2"),
    ]);
    assert_eq!(config.text("a").unwrap(), "verbline-conf 2  ${NO_SUCH} 2");
    assert_mentions(
        config.get(&keys::STATE_FOLDER).unwrap_err(),
        &["core-site.xml:2: hadoop.tmp.dir", "${base} has no value", "${env.base}"],
    );
    assert_eq!(
        config.set("base", "/srv").get(&keys::NAME_FOLDER).unwrap(),
        PathBuf::from(format!("/srv/{}/dfs/name", host_name()))
    );
    assert_eq!(config.warnings(), [""; 0]);
    for (base, cause) in
        [("${base}x", "20 substitutions"), (" ", "has no value"), ("$base", "${env.base}")]
    {
        assert_mentions(config.set("base", base).get(&keys::NAME_FOLDER).unwrap_err(), &[cause]);
    }
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_cause() {
    let include = |href| format!("<configuration>\n<xi:include href='{href}'/></configuration>");
    for (name, text, facts) in [
        (
            "core-site.xml",
            "<configuration>\n<property>\n</configuration>".into(),
            &["core-site.xml:3", "</property>"][..],
        ),
        ("core-site.xml", "<configuration>\n<property>".into(), &[":2", "never closed"]),
        ("core-site.xml", String::new(), &["no <configuration>"]),
        ("core-site.xml", "<a>".repeat(100_000), &["16 deep"]),
        ("core-site.xml", " ".repeat(2 << 20), &["1 MiB"]),
        (
            "core-site.xml",
            format!("<!DOCTYPE c [<!ENTITY e SYSTEM 'part'>]>{}", site(&[("a", "&e;")])),
            &[":2", "&e; is not supported"],
        ),
        ("core-site.xml", site(&[("a</name><name>b", "1")]), &["second <name>"]),
        ("core-site.xml", include("core-site.xml"), &[":2", "include itself"]),
        ("core-site.xml", include("absent"), &[":2", "absent does not exist"]),
        ("core-site.xml", include("http://localhost/x"), &["not a local file"]),
        (
            "verbline.toml",
            "a = 1\ndfs.blocksize = 128m".into(),
            &["verbline.toml:2", "dfs.blocksize = 128m"],
        ),
        ("verbline.toml", format!("a = {}", "[".repeat(100_000)), &["not valid TOML"]),
        ("verbline.toml", format!("{}a = 1", "a.".repeat(100_000)), &["not valid TOML"]),
        ("verbline.toml", "a = [{}]".into(), &[":1", "a must be text"]),
    ] {
        assert_mentions(load(&[(name, &text)]).unwrap_err(), facts);
    }
    assert_mentions(
        in_folder(&[("verbline.toml", b"\n# caf\xe9")], |folder| Config::load(folder).unwrap_err()),
        &[":2", "not UTF-8"],
    );
}

#[test]
fn a_bad_or_unsupported_value_names_file_line_key_and_cause() {
    for (key, value, cause) in [
        ("dfs.replication", "three", "a whole number from 1 to 512"),
        ("dfs.datanode.data.dir", "[SSD]file://a/b", "has a host part"),
        ("hadoop.security.authentication", "kerberos", "Kerberos"),
        ("dfs.data.transfer.protection", "secrecy", "integrity or privacy"),
        ("dfs.hosts.exclude", "~/excluded", "~ is not expanded"),
        ("hadoop.ib.enabled", "${ipc.transport}x", "no value"),
    ] {
        let config = from_site(&[("hadoop.rpc.protection", "authentication"), (key, value)]);
        let problems = config.problems();
        assert_eq!(problems.len(), 1, "{problems:?}");
        assert_mentions(&problems[0], &[&format!("core-site.xml:3: {key} is"), cause]);
    }
    assert_mentions(
        from_site(&[("hadoop.security.authentication", "kerberos")]).endpoint().unwrap_err(),
        &["Kerberos"],
    );
}

#[test]
fn hadoops_keys_for_encryption_seal_everything_and_need_a_secret() {
    use verbline_rpc::Sealing;
    let sealing = |settings| from_site(settings).sealing().unwrap();
    assert_eq!(sealing(&[("hadoop.rpc.protection", "authentication")]), None);
    assert_eq!(sealing(&[("ipc.seal", "None"), ("ipc.auth", "none")]), Some(Sealing::None));
    for (key, value) in [
        ("hadoop.rpc.protection", "privacy"),
        ("hadoop.rpc.protection", "authentication, INTEGRITY"),
        ("dfs.data.transfer.protection", "privacy"),
        ("dfs.encrypt.data.transfer", "true"),
    ] {
        let config = from_site(&[(key, value), ("ipc.seal", "none")]);
        assert_eq!((config.sealing().unwrap(), config.problems().len()), (Some(Sealing::All), 0));
        let open = from_site(&[(key, value), ("ipc.auth", "none")]);
        assert_mentions(open.endpoint().unwrap_err(), &[key, "needs a secret"]);
        assert_eq!(open.problems().len(), 1);
    }
}

#[test]
fn mistakes_get_a_warning_and_hadoops_other_keys_none() {
    let quiet = [
        "dfs.datanode.handler.count",
        "dfs.datanode.ipc.address",
        "dfs.namenode.https-address",
        "dfs.namenode.https-bind-host",
        "dfs.nameservice.id",
        "ftp.bytes-per-checksum",
        "ipc.ping.interval",
        "own.tool",
    ];
    assert_eq!(from_site(&quiet.map(|key| (key, "1"))).warnings(), [""; 0]);
    for (key, value, advice) in [
        ("dfs.namenode.data.dir", "/d", "did you mean dfs.datanode.data.dir?"),
        ("fs.defaultfs", "a", "did you mean fs.defaultFS?"),
        ("dfs.replicaiton@other", "1", "did you mean dfs.replication?"),
        ("ipc.rdma.nonsense.here", "1", "is ignored"),
        ("hadoop.rdma.dev.num", "1", "name one in ipc.rdma.device (this host has: "),
        ("dfs.name.dir", "/a,/b", "only the first is used: /a"),
    ] {
        assert_mentions(
            from_site(&[(key, value)]).warnings().concat(),
            &["core-site.xml:2: ", advice],
        );
    }
    assert_eq!(
        Config::new().set("colour", "red").warnings(),
        ["colour is not a setting, and is ignored"]
    );
    assert_mentions(
        load(&[("Core-Site.xml", "")]).unwrap().warnings().concat(),
        &["rename it to core-site.xml"],
    );
}

#[test]
fn rdma_hadoops_keys_map_to_ours_which_win() {
    let choice = |config: &Config| {
        (
            config.get(&keys::TRANSPORT).unwrap(),
            config.get(&keys::RDMA_LINK_LAYER).unwrap(),
            config.text("ipc.rdma.device").unwrap(),
        )
    };
    for (infiniband, roce, transport, layer) in [
        ("true", "false", Some(Transport::Rdma), Some(LinkLayer::InfiniBand)),
        ("", "True", Some(Transport::Rdma), Some(LinkLayer::Ethernet)),
        ("true", "true", Some(Transport::Rdma), None),
        ("false", "false", Some(Transport::Tcp), None),
        ("", "false", None, None),
    ] {
        let mut config = from_site(&[
            ("hadoop.ib.enabled", infiniband),
            ("hadoop.roce.enabled", roce),
            ("hadoop.rdma.dev.name", "mlx5_0"),
            ("hadoop.rdma.dev.num", "1"),
        ]);
        assert_eq!(
            (choice(&config), config.warnings()),
            ((transport, layer, "mlx5_0".into()), vec![])
        );
        assert_eq!(
            choice(config.set("ipc.transport", "auto").set("ipc.rdma.device", "rxe0")),
            (Some(Transport::Auto), None, "rxe0".into())
        );
    }
}

#[test]
fn a_list_of_hosts_is_read_as_people_save_it() {
    let read = |bytes: &[u8]| {
        in_folder(&[("verbline.toml", b"'dfs.hosts' = 'hosts'"), ("hosts", bytes)], |folder| {
            let list = Config::load(folder)?.host_list(&keys::ALLOWED_HOSTS)?.unwrap();
            Ok::<_, verbline_conf::Error>(
                list.hosts.iter().map(|host| format!("{host} ")).collect::<String>(),
            )
        })
    };
    let text = "\u{feff}# old\r\n a:9866 # why\r\n\r\n::1\t[::2]:7";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert_eq!(read(bytes).unwrap(), "a:9866 [::1]:0 [::2]:7 ");
    }
    assert_mentions(read(b"a\nb,c").unwrap_err(), &["hosts:2", "\"b,c\" is not a host"]);
}

#[test]
fn workers_are_hosts_and_nothing_else() {
    let workers = |text: &str| {
        in_folder(&[("workers", text.as_bytes())], |folder| {
            Config::load(folder).unwrap().workers().map(|found| found.unwrap().1)
        })
    };
    assert_eq!(workers(" a \n\n# b\nme@c # d\nA\nfe80::1").unwrap(), ["a", "me@c", "fe80::1"]);
    for bad in ["-oProxyCommand=x", "a;b", "$(a)", "a,b", "a:22", "me@-x", "@a"] {
        assert_mentions(workers(&format!("a\n{bad}")).unwrap_err(), &["workers:2", bad]);
    }
    assert_mentions(workers("# none").unwrap_err(), &["names no host"]);
}

#[test]
fn clients_keep_to_the_default_file_system_and_other_hosts_get_their_own_values() {
    let own = format!("a@{}", host_name());
    let mut config = from_site(&[
        ("fs.defaultFS", "test:1"),
        ("dfs.namenode.rpc-address", "0.0.0.0:2"),
        (&own, "own"),
        ("a", "plain"),
    ]);
    let addresses = [
        config.file_system_address(),
        config.namenode_address(),
        config.namenode_listening_address(),
    ];
    assert_eq!(
        addresses.map(|address| address.unwrap().to_string()),
        ["test:1", "test:2", "0.0.0.0:2"]
    );
    assert_eq!(Vec::from_iter(config.given().take(2)), [("a", "plain"), (&own, "own")]);
    for option in ["-Efile:1", "[-oProxyCommand=x]:1"] {
        assert!(config.set("fs.defaultFS", option).file_system_address().is_err());
    }
}
