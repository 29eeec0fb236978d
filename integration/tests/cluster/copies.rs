//! The shell with odd sources, operands and endings: nothing is lost, shown or left behind.

use rustix::process::Signal;
use verbline_client::Client;
use verbline_integration::{Cluster, assert_mentions, eventually};

use crate::shell::{fixture, with_dfs};

/// Runs each script, and compares all that it prints and its exit code.
async fn expect(cluster: &Cluster, cases: &[(&str, &str)]) {
    for (script, expected) in cases {
        let whole = with_dfs(cluster, &format!("{{ {script}; }} 2>&1 || echo exit $?"));
        assert_eq!(cluster.host().run(whole).await, *expected, "{script}");
    }
}

async fn names_in(client: &Client, directory: &str) -> Vec<String> {
    let entries = client.list(directory).unwrap().collect().await.unwrap();
    entries.into_iter().map(|entry| entry.name).collect()
}

/// Waits until a copy into an empty directory has begun, and gives its unfinished file.
async fn unfinished_in(client: &Client, directory: &str) -> String {
    let name = eventually(async || names_in(client, directory).await.pop().ok_or("none")).await;
    format!("{directory}/{name}")
}

#[tokio::test]
async fn a_source_that_cannot_be_read_leaves_the_target_as_it_was() {
    let cluster = fixture().await;
    for (command, cause) in [
        ("-put -f - /s/d/a 0>/dev/null", "`-': standard input is not open for reading"),
        ("-put -f - /s/d/a <&-", "standard input is closed"),
        ("-put -f - /s/d/a <in", "`-': Is a directory"),
        ("-put -f /proc/self/mem /s/d/a", "`/proc/self/mem': Input/output error"),
        ("-appendToFile - /s/d/new 0>/dev/null", "not open for reading"),
        ("-appendToFile in/a in/tree /s/d/a", "`in/tree': Is a directory"),
        ("-cat /s/d/a 1</dev/null", "Bad file descriptor"),
        ("-ls /s/d 1</dev/null", "Bad file descriptor"),
    ] {
        let refusal = cluster.host().refused(with_dfs(&cluster, &format!("dfs {command}"))).await;
        assert_mentions(refusal, &[cause]);
    }
    let cases = [
        ("dfs -cat /s/d/a; dfs -ls -C /s/d", "hello\n/s/d/a\n/s/d/big\n/s/d/tree\n"),
        ("echo old >log; dfs -get -f /s/d/a /dev/stdout >>log; cat log", "old\nhello\n"),
        ("dfs -put -f - /s/d/a </dev/null; dfs -stat %b /s/d/a", "0\n"),
    ];
    expect(&cluster, &cases).await;
}

#[tokio::test]
async fn rm_refuses_a_path_that_ends_in_dots() {
    let cluster = fixture().await;
    for path in ["/s/empty/..", "/s/nope/..//", "/s/*/..", "/s/.", ".", r"/s/empty/\.\."] {
        let script = with_dfs(&cluster, &format!("dfs -rm -r -f '{path}'"));
        assert_mentions(cluster.host().refused(script).await, &[path, "never deleted"]);
    }
    expect(&cluster, &[("dfs -ls -C /s /user", "/s/d\n/s/empty\n/user/alice\n")]).await;
}

#[tokio::test]
async fn one_odd_entry_or_operand_fails_alone_and_by_name() {
    let cluster = fixture().await;
    let client = cluster.client().await;
    client.create_dir_all_with_mode("/s/closed", 0o700).await.unwrap();
    let special = "it is a pipe, a socket or a device, which is used only if it is named";
    let not_utf8 = "its name is not UTF-8, which names in the cluster must be";
    let cases = [
        (
            "mkdir job; cp in/a job; mkfifo job/pipe; ln -s /dev/null job/device; dfs -put job",
            &*format!("put: `job/device': {special}\nput: `job/pipe': {special}\nexit 1\n"),
        ),
        (
            "mkdir out/job; mkfifo out/job/a; dfs -get -f job out",
            &format!("get: `out/job/a': {special}\nexit 1\n"),
        ),
        (
            r"touch $'caf\xe9'; dfs -put caf* in/big job",
            &format!("put: `caf\u{fffd}': {not_utf8}\nexit 1\n"),
        ),
        (
            r"dfs -ls -C $'caf\xe9' job",
            &format!("ls: `caf\u{fffd}': {not_utf8}\njob/a\njob/big\nexit 1\n"),
        ),
        ("dfs -put <(echo piped) piped; dfs -cat piped", "piped\n"),
        (r"dfs -cat $'a\nb\ec'", "cat: `a\\nb\\u{1b}c': No such file or directory\nexit 1\n"),
    ];
    expect(&cluster, &cases).await;
    let output = cluster.host().try_run(with_dfs(&cluster, "dfs -cat '/s/*/a'")).await;
    assert_eq!((output.status, &*output.stdout), (Some(1), "hello\n"));
    assert_mentions(output.stderr, &["Permission denied", "/s/closed"]);
}

#[tokio::test]
async fn no_signal_or_moved_directory_leaves_an_unfinished_file() {
    let cluster = fixture().await;
    let client = cluster.client().await;
    cluster.host().run("mkfifo pipe").await;
    let put = format!("{} dfs -put - /s/empty/f", cluster.verbline());
    for signal in [Signal::HUP, Signal::QUIT, Signal::USR1] {
        let copy = cluster.host().spawn(format!("exec env --default-signal {put} <>pipe")).await;
        unfinished_in(&client, "/s/empty").await;
        copy.signal(signal).await;
        copy.expect_status(130).await;
        assert_eq!(names_in(&client, "/s/empty").await, [""; 0], "{signal:?}");
    }

    // Under nohup the signal is ignored, and this copy fails only for want of its directory.
    let copy = cluster.host().spawn(format!("trap '' HUP; cat pipe | {put}")).await;
    unfinished_in(&client, "/s/empty").await;
    copy.signal(Signal::HUP).await;
    client.rename("/s/empty", "/s/moved").await.unwrap();
    cluster.host().run("echo bytes >pipe").await;
    assert_mentions(copy.expect_status(1).await.stderr, &["`/s/empty/f': No such file"]);
    assert_eq!(names_in(&client, "/s/moved").await, [""; 0]);
}

#[tokio::test]
async fn an_upload_in_progress_is_closed_to_others_until_it_has_its_own_mode() {
    let cluster = fixture().await;
    let client = cluster.client().await;
    let script = with_dfs(&cluster, "mkfifo -m 640 pipe; dfs -put -p pipe /s/empty/f 3<>pipe");
    let _copy = cluster.host().spawn(script).await;
    let unfinished = unfinished_in(&client, "/s/empty").await;
    assert_eq!(client.status(&unfinished).await.unwrap().mode, 0o600);
}

#[tokio::test]
async fn copies_of_private_things_are_private_while_they_run_and_after_a_signal() {
    let cluster = fixture().await;
    let client = cluster.client().await;
    let host = cluster.host();
    let script = "dfs -chmod 700 /s/d/tree; dfs -chmod 600 /s/d/a; dfs -mkdir -p /s/open/tree
        mkdir -p -m 755 out/open/tree out/new out/file; install -m 644 in/a out/file/a";
    host.run(with_dfs(&cluster, script)).await;
    // No copy can finish from here on.
    cluster.datanodes[0].signal(Signal::STOP).await;
    let copy = async |arguments: &str| {
        host.spawn(format!("umask 022; exec {} dfs {arguments}", cluster.verbline())).await
    };

    for target in ["/s/empty", "/s/open"] {
        let copy = copy(&format!("-cp -p /s/d/tree {target}")).await;
        eventually(async || client.status(&format!("{target}/tree/sub")).await).await;
        copy.signal(Signal::TERM).await;
        copy.expect_status(130).await;
        assert_eq!(client.status(&format!("{target}/tree")).await.unwrap().mode, 0o700);
    }

    for (arguments, begun, watched, mode) in [
        ("/s/d/tree out/new", "out/new/tree/sub", "out/new/tree", "700\n"),
        ("/s/d/tree out/open", "out/open/tree/sub", "out/open/tree", "700\n"),
        ("-f /s/d/a out/file", "out/file/.*COPYING_", "out/file/.*COPYING_", "600\n"),
    ] {
        let copy = copy(&format!("-get -p {arguments}")).await;
        let script = format!("until [ -e {begun} ]; do sleep 0.05; done; stat -c %a {watched}");
        assert_eq!(host.run(script).await, mode, "{arguments}");
        host.run("mv out moved").await;
        copy.signal(Signal::TERM).await;
        copy.wait().await;
        assert_eq!(host.run("mv moved out; find out -name '*COPYING*'").await, "");
    }
}

#[tokio::test]
async fn a_glob_costs_about_one_listing_of_each_directory() {
    let cluster = Cluster::local(0, "").await;
    let client = cluster.client().await;
    for number in 1..=40 {
        client.create_dir_all(&format!("/g/{number}/x")).await.unwrap();
    }
    let log = cluster.namenode.logged("http://").await;
    let address = log.split("http://").nth(1).unwrap().split(['/', ' ', '\n']).next().unwrap();
    let calls = async || -> usize {
        let script = format!(
            "curl -sf --noproxy '*' http://{address}/metrics | awk '/^verbline_rpc_calls_total/ \
             {{n += $2}} END {{print n + 0}}'"
        );
        cluster.host().run(script).await.trim().parse().unwrap()
    };
    let numbers = |last: usize| Vec::from_iter((1..=last).map(|n| n.to_string())).join(",");
    for (glob, matches, most_calls) in [
        (format!("/g/{{{}}}*", numbers(40)), 40, 5),
        (format!("/g{}/*", "/*/..".repeat(12)), 40, 5),
        (format!("/g/{{{}}}", numbers(500)), 40, 15),
        (format!("/g/*/{{x,{}}}", numbers(500)), 40, 40 * 12),
    ] {
        let before = calls().await;
        let script = format!("ulimit -d 500000; dfs -ls -d -C '{glob}' | wc -l");
        let found = cluster.host().run(with_dfs(&cluster, &script)).await;
        let made = calls().await - before;
        assert_eq!(found, format!("{matches}\n"), "{glob}");
        assert!((1..=most_calls).contains(&made), "{made} calls for {glob}");
    }
}
