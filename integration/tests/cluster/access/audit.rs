//! The audit log.

use verbline_conf::login_name;
use verbline_integration::{Cluster, eventually};

use crate::web::Site;
use crate::write;

/// All its files, oldest first, once a line has `last` in it.
async fn audit_log(cluster: &Cluster, last: &str) -> String {
    eventually(async || {
        let log = cluster.host().try_run("cat $(ls -rv logs/verbline-audit-*)").await.stdout;
        if log.contains(last) { Ok(log) } else { Err(log) }
    })
    .await
}

#[tokio::test]
async fn each_door_leaves_lines_in_hdfss_format_for_what_it_allows_and_refuses() {
    let site = Site::start(1, "-D hadoop.log.dir=logs -D dfs.replication=1").await;
    let token = site.token("bob").await;
    let expired = site.token("bob --valid 1ms").await;
    let bob = site.client_with(&token).await.unwrap();
    site.cluster.client().await.create_dir_with_mode("/private", 0o700).await.unwrap();
    write(&bob, "/f", b"text").await;
    bob.rename("/f", "/a\tallowed=true\nb").await.unwrap();
    bob.status("/private/x").await.unwrap_err();
    bob.save_namespace().await.unwrap_err();
    site.client_with(&expired).await.unwrap_err();
    site.call("", "/a%09allowed=true%0Ab", &format!("OPEN&delegation={token}")).await;
    site.call("-X DELETE", "/private/x", &format!("DELETE&delegation={token}")).await;
    site.call("", "/expired", &format!("OPEN&delegation={expired}")).await;
    site.call("", "/nobody", "OPEN").await;

    let log = audit_log(&site.cluster, "src=/nobody").await;
    let shorten = |line: &str| {
        let fields: Vec<_> =
            line.split_once(" INFO FSNamesystem.audit: ").unwrap().1.split('\t').collect();
        let pairs = fields.iter().map(|field| field.split_once('=').unwrap());
        let (names, mut values): (Vec<_>, Vec<_>) = pairs.unzip();
        assert_eq!(names, ["allowed", "ugi", "ip", "cmd", "src", "dst", "perm", "proto"]);
        assert!(values.remove(2).starts_with("/127."));
        values.join(" ")
    };
    let lines: Vec<_> = log.lines().map(shorten).collect();
    let admin = login_name();
    for expected in [
        &*format!(
            "true {admin} (auth:SIMPLE) mkdirs /private null {admin}:supergroup:rwx------ rpc"
        ),
        "true bob (auth:TOKEN) create /f null bob:supergroup:rw-r--r-- rpc",
        r"true bob (auth:TOKEN) rename /f /a\tallowed=true\nb bob:supergroup:rw-r--r-- rpc",
        "false bob (auth:TOKEN) getfileinfo /private/x null null rpc",
        "false bob (auth:TOKEN) saveNamespace null null null rpc",
        "false null authenticate null null null rpc",
        r"true bob (auth:TOKEN) open /a\tallowed=true\nb null null webhdfs",
        "false bob (auth:TOKEN) delete /private/x null null webhdfs",
        "false bob (auth:TOKEN) authenticate /expired null null webhdfs",
        "false null authenticate /nobody null null webhdfs",
    ] {
        assert!(lines.iter().any(|line| line == expected), "{expected} is not in {lines:#?}");
    }
    assert!(!log.contains(&token[..40]) && !log.contains(&expired[..40]));
}

#[tokio::test]
async fn it_is_rotated_with_no_line_lost_and_can_leave_commands_out() {
    let options = "-D hadoop.log.dir=logs -D hadoop.log.maxfilesize=4k -D \
                   dfs.namenode.audit.log.debug.cmdlist=getfileinfo";
    let cluster = Cluster::local(0, options).await;
    let client = cluster.client().await;
    for number in 0..100 {
        client.create_dir_with_mode(&format!("/{number}"), 0o700).await.unwrap();
        client.status("/").await.unwrap();
    }
    client.as_user("eve").status("/0/last").await.unwrap_err();
    cluster.namenode.stop().await;
    assert_eq!(audit_log(&cluster, "/0/last").await.lines().count(), 101);
    let files = cluster
        .host()
        .run("find logs -type f -size -4097c -perm 600 | wc -l; ls logs | wc -l")
        .await;
    let (small, all) = files.trim().split_once('\n').unwrap();
    assert!(small == all && all.parse::<usize>().unwrap() > 2, "{files}");
}
