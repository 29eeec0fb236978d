//! A group of namenodes, as its operator runs it. The simulation has its faults and their timing.

use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use uuid::Uuid;
use verbline_client::{Client, CreateOptions, ErrorKind};
use verbline_integration::{Group, MIB, assert_mentions, random_bytes, until_equal};
use verbline_protocol::{Change, FilesClient, FsPath, RequestId, StatedUser};

use crate::launch::isolated;
use crate::web::http_address;
use crate::{read, write};

const ONE_REPLICA: &str = "-D dfs.replication=1";

async fn run(group: &Group, command: &str) -> String {
    group.hosts[0].run(format!("{} {command}", group.verbline())).await
}

async fn refused(group: &Group, command: &str) -> String {
    group.hosts[0].refused(format!("{} {command}", group.verbline())).await
}

async fn curl(group: &Group, member: usize, options: &str, rest: &str) -> String {
    let site = http_address(group.namenode(member)).await;
    group.hosts[0].run(format!("curl -sSfL --noproxy '*' {options} 'http://{site}{rest}'")).await
}

#[tokio::test]
async fn a_writer_goes_on_while_each_leader_in_turn_is_killed_frozen_or_stopped() {
    let mut group = Group::local(1, ONE_REPLICA).await;
    let client = group.client().await;
    let piece = random_bytes(3 * MIB);
    let mut writer = client.create("/f", CreateOptions::new()).await.unwrap();
    for signal in [Signal::KILL, Signal::STOP, Signal::TERM] {
        let leader = group.wait_until_whole().await;
        group.namenode(leader).signal(signal).await;
        writer.write_all(&piece).await.unwrap();
        writer.hsync().await.unwrap();
        if signal == Signal::STOP {
            group.namenode(leader).signal(Signal::CONT).await;
            continue;
        }
        let log = group.namenode(leader).wait().await.stderr;
        assert_eq!(log.contains("handing over to"), signal == Signal::TERM, "{log}");
        group.revive(leader).await;
    }
    writer.close().await.unwrap();
    assert!(read(&client, "/f").await.unwrap() == piece.repeat(3));
}

#[tokio::test]
async fn a_report_right_after_a_hand_over_has_one_active_namenode() {
    let group = Group::local(0, "").await;
    let leader = group.wait_until_whole().await;
    let client = group.client().await;
    // Each round of probes now waits for this one, so what the others have said grows old.
    group.namenode((leader + 2) % 3).signal(Signal::STOP).await;
    client.fail_over_to(&format!("nn{}", (leader + 1) % 3)).await.unwrap();
    let members = client.cluster_report().await.unwrap().namenodes;
    let active = members.iter().filter(|member| member.role == verbline_client::Role::Active);
    assert_eq!(active.count(), 1, "{members:?}");
}

#[tokio::test]
async fn haadmin_shows_and_moves_the_lead_and_shrinks_the_group() {
    let group = Group::local(0, "").await;
    let leader = group.wait_until_whole().await;
    let next = (leader + 1) % 3;
    let last = (leader + 2) % 3;
    let wrong_way = refused(&group, &format!("haadmin -failover nn{last} nn{next}")).await;
    assert_mentions(wrong_way, &["is not the active namenode"]);
    run(&group, &format!("haadmin -failover nn{leader} nn{next}")).await;
    assert_eq!(run(&group, &format!("haadmin -getServiceState nn{next}")).await, "active\n");

    group.namenode(last).kill().await;
    // One member's address is enough.
    let alone = format!("verbline -D ipc.transport=tcp -fs {}", group.address(leader));
    assert_mentions(
        group.hosts[0].run(format!("{alone} haadmin -getAllServiceState")).await,
        &[
            &format!("{}  standby\n", group.address(leader)),
            &format!("{}  active\n", group.address(next)),
            &format!("{}  unreachable: ", group.address(last)),
        ],
    );
    let client = group.client().await;
    let lag_of_last = async || client.cluster_report().await.unwrap().namenodes[last].lag;
    until_equal(lag_of_last, None).await;
    let too_few = refused(&group, &format!("haadmin -removeMember nn{leader}")).await;
    assert_mentions(too_few, &["no majority"]);
    assert_mentions(refused(&group, "haadmin -removeMember typo").await, &["no member \"typo\""]);
    for gone in [last, next] {
        run(&group, &format!("haadmin -removeMember nn{gone}")).await;
    }
    group.namenode(next).kill().await;
    group.hosts[0].run(format!("{alone} dfs -mkdir /d")).await;
}

#[tokio::test]
async fn webhdfs_works_through_any_member_and_each_tells_its_role() {
    let group = Group::local(1, &format!("{ONE_REPLICA} -D ipc.auth=none")).await;
    let leader = group.wait_until_whole().await;
    let standby = (leader + 1) % 3;
    let url = |query| format!("/webhdfs/v1/f?user.name={}&op={query}", verbline_conf::login_name());
    group.hosts[0].run("echo hello >file").await;
    curl(&group, standby, "-T file", &url("CREATE")).await;
    assert_mentions(
        curl(&group, leader, "", "/metrics").await,
        &[
            "verbline_namenode_active 1\n",
            &format!("verbline_namenode_role{{name=\"nn{standby}\",role=\"standby\"}} 1\n"),
            &format!("verbline_namenode_lag_edits{{name=\"nn{standby}\"}} "),
            "verbline_inodes 2\n",
        ],
    );
    let of_standby = curl(&group, standby, "", "/metrics").await;
    assert!(of_standby.contains("namenode_active 0\n") && !of_standby.contains("verbline_inodes"));

    group.namenode(leader).kill().await;
    for member in [standby, (leader + 2) % 3] {
        assert_eq!(curl(&group, member, "", &url("OPEN")).await, "hello\n");
    }
}

#[tokio::test]
async fn a_change_over_a_connection_that_is_older_than_the_lead_is_refused() {
    let group = Group::local(0, "").await;
    let standby = (group.wait_until_whole().await + 1) % 3;
    let endpoint = group.config().endpoint().unwrap();
    let make_directory = async |files: &FilesClient| {
        let stated_user = StatedUser { user: verbline_conf::login_name(), relayed: None };
        let change = Change { stated_user, request: RequestId { client: Uuid::max(), call: 0 } };
        let made = files.make_directory(change, FsPath::new("/d").unwrap(), 0o755, false).await;
        made.map_err(|error| match error {
            verbline_rpc::CallError::Service(refusal) => refusal.kind(),
            other => panic!("{other}"),
        })
    };
    let old = FilesClient::new(endpoint.connect_lazy(group.address(standby)));
    assert_eq!(make_directory(&old).await, Err(ErrorKind::NotLeader));
    group.client().await.fail_over_to(&format!("nn{standby}")).await.unwrap();
    assert_eq!(make_directory(&old).await, Err(ErrorKind::NotLeader));
    let new = FilesClient::new(endpoint.connect_lazy(group.address(standby)));
    assert_eq!(make_directory(&new).await, Ok(()));
}

#[tokio::test]
async fn a_member_with_an_empty_folder_founds_no_group_beside_a_live_one_but_joins_it() {
    let mut group = Group::local(1, ONE_REPLICA).await;
    let host = group.hosts[0].clone();
    let client = group.client().await;
    write(&client, "/f", b"bytes").await;
    group.namenode(0).kill().await;
    host.run("rm -r name0").await;
    let command = group.namenode_command(0);
    assert_mentions(host.refused(&command).await, &["not formatted", "-bootstrapStandby"]);
    assert_mentions(
        host.refused(format!("{command} -format -force")).await,
        &["-bootstrapStandby"],
    );

    // It is formatted all the same, by one who has left the group out of the settings.
    host.run("verbline -D dfs.namenode.name.dir=name0 namenode -format").await;
    assert_mentions(host.refused(&command).await, &["formatted beside a group that exists"]);
    assert_mentions(host.refused(format!("{command} -bootstrapStandby")).await, &["-force"]);
    host.run(format!("{command} -bootstrapStandby -force")).await;
    group.revive(0).await;
    group.wait_until_whole().await;
    client.fail_over_to("nn0").await.unwrap();
    assert_eq!(read(&client, "/f").await.unwrap(), b"bytes");
}

async fn names_in_root(client: &Client) -> Vec<String> {
    let entries = client.list("/").unwrap().collect().await.unwrap();
    entries.into_iter().map(|entry| entry.name).collect()
}

#[tokio::test]
async fn a_new_group_is_made_from_a_live_backup_or_from_the_last_members_folder() {
    let mut group = Group::local(1, ONE_REPLICA).await;
    let host = group.hosts[0].clone();
    let client = group.client().await;
    write(&client, "/early", b"early").await;
    host.run("mkdir backups").await;
    let image = run(&group, "dfsadmin -fetchImage backups").await;
    write(&client, "/late", b"late").await;
    let lags = async || {
        let members = client.cluster_report().await.unwrap().namenodes;
        members.iter().map(|member| member.lag).collect::<Vec<_>>()
    };
    until_equal(lags, vec![Some(0); 3]).await;

    for (backup, names) in [("name0", &["early", "late"][..]), (image.trim(), &["early"])] {
        for member in 0..3 {
            group.namenode(member).kill().await;
        }
        host.run("rm -r name1 name2").await;
        host.run(format!("{} -importCheckpoint {backup} -force", group.namenode_command(0))).await;
        group.grow_from_first().await;
        assert_eq!(names_in_root(&client).await, names);
        assert_eq!(read(&client, "/early").await.unwrap(), b"early");
    }
    // The datanode has seen more than the image has, so nothing is deleted without the operator.
    let is_held = async || run(&group, "dfsadmin -safemode get 2>&1").await.contains("forceExit");
    until_equal(is_held, true).await;
    assert_eq!(host.run("find data0 -name 'blk_*' | wc -l").await, "2\n");
    run(&group, "dfsadmin -safemode forceExit").await;
    write(&client, "/new", b"new").await;
}

#[tokio::test]
async fn a_folder_of_version_1_grows_to_three_members_that_each_have_all_of_it() {
    let host = crate::stored::unpacked(crate::stored::EVERY_EDIT).await;
    host.run("mv name name0").await;
    let options = format!(
        "{ONE_REPLICA} -D ipc.transport=tcp -D ipc.auth=none -D dfs.namenode.accesstime.precision=0"
    );
    let mut group = Group::unstarted(std::array::from_fn(|_| host.clone()), &options);
    group.grow_from_first().await;
    for _ in 0..2 {
        group.add_datanode(&host).await;
    }
    let client = group.client().await;
    for member in ["nn1", "nn2", "nn0"] {
        client.fail_over_to(member).await.unwrap();
        run(&group, "dfsadmin -wait 2").await;
        run(&group, "dfsadmin -safemode wait").await;
        let describe = format!("'{}' {}", crate::stored::DESCRIBE, group.verbline());
        host.run(format!("{describe} >found && diff manifest found")).await;
    }
}

#[tokio::test]
async fn start_dfs_founds_a_group_replaces_a_lost_folder_and_stops_every_member() {
    let output = isolated(
        r#"mkdir conf; export VERBLINE_CONF_DIR=$HOME/conf
        cat >conf/verbline.toml <<END
"fs.defaultFS" = "hdfs://site"
"dfs.replication" = 1
"dfs.nameservices" = "site"
"dfs.ha.namenodes.site" = "a,b,c"
END
        port=8020
        for id in a b c; do
            echo "'dfs.namenode.rpc-address.site.$id' = 'localhost:$((++port))'"
            echo "'dfs.namenode.name.dir.site.$id' = '$HOME/\${host.name}/name-$id'"
        done >>conf/verbline.toml
        verbline start-dfs; echo bytes | verbline dfs -put - hdfs://site/f; verbline stop-dfs
        # What is left looks like another member's folder in a shared home.
        mkdir other-host; mv */name-a other-host
        verbline start-dfs; verbline dfs -cat /f; verbline status; verbline stop-dfs"#,
    )
    .await;
    let counts = ["Formatted", "Prepared", ", active", ", standby", "stopped", "\nbytes\n"];
    assert_eq!(counts.map(|text| output.matches(text).count()), [1, 3, 3, 6, 8, 1], "{output}");
}
