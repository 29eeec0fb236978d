//! Giving tokens out, using them, and taking them back.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use verbline_client::{CreateOptions, ErrorKind};
use verbline_conf::login_name;
use verbline_integration::{MIB, assert_mentions, random_bytes, until_equal};

use super::without_secret;
use crate::web::{Site, http_address};
use crate::{read, write};

#[tokio::test]
async fn the_manuals_commands_let_a_user_in_whose_token_alone_decides() {
    let site = Site::start(2, "-D dfs.replication=2").await;
    let host = site.cluster.host();
    let manual = include_str!("../../../../docs/security.md");
    let recipe = manual.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(recipe.lines().count(), 3);
    host.run(recipe.replace("verbline ", &format!("{} ", site.cluster.verbline()))).await;
    site.cluster.client().await.create_dir_with_mode("/private", 0o700).await.unwrap();
    host.run("head -c 5M /dev/urandom >file; mkdir -p elsewhere/.verbline").await;

    let shell = without_secret(&site.cluster);
    assert_mentions(host.refused(format!("{shell} dfs -ls /")).await, &["verbline token USER"]);
    let text = format!("HADOOP_TOKEN={}", site.token("bob").await);
    for (setting, then) in [
        (&*text, "true"),
        ("HADOOP_TOKEN_FILE_LOCATION=bob.token", "cp bob.token elsewhere/.verbline/token"),
        ("", "true"),
    ] {
        let bob = format!("HADOOP_USER_NAME={} {setting} {shell}", login_name());
        host.run(format!("{bob} dfs -put -f file; {bob} dfs -cat file | cmp - file")).await;
        assert_eq!(host.run(format!("{bob} dfs -stat %u /user/bob/file")).await, "bob\n");
        assert_mentions(host.refused(format!("{bob} dfs -ls /private")).await, &["user=bob"]);
        host.run(format!("{bob} ping {}", site.cluster.namenode.address().await)).await;
        assert_mentions(host.refused(format!("{bob} token bob")).await, &["ipc.secret.file"]);
        host.run(then).await;
    }
    assert_eq!(host.run("stat -c %a bob.token").await, "600\n");

    // Beside the secret, too, it is the token that counts, and a bad one is not passed over.
    let admin = site.cluster.verbline();
    let refusal = host.refused(format!("{text} {admin} dfsadmin -safemode enter")).await;
    assert_mentions(refusal, &["user=bob holds a token"]);
    for (setting, cause) in [
        (format!("{} {admin}", &text[..40]), "in HADOOP_TOKEN: the token is damaged"),
        (format!("{admin} -D ipc.token.file=absent"), "absent (ipc.token.file)"),
    ] {
        assert_mentions(host.refused(format!("{setting} dfs -ls /private")).await, &[cause]);
    }
}

#[tokio::test]
async fn a_tokens_holder_appends_syncs_and_rides_out_a_lost_datanode_and_a_restart() {
    let mut site = Site::start(3, "-D dfs.datanode.synconclose=false").await;
    let bob = site.client_with(&site.token("bob").await).await.unwrap();
    let bytes = random_bytes(7 * MIB);
    write(&bob, "/f", &bytes[..100]).await;
    let mut writer = bob.append("/f").await.unwrap();
    writer.write_all(&bytes[100..5 * MIB]).await.unwrap();
    writer.hsync().await.unwrap();
    assert!(read(&bob, "/f").await.unwrap() == bytes[..5 * MIB]);
    site.cluster.datanodes[0].kill().await;
    site.cluster.restart_without(0).await;
    writer.write_all(&bytes[5 * MIB..]).await.unwrap();
    writer.close().await.unwrap();
    assert!(read(&bob, "/f").await.unwrap() == bytes);
    assert_eq!(bob.checksum("/f").await, site.cluster.client().await.checksum("/f").await);
    assert_eq!(
        bob.as_user("ann").status("/").await.unwrap_err().kind(),
        ErrorKind::PermissionDenied
    );
}

#[tokio::test]
async fn a_revocation_ends_open_connections_and_transfers_and_outlasts_restarts() {
    let mut site = Site::start(1, "-D dfs.replication=1 -D dfs.blocksize=64m").await;
    let admin = site.cluster.client().await;
    write(&admin, "/large", &random_bytes(64 * MIB)).await;
    let tokens = [site.token("bob").await, site.token("bob").await, site.token("ann").await];
    let bob = site.client_with(&tokens[0]).await.unwrap();
    let mut reader = bob.open("/large").await.unwrap();
    reader.read_u8().await.unwrap();
    let mut writer = bob.create("/written", CreateOptions::new()).await.unwrap();
    writer.write_u8(1).await.unwrap();
    writer.hflush().await.unwrap();
    let datanode = http_address(&site.cluster.datanodes[0]).await;
    let mut download = TcpStream::connect(&datanode).await.unwrap();
    let target = format!("/webhdfs/v1/large?op=OPEN&delegation={}", tokens[0]);
    let head = format!("GET {target} HTTP/1.1\r\nHost: {datanode}\r\nConnection: close\r\n\r\n");
    download.write_all(head.as_bytes()).await.unwrap();
    download.read_u8().await.unwrap();
    let query = format!("CREATE&delegation={}", tokens[0]);
    let _upload = site.begin_upload("PUT", &query, b"x", 2).await;
    until_equal(async || admin.status("/").await.unwrap().entries, 3).await;

    site.admin("-safemode enter").await;
    site.admin(&format!("-revokeToken - <<<{}", tokens[0])).await;
    site.admin("-safemode leave").await;
    assert_mentions(reader.read_to_end(&mut Vec::new()).await.unwrap_err(), &["been revoked"]);
    // The writer may have noticed already, and then says the same again.
    let _ = writer.write_u8(2).await;
    assert_mentions(writer.hflush().await.unwrap_err(), &["been revoked"]);
    let downloaded = tokio::io::copy(&mut download, &mut tokio::io::sink()).await;
    assert!(downloaded.unwrap_or(0) < 64 * MIB as u64);
    until_equal(async || admin.status("/").await.unwrap().entries, 2).await;

    let works = async |site: &Site, token: &str| site.client_with(token).await.is_ok();
    assert!(works(&site, &tokens[1]).await);
    site.admin("-revokeUser bob").await;
    let later = site.token("bob").await;
    for through_an_image in [false, true] {
        if through_an_image {
            site.admin("-saveNamespace").await;
        }
        site.cluster.restart().await;
        assert!(!works(&site, &tokens[0]).await && !works(&site, &tokens[1]).await);
        assert!(works(&site, &tokens[2]).await && works(&site, &later).await);
    }
}
