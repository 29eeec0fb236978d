//! The shell's commands that scripts use beyond copying and listing, and the trash.

use tokio::io::AsyncWriteExt;
use verbline_integration::{Cluster, assert_mentions, until_equal};

use crate::shell::{fixture, with_dfs};

async fn run(cluster: &Cluster, script: &str) -> String {
    cluster.host().run(with_dfs(cluster, script)).await
}

async fn expect(cluster: &Cluster, cases: &[(&str, &str)]) {
    for (script, expected) in cases {
        assert_eq!(run(cluster, script).await, *expected, "{script}");
    }
}

#[tokio::test]
async fn find_getmerge_concat_and_text_give_hadoops_output() {
    expect(
        &fixture().await,
        &[
            ("dfs -find /s -name '{a,y}'", "/s/d/a\n/s/d/tree/sub/y\n"),
            ("dfs -find /s -iname 'B*' -a -name '*g' -print0", "/s/d/big\0"),
            ("dfs -find /s -type f 2>error || head -1 error", "-find: Unexpected argument: -type\n"),
            ("dfs -touchz /s/d/empty; dfs -getmerge -nl -skip-empty-file /s/d m; cmp m <(cat in/a; echo; cat in/big; echo)", ""),
            ("dfs -getmerge /s/d/a /s/nope m 2>/dev/null || wc -l <m", "400003\n"),
            ("dfs -concat /s/d/big /s/d/a /s/nope 2>/dev/null || dfs -cat /s/d/a", "hello\n"),
            ("dfs -concat /s/d/a /s/d/{big,empty}; dfs -cat /s/d/a | cmp - <(cat in/a in/big); dfs -ls -C /s/d", "/s/d/a\n/s/d/tree\n"),
            ("dfs -appendToFile in/a /s/d/a; dfs -cat /s/d/a | cmp - <(cat in/a in/big in/a)", ""),
            ("dfs -concat /s/d/a /s/d/a 2>&1 || true", "concat: `/s/d/a': concat names /s/d/a twice\n"),
            ("{ gzip <in/a; gzip <in/a; } | dfs -put - z; dfs -put in/a plain; dfs -text z plain", "hello\nhello\nhello\n"),
            ("gzip <in/big >whole; head -c 999 whole | dfs -put - cut.gz; dfs -text cut.gz &>/dev/null || echo fails", "fails\n"),
            ("dfs -put in/a a.snappy; dfs -text a.snappy 2>error || grep -c 'not supported' error", "1\n"),
            ("dfs -truncate 1 plain 2>error || head -1 error", "-truncate: -truncate is not supported: a file cannot be shortened\n"),
            ("dfs -cp file://$PWD/in/tree t; dfs -cp t file://localhost$PWD/back; diff -r in/tree back", ""),
            // The CRC32 of "hello\n" is 363a3020.
            ("dfs -get -crc plain out; od -An -tx1 out/.plain.crc", " 63 72 63 00 00 00 02 00 36 3a 30 20\n"),
        ],
    )
    .await;
}

#[tokio::test]
async fn ignoring_checksums_gives_damaged_bytes_with_a_warning() {
    let cluster = fixture().await;
    run(
        &cluster,
        "replica=$(grep -rl hello data0); printf j | dd of=$replica bs=1 seek=12288 conv=notrunc",
    )
    .await;
    expect(&cluster, &[("dfs -cat /s/d/a 2>/dev/null || echo fails", "fails\n")]).await;
    let salvage = "VERBLINE_LOG=warn dfs -get -ignoreCrc /s/d/a out 2>&1; cat out/a";
    assert_mentions(run(&cluster, salvage).await, &["taking damaged bytes", "jello\n"]);
}

#[tokio::test]
async fn a_move_deletes_only_what_it_has_copied_and_nothing_behind_a_link() {
    expect(
        &fixture().await,
        &[
            ("mkdir -p m/sub; cp in/a m/sub; ln -s ../in/tree m/link; dfs -moveFromLocal m .; ls -d m in/tree/sub/y 2>/dev/null || true", "in/tree/sub/y\n"),
            ("dfs -cat m/sub/a m/link/sub/y", "hello\ny\n"),
            ("mkdir -p m/sub; echo other >m/sub/a; cp in/a m/b; dfs -moveFromLocal m . 2>/dev/null || find m", "m\nm/sub\nm/sub/a\n"),
        ],
    )
    .await;
}

#[tokio::test]
async fn a_resumed_copy_writes_only_what_is_absent_or_differs() {
    let cluster = fixture().await;
    let client = cluster.client().await;
    let inode = async |path| client.status(path).await.unwrap().inode;
    run(&cluster, "dfs -put in .; dfs -cp in copy; dfs -get in out").await;
    let whole = [inode("/user/alice/in/big").await, inode("/user/alice/copy/big").await];
    expect(
        &cluster,
        &[
            ("echo jello >in/a; dfs -rm -r in/tree >/dev/null; dfs -touchz in/.1._COPYING_; dfs -put -update in .; dfs -ls -C in", "in/a\nin/big\nin/tree\n"),
            ("dfs -cp -update 'in/*' copy; dfs -cat copy/a", "jello\n"),
            ("ls -i out/in/big >before; touch out/in/.x._COPYING_; dfs -get -update in out; diff -r in out/in; ls -i out/in/big | cmp - before", ""),
        ],
    )
    .await;
    assert_eq!([inode("/user/alice/in/big").await, inode("/user/alice/copy/big").await], whole);
}

#[tokio::test]
async fn an_update_of_a_directory_under_a_new_name_makes_no_second_copy() {
    expect(
        &fixture().await,
        &[
            ("dfs -put in new; dfs -rm new/a >/dev/null; dfs -put -update in new 2>error || grep -c 'try: -T' error", "1\n"),
            ("dfs -put -update -T in new; dfs -ls -C new", "new/a\nnew/big\nnew/tree\n"),
            ("dfs -get new back; dfs -get -update new back 2>error || dfs -get -update -T new back; diff -r in back", ""),
            ("dfs -cp -T new/a new/big /s 2>&1 || true", "cp: -T takes one source\n"),
        ],
    )
    .await;
}

#[tokio::test]
async fn an_update_keeps_a_files_mode() {
    let script =
        "dfs -chmod 600 /s/d/a; echo other >in/a; dfs -put -update in/a /s/d; dfs -stat %a /s/d/a";
    expect(&fixture().await, &[(script, "600\n"), ("dfs -cat /s/d/a", "other\n")]).await;
}

#[tokio::test]
async fn an_update_leaves_its_own_source_to_its_writer() {
    let cluster = fixture().await;
    let mut writer = cluster.client().await.append("/s/d/a").await.unwrap();
    writer.write_all(b"more").await.unwrap();
    writer.hflush().await.unwrap();
    assert_mentions(
        run(&cluster, "dfs -cp -update /s/d/a /s/d 2>&1 || true").await,
        &["identical"],
    );
    writer.close().await.unwrap();
}

#[tokio::test]
async fn an_update_replaces_a_file_that_has_lost_a_block() {
    let mut cluster = fixture().await;
    cluster.datanodes[0].stop().await;
    run(&cluster, "rm $(grep -rl hello data0)").await;
    cluster.revive_datanode(0).await;
    let client = cluster.client().await;
    until_equal(async || client.cluster_report().await.unwrap().missing_blocks, 1).await;
    expect(&cluster, &[("dfs -put -update in/a /s/d; dfs -cat /s/d/a", "hello\n")]).await;
}

#[tokio::test]
async fn a_move_of_two_files_with_one_name_keeps_the_second() {
    let script =
        "echo other >out/a; dfs -moveFromLocal -f in/a out/a . 2>error || dfs -cat a; cat out/a";
    expect(&fixture().await, &[(script, "hello\nother\n")]).await;
}

#[tokio::test]
async fn a_file_of_checksums_replaces_no_other_unasked() {
    let script = "echo mine >out/.a.crc; dfs -get -crc /s/d/a out 2>error || cat out/.a.crc";
    expect(&fixture().await, &[(script, "mine\n")]).await;
}

#[tokio::test]
async fn a_checkpoint_from_another_time_zone_is_kept_for_the_whole_interval() {
    let script = "export TZ=WEST+12; in_hour() { dfs -D fs.trash.interval=60 \"$@\"; }
        in_hour -rm /s/d/a >/dev/null; in_hour -expunge; TZ=EAST-12 in_hour -expunge
        dfs -cat '.Trash/*/s/d/a'";
    expect(&fixture().await, &[(script, "hello\n")]).await;
}

#[tokio::test]
async fn rm_moves_to_the_trash_that_the_namenode_asks_for() {
    let cluster = Cluster::local(0, "-D fs.trash.interval=1000000").await;
    cluster.client().await.set_mode("/", 0o777).await.unwrap();
    let url = format!("hdfs://{}", cluster.namenode.address().await);
    let moved = format!("Moved: '{url}/d/f' to trash at: {url}/user/alice/.Trash/Current/d/f\n");
    let listing = "dfs -find .Trash/Current | sed -E 's/[0-9]{13}/TIME/'";
    expect(
        &cluster,
        &[
            ("dfs -mkdir /d; dfs -touchz /d/f; dfs -D fs.trash.interval=0 -rm /d/f", &moved),
            ("dfs -stat %a /user /user/alice/.Trash", "755\n700\n"),
            ("dfs -touchz /d/f; dfs -rm /d/f >/dev/null; dfs -mkdir -p /d/f/g; dfs -rm -r /d/f/g | grep -c 'Current/d/f[0-9]*/g$'", "1\n"),
            ("dfs -rm -r /user 2>error || grep -c 'contains the trash. Consider using -skipTrash' error", "1\n"),
            ("dfs -rm -r '.Trash/Current/d/f?*' | grep -c Deleted", "2\n"),
            ("dfs -rm -r -skipTrash /d", "Deleted /d\n"),
            (listing, ".Trash/Current\n.Trash/Current/d\n.Trash/Current/d/f\n"),
            ("dfs -mkdir .Trash/{200101000000,mine}; dfs -touch -t 20200101:000000 .Trash/200101000000; dfs -expunge; dfs -ls -C .Trash | sed -E 's/[0-9]{12}/TIME/'", ".Trash/TIME\n.Trash/mine\n"),
            ("dfs -expunge -immediate; dfs -ls -C .Trash", ".Trash/mine\n"),
            ("dfs -mkdir /e; dfs -touchz /e/{1..101}; dfs -rm -r -skipTrash -safely /e </dev/null 2>&1", "Proceed deleting 101 files? (Y or N)\nDelete aborted at user request.\n"),
            ("dfs -rm -r -skipTrash -safely /e <<<y 2>/dev/null", "Deleted /e\n"),
        ],
    )
    .await;
}

#[tokio::test]
async fn the_namenode_empties_a_trash_of_only_what_its_owner_may_delete() {
    let cluster = Cluster::local(0, "-D fs.trash.interval=1s").await;
    let client = cluster.client().await;
    client.set_mode("/", 0o777).await.unwrap();
    client.create_dir_all("/others/d").await.unwrap();
    run(&cluster, "dfs -rm -r /others").await;
    cluster.namenode.logged("cannot empty /user/alice/.Trash: Permission denied").await;
    run(&cluster, "dfs -touchz /f; dfs -rm /f").await;
    let left = async || {
        let summary = client.summarize("/user/alice/.Trash").await.unwrap();
        (summary.directories, summary.files)
    };
    until_equal(left, (4, 0)).await;
}
