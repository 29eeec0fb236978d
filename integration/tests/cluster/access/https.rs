//! `dfs.http.policy`.

use verbline_integration::{Cluster, Host, Process, assert_mentions, eventually};

const CURL: &str = "curl -sSf --noproxy '*'";

/// Makes `NAME.crt` and `NAME.key` for the host's address.
async fn make_certificate(host: &Host, name: &str) {
    host.run(format!(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
         -addext subjectAltName=IP:{} -keyout {name}.key -out {name}.crt",
        host.address
    ))
    .await;
}

async fn start(policy: &str) -> Cluster {
    let host = Host::local();
    make_certificate(&host, "host").await;
    let options = format!(
        "-D ipc.transport=tcp -D dfs.replication=1 -D dfs.http.policy={policy} -D \
         ipc.https.certificate.file=host.crt -D ipc.https.key.file=host.key"
    );
    Cluster::start(&host, std::slice::from_ref(&host), &options).await
}

async fn url(daemon: &Process, scheme: &str) -> String {
    let start = format!(" at {scheme}://");
    let log = daemon.logged(&start).await;
    format!("{scheme}://{}", log.split_once(&start).unwrap().1.lines().next().unwrap())
}

#[tokio::test]
async fn a_file_goes_up_and_down_and_each_redirect_keeps_its_scheme() {
    let cluster = start("HTTP_AND_HTTPS").await;
    let host = cluster.host();
    let token = host.run("head -c 5M /dev/urandom >file; verbline token $(id -un)").await;
    let curl = format!("{CURL} --cacert host.crt -H 'Authorization: Bearer {}'", token.trim());
    for scheme in ["http", "https"] {
        let file = format!("{}/webhdfs/v1/{scheme}", url(&cluster.namenode, scheme).await);
        let strict = format!("{curl} -L --proto ={scheme}");
        host.run(format!(
            "{strict} -T file {file}?op=CREATE; {strict} {file}?op=OPEN | cmp - file"
        ))
        .await;
        let location = host.run(format!("{curl} -w '%{{redirect_url}}' {file}?op=OPEN")).await;
        assert!(location.starts_with(&url(&cluster.datanodes[0], scheme).await), "{location}");
    }
}

#[tokio::test]
async fn with_https_only_nothing_is_served_or_sent_on_in_the_clear_and_a_renewal_needs_no_restart()
{
    let mut cluster = start("HTTPS_ONLY").await;
    let host = cluster.host().clone();
    let site = url(&cluster.namenode, "https").await;
    assert!(!cluster.namenode.output().await.stderr.contains("http://"));
    assert_eq!(host.run(format!("{CURL} --cacert host.crt {site}/health")).await, "ok\n");

    cluster.datanodes[0].stop().await;
    let plain = cluster.datanode_command(0, &host).replace("HTTPS_ONLY", "HTTP_ONLY");
    cluster.datanodes[0] = host.serve(plain).await;
    cluster.wait_for_datanodes().await;
    let create = format!("{site}/webhdfs/v1/f?op=CREATE&delegation=$(verbline token $(id -un))");
    let answer =
        host.run(format!("curl -sS --noproxy '*' --cacert host.crt -X PUT \"{create}\"")).await;
    assert_mentions(answer, &["no live datanode serves HTTPS"]);

    make_certificate(&host, "host").await;
    eventually(async || {
        let output = host.try_run(format!("{CURL} --cacert host.crt {site}/health")).await;
        if output.stdout == "ok\n" { Ok(()) } else { Err(output.stderr) }
    })
    .await;
}

#[tokio::test]
async fn a_certificate_that_cannot_be_used_stops_the_start_with_its_cause() {
    let host = Host::local();
    make_certificate(&host, "a").await;
    make_certificate(&host, "b").await;
    let verbline =
        format!("verbline -D fs.defaultFS={}:0 -D dfs.http.policy=https_only", host.address);
    host.run(format!("{verbline} namenode -format; openssl pkey -in a.key -aes128 -passout pass:word -out locked.key")).await;
    for (certificate, key, cause) in [
        ("", "", "there is no certificate"),
        ("absent", "", "absent (ipc.https.certificate.file): cannot be read"),
        ("a.key", "", "it has no certificate in PEM"),
        ("a.crt", "locked.key", "needs no passphrase"),
        ("a.crt", "b.key", "b.key (ipc.https.key.file): it does not fit the certificate"),
    ] {
        let files =
            format!("-D ipc.https.certificate.file={certificate} -D ipc.https.key.file={key}");
        assert_mentions(host.refused(format!("{verbline} {files} namenode")).await, &[cause]);
    }
    host.run(r"(printf '\xef\xbb\xbf'; cat a.crt a.key) | sed 's/$/\r/' >both.pem").await;
    host.serve(format!("{verbline} -D ipc.https.certificate.file=both.pem namenode")).await;
}
