//! `verbline dfs`: output, error lines and exit codes.

use rustix::process::Signal;
use verbline_integration::{Cluster, Host, assert_mentions, until_equal};
use verbline_protocol::{FileStatus, FsPath, FsResult, GroupView, Page, StatedUser};

/// Starts a script in which `dfs` is the shell.
pub fn with_dfs(cluster: &Cluster, script: &str) -> String {
    format!(
        "export HADOOP_USER_NAME=alice VERBLINE_LOG=error; dfs() {{ {} dfs \"$@\"; }}; {script}",
        cluster.verbline()
    )
}

pub async fn fixture() -> Cluster {
    let cluster = Cluster::local(1, "").await;
    cluster.client().await.set_mode("/", 0o777).await.unwrap();
    let script = "mkdir -p in/tree/sub out; echo hello >in/a; seq 400000 >in/big; echo y \
                  >in/tree/sub/y
        dfs -mkdir -p /s/d /s/empty /user/alice; dfs -put in/a in/big in/tree /s/d";
    cluster.host().run(with_dfs(&cluster, script)).await;
    cluster
}

#[tokio::test]
async fn listings_have_hadoops_columns() {
    let cluster = fixture().await;
    let script = "{ dfs -ls /s/d/ /s/empty; dfs -ls -h /s/d/big; dfs -ls -R -C /s/d/tree; dfs \
                  -put in/a; dfs -ls; } | sed -E 's/[0-9-]{10} [0-9:]{5}/TIME/'";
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
    let url = format!("hdfs://{}", cluster.namenode.address().await);
    for (arguments, status, line) in [
        ("-ls /s/nope /s/d/a", 1, "ls: `/s/nope': No such file or directory"),
        ("-mkdir /s/d", 1, "mkdir: `/s/d': File exists"),
        ("-mkdir -p /s/d/a", 1, "mkdir: `/s/d/a': Is not a directory"),
        ("-put in/a /s/d", 1, "put: `/s/d/a': File exists"),
        ("-put in/nope /s", 1, "put: `in/nope': No such file or directory"),
        (
            "-put in/a /s/no/parent",
            1,
            "put: `/s/no/parent': No such file or directory: `URL/s/no/parent'",
        ),
        ("-put in/a /s/nodir/", 1, "put: `/s/nodir/': No such file or directory: `URL/s/nodir'"),
        ("-put in/a in/big /s/d/a", 1, "put: `/s/d/a': Is not a directory"),
        ("-get /s/d/big in/a", 1, "get: `in/a': File exists"),
        (
            "-get /s/d/a out/no/parent",
            1,
            "get: `out/no/parent': No such file or directory: `file:HOME/out/no/parent'",
        ),
        ("-cat /s/d", 1, "cat: `/s/d': Is a directory"),
        ("-mv /s/d/a /s/d/big", 1, "mv: `/s/d/big': File exists"),
        ("-mv /s/d /s/d/tree", 1, "mv: `/s/d' to `/s/d/tree/d': is a subdirectory of itself"),
        ("-rm /s/empty", 1, "rm: `/s/empty': Is a directory"),
        ("-rm -r /", 1, "rm: the root cannot be deleted"),
        ("-mkdir /s/no/parent", 1, "mkdir: `URL/s/no': No such file or directory"),
        ("-mkdir '/s/new*'", 1, "mkdir: `/s/new*': No such file or directory"),
        ("-put - /s/d </dev/null", 1, "put: `/s/d': Is a directory"),
        ("-cp /s/d/a '/s/d/*'", 1, "cp: `/s/d/*': Too many matches"),
        ("-cp /s/d /s/d/tree", 1, "cp: `/s/d' to `/s/d/tree/d': is a subdirectory of itself"),
        ("-cp -f /s/d/a /s/d", 1, "cp: `/s/d/a' to `/s/d/a': are identical"),
        ("-rmdir /s/d", 1, "rmdir: `/s/d': Directory is not empty"),
        ("-rmdir --ignore-fail-on-non-empty /s/d", 0, ""),
        ("-touchz /s/d/a", 1, "touchz: `/s/d/a': Not a zero-length file"),
        (
            "-appendToFile in/a in/nope /s/d/a",
            1,
            "appendToFile: `in/nope': No such file or directory",
        ),
        (
            "-chown bob /s/d/a",
            1,
            "chown: changing ownership of '/s/d/a': Permission denied: user=alice is not a \
             superuser, and cannot give /s/d/a away",
        ),
        ("-ls '/s/[a'", 1, "ls: Illegal file pattern: unclosed character class in `[a'"),
        (
            "-D dfs.client.retry.time=0 -setrep -w 2 /s/d/a",
            1,
            "setrep: `/s/d/a': 1 replicas are still to be made or deleted, and none has been for \
             0ns; are there 2 datanodes?",
        ),
        ("-test -z /s/d/a", 1, ""),
        ("-test -d /s/nope", 1, ""),
        ("-test -w /s/d/a", 0, ""),
        ("-test -e '/s/*.nope'", 1, "test: `/s/*.nope': No such file or directory"),
        ("-test /s", 255, "-test: No test flag given"),
        ("-tail /s/d/a /s/d/a", 255, "-tail: Too many arguments: expected 1 but got 2"),
        ("-chmod 999 /s", 255, "-chmod: chmod : mode '999' does not match the expected pattern."),
        ("-setrep 0 /s", 255, "-setrep: replication must be >= 1"),
        ("-rm -f /s/nope", 0, ""),
        ("-rm -r '/s/{x,,..}'", 1, "rm: `/s/{x,,..}': No such file or directory"),
        ("-rm -r '{}'", 1, "rm: `{}': No such file or directory"),
        ("-mv /s/d/a /s/nope /s/new 2>&1 | grep -q /s/new", 1, ""),
        ("-test -f hdfs:/s/d/a", 0, ""),
        (
            "-get /s/d/tree $(mkdir out/tree; ln -s ../../in out/tree/sub; echo out)",
            1,
            "get: `out/tree/sub': it is a link, which is followed only if it is the target itself",
        ),
        ("-rm -rf /s", 255, "-rm: Illegal option -rf"),
        ("-mkdir", 255, "-mkdir: Not enough arguments: expected 1 but got 0"),
        ("-rm -r ''", 255, "-rm: Can not create a Path from an empty string"),
        ("-nosuch", 255, "-nosuch: Unknown command"),
    ] {
        let output = cluster.host().try_run(with_dfs(&cluster, &format!("dfs {arguments}"))).await;
        let line =
            line.replace("URL", &url).replace("HOME", &cluster.host().home.to_string_lossy());
        assert_eq!(
            (output.status, output.stderr.lines().next().unwrap_or_default()),
            (Some(status), &*line),
            "{arguments}"
        );
    }
}

#[tokio::test]
async fn trees_and_odd_names_survive_put_mv_and_get() {
    let cluster = fixture().await;
    let script = r#"for name in 'a b' '-dash' '100%' "it's" 'ключ' 'a:b' '"q"' '[x]*'; do echo "$name" >"in/tree/$name"; done
        dfs -put in/tree /t; dfs -mv /t /s/empty; dfs -get hdfs:///s/empty/t /s/d/big out
        diff -r in/tree out/t; cmp in/big out/big
        (cd in/tree; for name in 'a b' -dash 100% "it's" ключ; do
            dfs -put -- "$name" "$name"; dfs -mv -- "$name" "$name 2"; [ "$(dfs -ls -C -- "$name 2")" = "$name 2" ]
            dfs -get -- "$name 2"; cmp -- "$name" "$name 2"
        done)
        echo again | dfs -put -f - /s/d/a; dfs -get -f /s/d/a out/big; cat out/big; ls -A out
        dfs -cat /s/d/big | head -n 1 || true
        dfs -rm -r /s/empty"#;
    let output = cluster.host().spawn(with_dfs(&cluster, script)).await.expect_status(0).await;
    assert_eq!((&*output.stdout, &*output.stderr), ("again\nbig\nt\n1\nDeleted /s/empty\n", ""));
}

#[tokio::test]
async fn links_and_modes_survive_get_and_a_loop_of_links_ends_put() {
    let cluster = fixture().await;
    let script = "seq 99 >real; cp real private; chmod 600 private; ln -s real link; ln -s .. \
                  in/tree/sub/up
        dfs -get -f /s/d/a link; dfs -get -f /s/d/a private; readlink link; cat real; stat -c %a \
                  private
        ! dfs -put in/tree /t 2>&1; dfs -ls -R -C /t";
    let expected = "real\nhello\n600\nput: `in/tree/sub/up': it links to a directory that it is \
                    in\n/t/sub\n/t/sub/y\n";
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
    let script = "ulimit -d 200000; export TOKIO_WORKER_THREADS=2; head -c 400M /dev/zero | dfs \
                  -put - /f; dfs -cat /f | wc -c";
    assert_eq!(cluster.host().run(with_dfs(&cluster, script)).await, format!("{}\n", 400 << 20));
    for daemon in cluster.datanodes.iter().chain([&cluster.namenode]) {
        assert!(daemon.memory("VmHWM").await < 200 << 10);
    }
}

#[tokio::test]
async fn each_command_prints_what_hadoops_does() {
    let cluster = fixture().await;
    for (script, expected) in [
        (
            "dfs -du -h /s/d",
            "6      18     /s/d/a\n2.6 M  7.7 M  /s/d/big\n2      6      /s/d/tree\n",
        ),
        (
            "dfs -du -s -v /s//d/.",
            "SIZE     DISK_SPACE_CONSUMED_WITH_ALL_REPLICAS  FULL_PATH_NAME\n2688903  8066709                                /s/d\n",
        ),
        ("dfs -count /s/d", "           3            3            2688903 /s/d\n"),
        (
            "dfs -count -u /s/d",
            "        none             inf            none             inf /s/d\n",
        ),
        ("dfs -df | awk '{print NF, $1 ~ /^hdfs:/, $5}'", "5 0 Use%\n5 1 0%\n"),
        (
            "dfs -ls -C -S /s/d; dfs -ls -C -r '/s/{d,nope}/t*/../'",
            "/s/d/big\n/s/d/a\n/s/d/tree\n/s/d/tree\n/s/d/big\n/s/d/a\n",
        ),
        (
            "dfs -head /s/d/big | cmp - <(head -c 1024 in/big); dfs -tail /s/d/big | cmp - <(tail -c 1024 in/big); dfs -cat '/s/?/[^b]'",
            "hello\n",
        ),
        (
            "dfs -touch -m -t 20200102:030405 t; dfs -chmod -w,u+x t; dfs -stat '%n|%F|%b|%r|%u|%a|%A|%y|%Y|%%' t",
            "t|regular file|0|3|alice|544|r-xr--r--|2020-01-02 03:04:05|1577934245000|%\n",
        ),
        (
            "dfs -cp -p t u; dfs -get -p u out; dfs -put -p out/u v; dfs -stat '%a %y' v",
            "544 2020-01-02 03:04:05\n",
        ),
        (
            "dfs -cp /s/d/tree /s/empty; dfs -setrep -w 1 /s/empty",
            "Replication 1 set: /s/empty/tree/sub/y\nWaiting for /s/empty/tree/sub/y ... done\n",
        ),
        (
            "HADOOP_USER_NAME= dfs -chown -R bob:eng /s/empty; HADOOP_USER_NAME= dfs -chgrp ops /s/empty; dfs -stat %u:%g /s/empty /s/empty/tree/sub/y",
            "bob:ops\nbob:eng\n",
        ),
        (
            "dfs -appendToFile in/a in/a log; echo more | dfs -appendToFile - log; dfs -cat log",
            "hello\nhello\nmore\n",
        ),
        (
            "dfs -touchz z; dfs -rm '[t-v]' z; dfs -mkdir e; dfs -rmdir e; dfs -ls -C",
            "Deleted t\nDeleted u\nDeleted v\nDeleted z\nlog\n",
        ),
        // The values are HDFS's own for these files.
        (
            "dfs -D dfs.blocksize=1m -put in/big; dfs -touchz z; dfs -checksum /s/d/a big z",
            "/s/d/a\tMD5-of-0MD5-of-512CRC32C\t0000020000000000000000002b559725e23eb93541b0675b41e25ab3\nbig\tMD5-of-2048MD5-of-512CRC32C\t000002000000000000000800f3cf6c0d15be93d29e2af84d62b057b4\nz\tMD5-of-0MD5-of-0CRC32\t00000000000000000000000070bc8f4b72a86921468bf8e8441dce51\n",
        ),
        (
            "dfs -help rmdir | sed -n 1p; verbline completions bash | grep -c -e -appendToFile",
            "-rmdir [--ignore-fail-on-non-empty] PATH...\n1\n",
        ),
    ] {
        assert_eq!(cluster.host().run(with_dfs(&cluster, script)).await, expected, "{script}");
    }
}

#[tokio::test]
async fn tail_follows_a_growing_file_and_only_a_terminal_gets_a_progress_bar() {
    let cluster = fixture().await;
    let tail = cluster.host().spawn(with_dfs(&cluster, "dfs -tail -f -s 20 /s/d/a")).await;
    until_equal(async || tail.output().await.stdout, "hello\n".into()).await;
    cluster.host().run(with_dfs(&cluster, "echo more | dfs -appendToFile - /s/d/a")).await;
    until_equal(async || tail.output().await.stdout, "hello\nmore\n".into()).await;
    let on_terminal =
        format!("TERM=xterm script -qec '{} dfs -get /s/d/big out' /dev/null", cluster.verbline());
    assert_mentions(cluster.host().run(on_terminal).await, &["of 2.56 MiB"]);
}

#[tokio::test]
async fn a_url_reaches_another_cluster() {
    let other = Cluster::local(1, "-D ipc.auth=none -D dfs.permissions.enabled=false").await;
    let (first, url) = (
        Cluster::local(1, "-D ipc.auth=none").await,
        format!("hdfs://{}", other.namenode.address().await),
    );
    crate::write(&first.client().await, "/d/f", b"bytes").await;
    let script = format!(
        "dfs -cp /d {url}/; dfs -ls -C -R {url}; dfs -cat '{url}/d/*'; ! dfs -mv {url}/d/f /d/g \
         2>&1"
    );
    assert_eq!(
        first.host().run(with_dfs(&first, &script)).await,
        format!("{url}/d\n{url}/d/f\nbytesmv: `{url}/d/f': Does not match target filesystem\n")
    );
}

/// As much of a namenode as `-get` needs to be told of an entry.
#[verbline_rpc::service(name = "namenode")]
trait Lister {
    async fn status(&self, stated_user: StatedUser, path: FsPath) -> FsResult<FileStatus>;
    async fn list(
        &self,
        stated_user: StatedUser,
        path: FsPath,
        after: String,
    ) -> FsResult<Page<FileStatus>>;
}

#[verbline_rpc::service(name = "group")]
trait Member {
    async fn view(&self) -> FsResult<GroupView>;
}

impl Member for GroupView {
    async fn view(&self) -> FsResult<GroupView> {
        Ok(self.clone())
    }
}

/// Gives one directory's description for everything, under a name of its own choice.
struct Misnamer(FileStatus);

impl Lister for Misnamer {
    async fn status(&self, _: StatedUser, _: FsPath) -> FsResult<FileStatus> {
        Ok(self.0.clone())
    }

    async fn list(&self, _: StatedUser, path: FsPath, _: String) -> FsResult<Page<FileStatus>> {
        Ok(Page {
            items: Vec::from_iter((path.as_str() == "/d").then(|| self.0.clone())),
            has_more: false,
        })
    }
}

#[tokio::test]
async fn no_name_from_a_server_leads_get_out_of_its_target() {
    let (host, cluster) = (Host::local(), Cluster::local(0, "").await);
    let endpoint =
        verbline_rpc::Endpoint::builder().transport(verbline_rpc::Transport::Tcp).build().unwrap();
    let namenode =
        cluster.config().endpoint().unwrap().connect_lazy(cluster.namenode.address().await);
    let view = MemberClient::new(namenode.clone()).view().await.unwrap();
    let directory = ListerClient::new(namenode)
        .status(StatedUser { user: "alice".into(), relayed: None }, FsPath::new("/").unwrap())
        .await
        .unwrap();
    for name in ["../../escaped", "..", &format!("{}/escaped", host.home.display()), "a/b"] {
        let mut misnamed = directory.clone();
        misnamed.name = name.into();
        let misnamer = Misnamer(misnamed);
        let server =
            endpoint.server().add(ListerServer::new(misnamer)).add(MemberServer::new(view.clone()));
        let server = server.bind("127.0.0.1:0").await.unwrap();
        let get = format!(
            "mkdir -p out; verbline -D ipc.auth=none -D ipc.transport=tcp dfs -fs {} -get /d out",
            server.local_addr()
        );
        assert_mentions(host.refused(get).await, &["get: `/d': the name", name]);
        assert_eq!(host.run("find . -path ./bin -prune -o -print | sort").await, ".\n./out\n");
    }
}
