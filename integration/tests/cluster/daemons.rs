//! What daemons inherit and leave on their host, and how the launchers find them again.

use verbline_integration::{Host, assert_mentions};

use crate::launch::isolated;

#[tokio::test]
async fn a_renamed_host_is_told_where_its_files_are_and_formats_nothing() {
    let output = isolated(
        "hostname before; verbline start-dfs >/dev/null; echo bytes | verbline dfs -put - /f
        verbline stop-dfs >/dev/null; hostname after
        for command in start-dfs 'namenode -format' namenode; do
            if verbline $command 2>refusal >/dev/null; then exit 1; fi
            grep -c \"as before in $HOME/.verbline/before/dfs/name\" refusal
        done
        test ! -e .verbline/after
        mv .verbline/before .verbline/after; verbline start-dfs >/dev/null
        verbline dfsadmin -safemode wait; verbline dfs -cat /f; verbline stop-dfs >/dev/null
        hostname second; verbline namenode -format -force; verbline start-dfs",
    )
    .await;
    assert_mentions(
        output,
        &["1\n1\n1\n", "\nbytes\n", "after/dfs/data, the volume of after", "1 of 1 datanodes"],
    );
}

#[tokio::test]
async fn daemons_are_found_after_their_pid_files_are_gone_or_their_host_is_renamed() {
    for loss in ["rm .verbline/*/run/*", "rm -r .verbline/*/run", "hostname after"] {
        let output = isolated(&format!(
            "export VERBLINE_LOG=error; verbline start-dfs >/dev/null; {loss}
            verbline -D hadoop.tmp.dir=$HOME/other stop-dfs | grep -c 'not running'
            verbline start-dfs | grep -c 'already running'
            verbline stop-dfs | grep -c stopped
            if verbline -D dfs.client.retry.time=0 dfs -ls / 2>/dev/null; then echo serves; fi"
        ))
        .await;
        assert_eq!(output, "2\n2\n2\n", "{loss}");
    }
}

#[tokio::test]
async fn a_daemon_of_another_release_is_named_at_once_and_can_be_stopped() {
    let output = isolated(
        r#"export VERBLINE_LOG=error; verbline start-dfs >/dev/null
        file=$(echo .verbline/*/run/*namenode*); other=$(sed s/pid_folder/elsewhere/ "$file")
        echo "$other" >"$file"
        for command in start-dfs restart-dfs; do
            timeout 60 verbline $command 2>&1 | grep -c 'is of another release' || true
        done
        verbline stop-dfs | grep -c stopped"#,
    )
    .await;
    assert_eq!(output, "1\n1\n2\n");
}

#[tokio::test]
async fn daemons_keep_no_lock_or_pipe_of_their_starter() {
    let output = isolated(
        "export VERBLINE_LOG=error; flock lock verbline start-dfs >/dev/null
        flock -n lock echo free; verbline stop-dfs >/dev/null
        verbline start-dfs 200>&1 >/dev/null | cat; echo ended",
    )
    .await;
    assert_eq!(output, "free\nended\n");
}

#[tokio::test]
async fn nothing_that_daemons_write_is_open_to_others_whoever_made_the_folder() {
    let output = isolated(
        "umask 0; hostname h; mkdir logs; touch logs/verbline-namenode-h.{log,log.1,out}
        verbline -D hadoop.log.dir=$HOME/logs -D hadoop.log.maxfilesize=1 start-dfs &>/dev/null
        verbline stop-dfs >/dev/null
        test -e logs/verbline-datanode-h.log.1
        find logs .verbline/h/run -perm /077",
    )
    .await;
    assert_eq!(output, "logs\n");
}

#[tokio::test]
async fn a_contact_file_is_private_and_has_only_what_verbline_reads() {
    let host = Host::local();
    let verbline = format!(
        "verbline -D ipc.transport=tcp -D fs.defaultFS={}:0 -D fs.s3a.secret.key=hidden -D \
         copies=2 -D 'dfs.replication=${{copies}}'",
        host.address
    );
    host.run(format!("{verbline} namenode -format")).await;
    let namenode = host.spawn(format!("umask 0; exec {verbline} namenode --contact c.toml")).await;
    let script = "verbline --config c.toml dfsadmin -wait 0 >/dev/null; stat -c %a c.toml
        verbline --config c.toml getconf -confKey dfs.replication; grep hidden c.toml || true";
    assert_eq!(host.run(script).await, "600\n2\n");
    namenode.stop().await;
}

#[tokio::test]
async fn each_event_in_a_daemons_log_is_one_line() {
    let command = r"verbline -D ipc.secret.file=$'a\nforged' -D $'ipc.rdma.b\nforged=1' namenode";
    let log = Host::local().refused(command).await;
    assert_mentions(&log, &[r"a\nforged", r"b\nforged"]);
    assert!(!log.contains("\nforged"), "{log}");
}

#[tokio::test]
async fn start_dfs_waits_for_a_namenode_that_is_slow_to_start_and_then_to_answer() {
    // A pid file with no second line is that of a daemon that is still starting.
    let output = isolated(
        r#"verbline start-dfs >/dev/null
        kill -KILL $(head -n 1 .verbline/*/run/*datanode*)
        file=$(echo .verbline/*/run/*namenode*); cp $file serving; pid=$(head -n 1 $file)
        echo $pid >$file; kill -STOP $pid; : >said
        verbline -D ipc.limits.handshake-time=1s start-dfs >said 2>&1 &
        until_said() { until grep -q "$1" said; do kill -0 $!; sleep 0.1; done; }
        until_said 'the namenode is still starting'; cat serving >$file
        until_said 'waiting for the namenode'; kill -CONT $pid
        wait $!; cat said"#,
    )
    .await;
    assert_mentions(output, &["1 of 1 datanodes are live"]);
}
