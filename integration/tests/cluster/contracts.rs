//! Hadoop's own contract tests for file systems.

use verbline_conf::login_name;

use crate::web::Site;

#[tokio::test]
#[ignore = "needs Maven Central: run integration/suites/run"]
async fn hadoops_contract_tests_pass_over_both_of_its_protocols() {
    let site = Site::start(3, "-D dfs.namenode.fs-limits.min-block-size=512").await;
    let token = format!(
        "{} -D dfs.namenode.http-address={} token {}",
        site.cluster.verbline(),
        site.address,
        login_name()
    );
    let namenode = site.cluster.namenode.address().await;
    for url in [format!("hdfs://{namenode}"), format!("webhdfs://{}", site.address)] {
        let script = format!("HADOOP_TOKEN=$({token}) java -cp \"$CONTRACTS\" Contracts {url}");
        println!("{}", site.cluster.host().run(script).await);
    }
}
