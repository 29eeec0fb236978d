//! WebHDFS, by curl and by Python's clients.

use futures_util::future::try_join_all;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use verbline_client::SafeModeAction;
use verbline_integration::{Host, MIB, assert_mentions, random_bytes, until_equal};

use super::{Site, http_address};
use crate::{read, write};

const KIND: &str = "/RemoteException/exception";

#[tokio::test]
async fn a_range_gives_just_its_bytes_and_head_only_the_length() {
    let site = Site::start(1, "-D ipc.auth=none").await;
    let client = site.cluster.client().await.as_user("alice");
    write(&client, "/f", b"01234").await;
    write(&client, "/g", b"56789").await;
    assert_eq!(site.call("-X POST", "/f", "CONCAT&sources=/g").await.0, 200);
    for (options, query, status, facts) in [
        ("-i -r 3-6", "", 206, &["content-range: bytes 3-6/10\r", "\r\n\r\n3456"][..]),
        ("-i -r -2", "", 206, &["bytes 8-9/10\r", "\r\n\r\n89"]),
        ("-i -r -20", "", 206, &["bytes 0-9/10\r"]),
        ("-i -r 1-99", "&offset=7", 206, &["bytes 1-2/3\r", "\r\n\r\n89"]),
        ("-i -r 10-", "", 416, &["bytes */10\r"]),
        ("-r 0-1,5-6", "", 200, &["0123456789"]),
        ("-r 0-1 -H 'If-Range: x'", "", 200, &["0123456789"]),
        ("-I", "", 200, &["content-length: 10\r", "accept-ranges: bytes\r"]),
    ] {
        let (found, text) = site.curl(options, &format!("/webhdfs/v1/f?op=OPEN{query}")).await;
        assert_eq!(found, status, "{options}");
        assert_mentions(text, facts);
    }
}

#[tokio::test]
async fn each_operation_answers_as_hadoops_does() {
    let site = Site::start(2, "-D ipc.auth=none").await;
    site.cluster.host().run("echo hello >file").await;
    let (file, yes, no) = ("/d/a%20+%2541", json!(true), json!(false));
    let illegal = json!("IllegalArgumentException");
    for (options, path, query, status, pointer, expected) in [
        ("-T file", file, "CREATE&permission=640&replication=2", 201, "", json!("")),
        ("-T file", file, "CREATE", 403, KIND, json!("FileAlreadyExistsException")),
        (
            "",
            file,
            "GETFILECHECKSUM",
            200,
            "/FileChecksum/bytes",
            json!("0000020000000000000000002b559725e23eb93541b0675b41e25ab3"),
        ),
        ("-X POST -H 'Transfer-Encoding: chunked' -T file", file, "append", 200, "", json!("")),
        ("", file, "OPEN&offset=4&length=4", 200, "", json!("o\nhe")),
        ("", file, "OPEN&offset=13", 200, "", json!("")),
        ("", file, "OPEN&user.name=eve", 403, KIND, json!("AccessControlException")),
        ("", file, "OPEN&offset=x", 400, KIND, json!("IllegalArgumentException")),
        (
            "-H 'Origin: http://other.example'",
            file,
            "OPEN",
            403,
            "/RemoteException/message",
            json!("requests from web pages, or under an unknown host name, are refused"),
        ),
        (
            "-H 'Sec-Fetch-Site: cross-site'",
            "/",
            "LISTSTATUS",
            403,
            KIND,
            json!("AccessControlException"),
        ),
        (
            "-H 'Host: rebound.example'",
            "/",
            "LISTSTATUS",
            403,
            KIND,
            json!("AccessControlException"),
        ),
        ("-T file", "/g", "CREATE", 201, "", json!("")),
        ("-T file", "/g", "CREATE&createflag=create,OVERWRITE", 201, "", json!("")),
        ("", "/d", "LISTSTATUS", 200, "/FileStatuses/FileStatus/0/pathSuffix", json!("a +%41")),
        ("", file, "LISTSTATUS", 200, "/FileStatuses/FileStatus/0/permission", json!("640")),
        (
            "",
            "",
            "LISTSTATUS_BATCH&startAfter=g",
            200,
            "/DirectoryListing/partialListing/FileStatuses/FileStatus",
            json!([]),
        ),
        (
            "",
            "/absent",
            "GETFILESTATUS",
            404,
            "/RemoteException/message",
            json!("/absent does not exist"),
        ),
        ("", "/d", "GETCONTENTSUMMARY", 200, "/ContentSummary/spaceConsumed", json!(24)),
        ("", "/d", "GETQUOTAUSAGE", 200, "/QuotaUsage/fileAndDirectoryCount", json!(2)),
        ("", "/", "GETHOMEDIRECTORY", 200, "/Path", json!("/user/alice")),
        ("", "/", "GETSERVERDEFAULTS", 200, "/FsServerDefaults/blockSize", json!(2 << 20)),
        (
            "",
            file,
            "GETFILEBLOCKLOCATIONS&offset=11",
            200,
            "/BlockLocations/BlockLocation/0/length",
            json!(12),
        ),
        ("", file, "CHECKACCESS&fsaction=--x", 403, KIND, json!("AccessControlException")),
        (
            "",
            file,
            "GET_BLOCK_LOCATIONS&offset=11",
            200,
            "/LocatedBlocks/locatedBlocks/0/block/numBytes",
            json!(12),
        ),
        ("", file, "GET_BLOCK_LOCATIONS&offset=12", 200, "/LocatedBlocks/locatedBlocks", json!([])),
        ("", "/d", "GET_BLOCK_LOCATIONS", 404, KIND, json!("FileNotFoundException")),
        ("", "/", "GETTRASHROOT", 200, "/Path", json!("/user/alice/.Trash")),
        ("-X PUT", file, "SETREPLICATION", 200, "/boolean", yes.clone()),
        ("", file, "GETFILESTATUS", 200, "/FileStatus/replication", json!(3)),
        ("-X PUT", "/g", "SETTIMES&accesstime=-2", 400, KIND, illegal.clone()),
        ("-T file", "/g", "CREATE&overwrite=true&createflag=append", 400, KIND, illegal.clone()),
        ("-T file", "/h", "CREATE&createflag=overwrite", 404, KIND, json!("FileNotFoundException")),
        ("-X PUT --max-redirs 0", "/h", "CREATE&permission=9", 400, KIND, illegal.clone()),
        (
            "-X PUT",
            "/g",
            "RENAME&destination=/h&renameoptions=NO_OVERWRITE",
            400,
            KIND,
            illegal.clone(),
        ),
        (
            "-X PUT",
            "/g",
            "RENAME&destination=/d&renameoptions=OVERWRITE",
            403,
            KIND,
            json!("IOException"),
        ),
        ("-X PUT", "/g", "RENAME&destination=/d/../h", 400, KIND, illegal.clone()),
        ("-X DELETE", "/d/x/..", "DELETE&recursive=true", 400, KIND, illegal.clone()),
        ("-X DELETE", "/d/x/%2e%2E", "DELETE&recursive=true", 400, KIND, illegal.clone()),
        ("-X DELETE", "/d/.", "DELETE&recursive=true", 400, KIND, illegal),
        ("-X DELETE", "/", "DELETE", 403, KIND, json!("PathIsNotEmptyDirectoryException")),
        ("-X DELETE", "/", "DELETE&recursive=true", 200, "/boolean", no.clone()),
        ("-X PUT", "/e/f", "MKDIRS&permission=700", 200, "/boolean", yes.clone()),
        ("-X PUT", "/d", "RENAME&destination=/e/f", 200, "/boolean", yes.clone()),
        ("-X PUT", "/d", "RENAME&destination=/x", 200, "/boolean", no.clone()),
        ("-X PUT", "/e/f/d", "SETTIMES&modificationtime=5&accesstime=-1", 200, "", json!("")),
        ("", "/e/f/d", "GETFILESTATUS", 200, "/FileStatus/modificationTime", json!(5)),
        ("-X PUT", "/e", "SETPERMISSION&permission=1777", 200, "", json!("")),
        ("-X PUT", "/e", "SETOWNER&owner=eve", 403, KIND, json!("AccessControlException")),
        ("-X PUT", "/e", "SETREPLICATION&replication=1", 200, "/boolean", no.clone()),
        ("-X POST", "/e", "TRUNCATE", 400, KIND, json!("UnsupportedOperationException")),
        ("", "/e", "DELETE&recursive=true", 400, KIND, json!("IllegalArgumentException")),
        ("-X DELETE", "/e", "DELETE", 403, KIND, json!("PathIsNotEmptyDirectoryException")),
        ("-X DELETE", "/e", "DELETE&recursive=True", 200, "/boolean", yes),
        ("-X DELETE", "/e", "DELETE", 200, "/boolean", no),
    ] {
        let (found, body) = site.call(options, path, query).await;
        assert_eq!((found, body.pointer(pointer)), (status, Some(&expected)), "{query}: {body}");
    }
}

#[tokio::test]
async fn under_a_secret_only_a_token_gives_access_and_it_stays_out_of_the_logs() {
    let site = Site::start(1, "").await;
    write(&site.cluster.client().await, "/page.html", b"<script>").await;
    let (token, datanode) =
        (site.token("bob --valid 1h").await, http_address(&site.cluster.datanodes[0]).await);
    for query in ["LISTSTATUS".into(), format!("LISTSTATUS&delegation={token}0")] {
        assert_eq!(site.call("", "/", &query).await.0, 401);
    }
    assert_eq!(site.call(&format!("--connect-to ::{datanode}"), "/page.html", "OPEN").await.0, 401);
    assert_eq!(
        site.call("", "/", &format!("GETHOMEDIRECTORY&delegation={token}")).await.1["Path"],
        "/user/bob"
    );
    let (_, download) =
        site.curl("-i", &format!("/webhdfs/v1/page.html?op=OPEN&delegation={token}")).await;
    assert_mentions(
        download,
        &["307", "application/octet-stream", "attachment", "nosniff", "\r\n\r\n<script>"],
    );
    for daemon in [&site.cluster.namenode, &site.cluster.datanodes[0]] {
        assert!(!daemon.output().await.stderr.contains(&token));
    }
}

#[tokio::test]
async fn the_manuals_recipe_and_a_bearer_token_work_across_the_redirect() {
    let site = Site::start(1, "").await;
    let manual = include_str!("../../../../docs/web.md");
    let recipe = manual.split("```").find_map(|part| part.strip_prefix("sh")).unwrap();
    let recipe = recipe.replace("localhost:9870", &site.address);
    let spy = r#"curl() { echo "$*" >>arguments; command curl -sS --noproxy '*' "$@"; }"#;
    let host = site.cluster.host();
    assert_eq!(
        host.run(format!("{spy}; USER=bob; echo text >README.md; {recipe}")).await,
        "text\n"
    );
    let arguments = host.run("cat arguments").await;
    let longest_word =
        arguments.split(|letter: char| !letter.is_alphanumeric()).map(str::len).max();
    assert!(longest_word < Some(20) && !arguments.contains("delegation="), "{arguments}");

    let bearer = format!("-H 'Authorization: Bearer {}'", site.token("bob").await);
    assert_eq!(site.call(&bearer, "/readme", "OPEN").await, (200, json!("text\n")));
    for header in ["Authorization: Bearer", "X-Hadoop-Delegation-Token:"] {
        let (status, answer) = site.curl(&format!("-i -H '{header} x'"), "/webhdfs/v1/").await;
        assert_eq!(status, 401);
        assert_mentions(answer, &["www-authenticate: Bearer", "damaged"]);
    }
}

#[tokio::test]
async fn webhdfs_can_be_turned_off_at_both_daemons_and_the_namenodes_port_moved() {
    let other = Host::local().address;
    let options = format!("-D dfs.webhdfs.enabled=false -D dfs.namenode.http-bind-host={other}");
    let site = Site::start(1, &format!("-D ipc.auth=none {options}")).await;
    assert!(site.address.starts_with(&format!("{other}:")), "{}", site.address);
    let datanode = http_address(&site.cluster.datanodes[0]).await;
    for route in [String::new(), format!("--connect-to ::{datanode}")] {
        let (status, refusal) = site.call(&route, "/", "LISTSTATUS").await;
        assert_eq!(status, 403);
        assert_mentions(refusal, &["dfs.webhdfs.enabled"]);
        assert_eq!(site.curl(&route, "/health").await.0, 200);
    }
}

#[tokio::test]
async fn an_upload_that_breaks_off_leaves_no_lease_and_a_broken_create_the_old_file() {
    let site = Site::start(1, "-D ipc.auth=none").await;
    let (client, bytes) = (site.cluster.client().await, random_bytes(3 * MIB));
    write(&client, "/f", b"old").await;
    let open_files = async || client.cluster_report().await.unwrap().open_files;
    for (method, operation, longest) in
        [("PUT", "CREATE&overwrite=true", 3), ("POST", "APPEND", 3 + 3 * MIB)]
    {
        let upload = site.begin_upload(method, operation, &bytes, 4 * MIB).await;
        until_equal(open_files, 1).await;
        drop(upload);
        until_equal(open_files, 0).await;
        until_equal(async || client.status("/").await.unwrap().entries, 1).await;
        let found = read(&client, "/f").await.unwrap();
        assert!(found.len() <= longest && bytes.starts_with(found.strip_prefix(b"old").unwrap()));
    }
}

#[tokio::test]
async fn an_upload_that_safe_mode_breaks_is_removed_afterwards() {
    let site = Site::start(1, "-D ipc.auth=none -D dfs.client.retry.time=5s").await;
    let client = site.cluster.client().await;
    let mut upload = site.begin_upload("PUT", "CREATE", b"", 1).await;
    until_equal(async || client.status("/").await.unwrap().entries, 1).await;
    client.safe_mode(SafeModeAction::Enter).await.unwrap();
    upload.write_all(b"x").await.unwrap();
    let mut answer = [0; 12];
    upload.read_exact(&mut answer).await.unwrap();
    assert_eq!(&answer, b"HTTP/1.1 403");
    client.safe_mode(SafeModeAction::Leave).await.unwrap();
    until_equal(async || client.status("/").await.unwrap().entries, 0).await;
}

#[tokio::test]
async fn a_long_listing_is_whole_and_a_redirect_goes_to_the_datanodes_own_http_host() {
    let other = Host::local().address;
    let site =
        Site::start(1, &format!("-D ipc.auth=none -D dfs.datanode.http.address={other}:0")).await;
    let (client, names) = (
        site.cluster.client().await,
        Vec::from_iter((1000..3001).map(|number| format!("/d/{number}"))),
    );
    try_join_all(names.iter().map(|name| client.create_dir_all(name))).await.unwrap();
    for (path, count) in [("/d", names.len()), ("/d/1000", 0)] {
        let listing = site.call("", path, "LISTSTATUS").await.1;
        assert_eq!(listing["FileStatuses"]["FileStatus"].as_array().unwrap().len(), count);
    }
    let location = site.call("-X PUT", "/f", "CREATE&noredirect=true").await.1;
    assert_mentions(location, &[&format!("http://{other}:")]);
}

#[tokio::test]
async fn a_gibibyte_passes_with_each_daemon_under_200_mebibytes() {
    let site =
        Site::start(1, "-D ipc.auth=none -D dfs.blocksize=128m -D dfs.datanode.synconclose=false")
            .await;
    site.cluster.host().run("truncate -s 1G large").await;
    assert_eq!(site.call("-T large", "/large", "CREATE").await.0, 201);
    site.cluster
        .host()
        .run(format!(
            "curl -sSL --noproxy '*' 'http://{}/webhdfs/v1/large?op=OPEN' | cmp - large",
            site.address
        ))
        .await;
    for daemon in [&site.cluster.namenode, &site.cluster.datanodes[0]] {
        let peak = daemon.memory("VmHWM").await >> 10;
        println!("peak: {peak} MiB");
        assert!(peak < 200);
    }
}

#[tokio::test]
#[ignore = "needs Python's clients: run integration/test"]
async fn pandas_pyarrow_and_hdfs_work_unchanged() {
    let site = Site::start(2, "").await;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/clients/check.py");
    site.cluster
        .host()
        .run(format!(
            "HADOOP_TOKEN=$(verbline token alice) no_proxy='*' \"$CLIENTS_PYTHON\" '{script}' {}",
            site.address,
        ))
        .await;
}
