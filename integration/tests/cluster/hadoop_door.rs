//! The rules of the door for `hdfs://`, by a client that can break them.

use tokio::io::AsyncWriteExt;
use verbline_client::{CreateOptions, ErrorKind};
use verbline_conf::login_name;
use verbline_hadoop::classes;
use verbline_hadoop::messages::transfer::ReadBlock;
use verbline_hadoop::messages::*;
use verbline_integration::hadoop::{HadoopClient, READ_BLOCK, header_for, transfer};
use verbline_integration::{Cluster, Group, MIB, assert_mentions, eventually, random_bytes};

use crate::web::Site;
use crate::write;

pub const HOLDER: &str = "DFSClient_1";

pub fn new_file(path: &str) -> Create {
    Create {
        path: path.into(),
        permission: Permission { mode: 0o644 },
        client: HOLDER.into(),
        flags: 1,
        parents: true,
        replication: 3,
        block_size: 1 << 20,
        ..Create::default()
    }
}

/// Returns the new file's id, and its first block.
pub async fn begin_block(client: &mut HadoopClient, path: &str) -> (u64, LocatedBlock) {
    let made: StatusReply = client.call("create", &new_file(path)).await.unwrap();
    let file_id = made.status.unwrap().file_id;
    let add = AddBlock { client: HOLDER.into(), file_id, ..AddBlock::default() };
    (file_id.unwrap(), client.call::<BlockReply>("addBlock", &add).await.unwrap().block)
}

async fn locate(
    client: &mut HadoopClient,
    path: &str,
    offset: usize,
    length: usize,
) -> LocatedBlocks {
    let asked =
        GetBlockLocations { path: path.into(), offset: offset as u64, length: length as u64 };
    client.call::<LocationsReply>("getBlockLocations", &asked).await.unwrap().locations.unwrap()
}

pub async fn first_block(client: &mut HadoopClient, path: &str) -> LocatedBlock {
    locate(client, path, 0, 1).await.blocks.remove(0)
}

async fn connect(cluster: &Cluster) -> HadoopClient {
    HadoopClient::connect(&cluster.namenode.address().await, &login_name()).await
}

fn directory(path: &str) -> Mkdirs {
    Mkdirs { path: path.into(), permission: Permission { mode: 0o755 }, parents: true }
}

#[tokio::test]
async fn a_retry_over_a_new_connection_takes_effect_once_and_is_audited_as_hdfs() {
    let cluster = Cluster::local(0, "-D ipc.auth=none").await;
    let native = cluster.client().await;
    native.create_dir("/from").await.unwrap();
    let rename = Rename { from: "/from".into(), to: "/to".into(), overwrite: false };
    let mut first = connect(&cluster).await;
    assert!(first.call::<Flag>("rename", &rename).await.unwrap().value);
    native.create_dir("/from").await.unwrap();

    let mut again = HadoopClient { id: first.id, ..connect(&cluster).await };
    assert!(again.call::<Flag>("rename", &rename).await.unwrap().value);
    assert!(native.status("/from").await.is_ok() && native.status("/to/from").await.is_err());
    assert!(again.call::<Flag>("rename", &rename).await.unwrap().value);
    assert!(native.status("/to/from").await.is_ok());
    cluster.namenode.stop().await;
    let audited = cluster.host().run("grep -rh --include='*audit*' cmd=rename .").await;
    assert_mentions(audited, &["src=/from\tdst=/to", "proto=hdfs"]);
}

#[tokio::test]
async fn any_range_of_a_file_of_many_blocks_is_located() {
    let options =
        "-D ipc.auth=none -D dfs.namenode.fs-limits.min-block-size=512 -D dfs.blocksize=512";
    let cluster = Cluster::local(1, options).await;
    write(&cluster.client().await, "/f", &random_bytes(25 * 512 - 1)).await;
    let client = &mut connect(&cluster).await;
    for (offset, length, expected) in [
        (0, MIB, 0..25),
        (511, 2, 0..2),
        (512, 512, 1..2),
        (3 * 512, 20 * 512, 3..23),
        (MIB, 1, 0..0),
    ] {
        let located = locate(client, "/f", offset, length).await;
        let places: Vec<_> = located.blocks.iter().map(|block| block.offset / 512).collect();
        assert_eq!(places, Vec::from_iter(expected));
        assert_eq!(located.finished_length, 25 * 512 - 1);
    }
    let list = GetListing { path: "/".into(), after: Vec::new(), needs_locations: true };
    let listing = client.call::<ListingReply>("getListing", &list).await.unwrap().listing.unwrap();
    let blocks = &listing.entries[0].locations.as_ref().unwrap().blocks;
    assert_eq!(blocks.len(), 25);
    assert!(blocks.iter().all(|block| block.token.password.is_empty()));
}

#[tokio::test]
async fn an_open_block_is_not_located_until_one_of_its_datanodes_has_registered() {
    let mut cluster = Cluster::local(1, "-D ipc.auth=none -D dfs.replication=1").await;
    begin_block(&mut connect(&cluster).await, "/open").await;
    cluster.datanodes[0].kill().await;
    cluster.namenode.kill().await;
    cluster.revive_namenode().await;
    let client = &mut connect(&cluster).await;
    let locating = first_block(client, "/open");
    let returning = async {
        // Past the time in which the namenode expects its datanodes back in any case.
        let native = cluster.client().await;
        let mut writer = native.create("/probe", CreateOptions::new()).await.unwrap();
        writer.write_all(b"1").await.unwrap();
        assert_eq!(writer.close().await.unwrap_err().kind(), ErrorKind::NoSpace);
        cluster.host().serve(&cluster.datanode_command(0, cluster.host())).await
    };
    let (located, _datanode) = tokio::join!(locating, returning);
    assert_eq!(located.datanodes.len(), 1);
}

#[tokio::test]
async fn one_renewal_keeps_all_of_a_holders_files_and_no_others() {
    let cluster =
        Cluster::local(0, "-D ipc.auth=none -D dfs.namenode.lease-hard-limit-sec=2").await;
    let client = &mut connect(&cluster).await;
    let silent = Create { client: "silent".into(), ..new_file("/silent") };
    for file in [new_file("/one"), new_file("/two"), silent] {
        client.call::<()>("create", &file).await.unwrap();
    }
    let native = cluster.client().await;
    let is_open = async |path| native.status(path).await.unwrap().is_being_written;
    eventually(async || {
        client.call::<()>("renewLease", &RenewLease { client: HOLDER.into() }).await.unwrap();
        if is_open("/silent").await { Err("the silent writer has its file") } else { Ok(()) }
    })
    .await;
    assert!(is_open("/one").await && is_open("/two").await);
}

#[tokio::test]
async fn only_verblines_own_door_makes_a_name_with_a_colon() {
    let site = Site::start(1, "-D ipc.auth=none -D dfs.replication=1").await;
    let script = format!("echo 1 >a; {} dfs -mkdir /old:1", site.cluster.verbline());
    let made = site.cluster.host().try_run(script).await;
    assert_eq!(made.status, Some(0));
    assert_mentions(made.stderr, &["old:1", "Hadoop's clients"]);
    site.cluster.client().await.set_mode("/old:1", 0o777).await.unwrap();

    let client = &mut connect(&site.cluster).await;
    client.call::<()>("mkdirs", &directory("/old:1/plain")).await.unwrap();
    let rename = Rename { from: "/old:1/plain".into(), to: "/a:b".into(), overwrite: false };
    for refusal in [
        client.call::<()>("mkdirs", &directory("/a:b/c")).await,
        client.call::<()>("create", &new_file("/a:b")).await,
        client.call::<()>("rename", &rename).await,
        client.call::<()>("rename2", &rename).await,
    ] {
        assert_eq!(refusal.unwrap_err().class, classes::INVALID_PATH);
    }
    assert_eq!(site.call("-T a", "/old:1/f", "CREATE").await.0, 201);
    for (options, path, operation) in [
        ("-T a", "/a:b", "CREATE"),
        ("-X PUT", "/a:b", "MKDIRS"),
        ("-X PUT", "/old:1/f", "RENAME&destination=/a:b"),
    ] {
        let (status, body) = site.call(options, path, operation).await;
        assert_eq!(status, 400, "{operation}");
        assert_mentions(body, &["has a colon"]);
    }
    assert_eq!(site.cluster.client().await.status("/").await.unwrap().entries, 1);
}

#[tokio::test]
async fn what_is_not_supported_is_named() {
    let cluster = Cluster::local(0, "-D ipc.auth=none").await;
    let client = &mut connect(&cluster).await;
    for (method, class, feature) in [
        ("truncate", classes::UNSUPPORTED, "truncate"),
        ("modifyAclEntries", classes::ACL, "ACLs"),
        ("setXAttr", classes::UNSUPPORTED, "extended attributes"),
        ("getSnapshotDiffReport", classes::SNAPSHOT, "snapshots"),
        ("getDatanodeReport", classes::UNSUPPORTED, "verbline dfsadmin"),
        ("somethingNew", classes::NO_SUCH_METHOD, "somethingNew"),
    ] {
        let thrown = client.call::<()>(method, &()).await.unwrap_err();
        assert_eq!(thrown.class, class);
        assert_mentions(thrown.message, &[feature]);
    }
}

#[tokio::test]
async fn it_stays_shut_and_says_why_where_encryption_is_asked_for() {
    for setting in ["hadoop.rpc.protection=privacy", "dfs.encrypt.data.transfer=true"] {
        let site = Site::start(1, &format!("-D {setting}")).await;
        let key = setting.split_once('=').unwrap().0;
        let address = site.cluster.namenode.address().await;
        let mut client = HadoopClient::connect(&address, &site.token("bob").await).await;
        assert_mentions(client.call::<()>("msync", &()).await.unwrap_err().message, &[key]);

        let datanode = site.cluster.datanodes[0].address().await;
        let (host, port) = datanode.split_once(':').unwrap();
        let mut located =
            LocatedBlock { datanodes: vec![Datanode::default()], ..Default::default() };
        located.datanodes[0].id.ip_address = host.into();
        located.datanodes[0].id.transfer_port = port.parse().unwrap();
        let read = ReadBlock { header: header_for(&located), offset: 0, length: 1 };
        assert_mentions(transfer(&located, READ_BLOCK, &read).await.message(), &[key]);
    }
}

#[tokio::test]
async fn it_has_the_servers_limits_of_size_time_and_number() {
    let limits = "-D ipc.auth=none -D ipc.limits.connections=2 -D ipc.limits.handshake-time=2s";
    let cluster = Cluster::local(0, limits).await;
    let admitted = async || {
        let mut client = connect(&cluster).await;
        client.call::<()>("msync", &()).await.map(|()| client).map_err(|thrown| thrown.message)
    };
    let mut first = eventually(admitted).await;
    let mut second = eventually(admitted).await;
    assert_mentions(admitted().await.err().unwrap(), &["ipc.limits.connections"]);

    first.socket.write_u32(MIB as u32).await.unwrap();
    first.closed().await;
    let mut socket =
        tokio::net::TcpStream::connect(cluster.namenode.address().await).await.unwrap();
    socket.write_all(b"hrpc").await.unwrap();
    HadoopClient { socket, id: second.id, next_call: 0 }.closed().await;
    second.call::<()>("msync", &()).await.unwrap();
    eventually(admitted).await;
}

#[tokio::test]
async fn a_standby_sends_its_client_on_and_a_new_leader_takes_no_change_from_before_its_lead() {
    let group = Group::local(0, "-D ipc.auth=none").await;
    let active = group.wait_until_whole().await;
    let standby = (active + 1) % 3;
    let connect = async || HadoopClient::connect(&group.address(standby), &login_name()).await;
    let mut early = connect().await;
    early.call::<()>("getServerDefaults", &()).await.unwrap();
    let mut refused = connect().await;
    let thrown = refused.call::<()>("mkdirs", &directory("/a")).await.unwrap_err();
    assert_eq!(thrown.class, classes::STANDBY);
    refused.closed().await;

    let failover = format!("{} haadmin -failover nn{active} nn{standby}", group.verbline());
    group.hosts[0].run(failover).await;
    let thrown = early.call::<()>("mkdirs", &directory("/a")).await.unwrap_err();
    assert_eq!(thrown.class, classes::STANDBY);
    early.closed().await;
    connect().await.call::<()>("mkdirs", &directory("/a")).await.unwrap();
}
