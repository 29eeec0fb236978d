//! `verbline dfs`: output, error lines and exit codes.

use rustix::process::Signal;
use verbline_integration::{Cluster, until_equal};

/// Starts a script in which `dfs` is the shell.
fn with_dfs(cluster: &Cluster, script: &str) -> String {
    format!(
        "export HADOOP_USER_NAME=alice VERBLINE_LOG=error; dfs() {{ {} dfs \"$@\"; }}; {script}",
        cluster.verbline()
    )
}

async fn fixture() -> Cluster {
    let cluster = Cluster::local(1, "").await;
    cluster.client().await.set_mode("/", 0o777).await.unwrap();
    let script =
        "mkdir -p in/tree/sub out; echo hello >in/a; seq 400000 >in/big; echo y >in/tree/sub/y
        dfs -mkdir -p /s/d /s/empty /user/alice; dfs -put in/a in/big in/tree /s/d";
    cluster.host().run(with_dfs(&cluster, script)).await;
    cluster
}

#[tokio::test]
async fn listings_have_hadoops_columns() {
    let cluster = fixture().await;
    let script = "{ dfs -ls /s/d/ /s/empty; dfs -ls -h /s/d/big; dfs -ls -R -C /s/d/tree; dfs -put in/a; dfs -ls; } | sed -E 's/[0-9-]{10} [0-9:]{5}/TIME/'";
    assert_eq!(
        cluster.host().run(with_dfs(&cluster, script)).await,
        "Found 3 items
-rw-r--r--   3 alice supergroup          6 TIME /s/d/a
-rw-r--r--   3 alice supergroup    2688895 TIME /s/d/big
drwxr-xr-x   - alice supergroup          0 TIME /s/d/tree
-rw-r--r--   3 alice supergroup      2.6 M TIME /s/d/big
/s/d/tree/sub
/s/d/tree/sub/y
Found 1 items
-rw-r--r--   3 alice supergroup          6 TIME a
"
    );
}

#[tokio::test]
async fn each_mistake_has_its_line_and_exit_code() {
    let cluster = fixture().await;
    for (arguments, status, line) in [
        ("-ls /s/nope /s/d/a", 1, "ls: `/s/nope': No such file or directory"),
        ("-mkdir /s/d", 1, "mkdir: `/s/d': File exists"),
        ("-mkdir -p /s/d/a", 1, "mkdir: `/s/d/a': Is not a directory"),
        ("-put in/a /s/d", 1, "put: `/s/d/a': File exists"),
        ("-put in/nope /s", 1, "put: `in/nope': No such file or directory"),
        ("-put in/a /s/no/parent", 1, "put: `/s/no/parent': No such file or directory"),
        ("-put in/a /s/nodir/", 1, "put: `/s/nodir/': No such file or directory"),
        ("-put in/a in/big /s/d/a", 1, "put: `/s/d/a': Is not a directory"),
        ("-get /s/d/big in/a", 1, "get: `in/a': File exists"),
        ("-get /s/d/a out/no/parent", 1, "get: `out/no/parent': No such file or directory"),
        ("-cat /s/d", 1, "cat: `/s/d': Is a directory"),
        ("-mv /s/d/a /s/d/big", 1, "mv: `/s/d/big': File exists"),
        ("-mv /s/d /s/d/tree", 1, "mv: `/s/d' to `/s/d/tree/d': is a subdirectory of itself"),
        ("-rm /s/empty", 1, "rm: `/s/empty': Is a directory"),
        ("-rm -r /", 1, "rm: `/': the root cannot be deleted"),
        ("-rm -f /s/nope", 0, ""),
        ("-rm -rf /s", 255, "-rm: Illegal option -rf"),
        ("-mkdir", 255, "-mkdir: Not enough arguments: expected 1 but got 0"),
        ("-rm -r ''", 255, "-rm: Can not create a Path from an empty string"),
        ("-nosuch", 255, "-nosuch: Unknown command"),
    ] {
        let output = cluster.host().try_run(with_dfs(&cluster, &format!("dfs {arguments}"))).await;
        assert_eq!(
            (output.status, output.stderr.lines().next().unwrap_or_default()),
            (Some(status), line),
            "{arguments}"
        );
    }
}

#[tokio::test]
async fn trees_and_odd_names_survive_put_mv_and_get() {
    let cluster = fixture().await;
    let script = r#"for name in 'a b' '-dash' '100%' "it's" 'ключ' 'a:b'; do echo "$name" >"in/tree/$name"; done
        dfs -put in/tree /t; dfs -mv /t /s/empty; dfs -get hdfs:///s/empty/t /s/d/big out
        diff -r in/tree out/t; cmp in/big out/big
        echo again | dfs -put -f - /s/d/a; dfs -get -f /s/d/a out/big; cat out/big; ls -A out
        dfs -cat /s/d/big | head -n 1 || true
        dfs -rm -r /s/empty"#;
    let output = cluster.host().spawn(with_dfs(&cluster, script)).await.expect_status(0).await;
    assert_eq!((&*output.stdout, &*output.stderr), ("again\nbig\nt\n1\nDeleted /s/empty\n", ""));
}

#[tokio::test]
async fn links_and_modes_survive_get_and_a_loop_of_links_ends_put() {
    let cluster = fixture().await;
    let script = "seq 99 >real; cp real private; chmod 600 private; ln -s real link; ln -s .. in/tree/sub/up
        dfs -get -f /s/d/a link; dfs -get -f /s/d/a private; readlink link; cat real; stat -c %a private
        ! dfs -put in/tree /t 2>&1; dfs -ls -R -C /t";
    let expected = "real\nhello\n600\nput: `in/tree/sub/up': it links to a directory that it is in\n/t/sub\n/t/sub/y\n";
    assert_eq!(cluster.host().run(with_dfs(&cluster, script)).await, expected);
}

#[tokio::test]
async fn an_interrupted_put_leaves_the_old_file_and_nothing_else() {
    let cluster = fixture().await;
    let client = cluster.client().await;
    let count = async || client.list("/s/d").unwrap().collect().await.unwrap().len();
    let put = cluster
        .host()
        .spawn(format!("mkfifo pipe; exec {} dfs -put -f - /s/d/a <>pipe", cluster.verbline()))
        .await;
    until_equal(count, 4).await;
    put.signal(Signal::TERM).await;
    put.expect_status(130).await;
    assert_eq!(
        (count().await, crate::read(&client, "/s/d/a").await.unwrap()),
        (3, b"hello\n".to_vec())
    );
}

#[tokio::test]
async fn a_file_larger_than_any_process_streams_through() {
    let cluster =
        Cluster::local(2, "-D dfs.blocksize=128m -D dfs.datanode.synconclose=false").await;
    cluster.client().await.set_mode("/", 0o777).await.unwrap();
    // The limit is on all writable memory, stacks included, so a buffering client would fail.
    let script = "ulimit -d 200000; export TOKIO_WORKER_THREADS=2; head -c 400M /dev/zero | dfs -put - /f; dfs -cat /f | wc -c";
    assert_eq!(cluster.host().run(with_dfs(&cluster, script)).await, format!("{}\n", 400 << 20));
    for daemon in cluster.datanodes.iter().chain([&cluster.namenode]) {
        assert!(daemon.memory("VmHWM").await < 200 << 10);
    }
}
