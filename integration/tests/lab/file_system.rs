//! The file system over RDMA.

use std::time::Duration;

use verbline_integration::chaos::Chaos;
use verbline_integration::{
    Cluster, Group, Host, Lab, assert_mentions, datanodes, eventually, until_equal,
};

/// Counts the bytes that reach a guest's live port, by kind.
const COUNT_PACKETS: &str = "nft -f - <<<'table inet count {
    counter roce {}
    counter tcp_bytes {}
    chain input {
        type filter hook input priority 0
        iifname eth0 udp dport 4791 counter name roce
        iifname eth0 meta l4proto tcp counter name tcp_bytes
    }
}'";

async fn bytes_in(guest: &Host, counter: &str) -> u64 {
    guest
        .run(format!("nft list counter inet count {counter} | awk '/packets/ {{print $4}}'"))
        .await
        .trim()
        .parse()
        .unwrap()
}

lab_tests!(
    async fn a_real_file_crosses_three_guests_as_roce_and_survives_a_restart(lab: Lab) {
        let [first, second, third] = &lab.guests;
        for guest in &lab.guests {
            Lab::tamper(guest, COUNT_PACKETS).await;
        }
        let mut cluster = Cluster::start(
            first,
            &lab.guests,
            "-D ipc.transport=rdma -D dfs.blocksize=8m -D dfs.heartbeat.interval=1s",
        )
        .await;
        let (verbline, client) = (cluster.verbline(), cluster.client().await);
        assert_mentions(
            first.run(format!("{verbline} dfsadmin -report")).await,
            &["3 of 3 live, 3 of those on RDMA", "rdma       rxe0:1"],
        );

        // Two real binaries, which every guest has.
        let file = "original";
        for guest in &lab.guests {
            guest.run(format!("cat bin/verbline /usr/bin/qemu-system-x86_64 >{file}")).await;
        }
        let size = first.home.join(file).metadata().unwrap().len();
        assert!(size >= 20 << 20, "the file has only {size} bytes");
        first.run(format!("{verbline} dfs -put '{file}' /file")).await;
        eventually(async || {
            let datanodes = datanodes(&client).await;
            // Only a last packet of under 32 KiB does not take the bulk path.
            let stored = datanodes.iter().all(|node| {
                node.replicas == size.div_ceil(8 << 20)
                    && node.space.used == size
                    && node.traffic.bulk_bytes_received + (32 << 10) > size
            });
            assert!(
                datanodes.iter().all(|node| node.traffic.frame_bytes_received < size / 50
                    && node.traffic.bulk_bytes_copied == 0),
                "{datanodes:?}"
            );
            if stored { Ok(()) } else { Err(format!("{datanodes:?}")) }
        })
        .await;
        for guest in [second, third] {
            let (roce, tcp) = (bytes_in(guest, "roce").await, bytes_in(guest, "tcp_bytes").await);
            println!("{}: {roce} bytes of RoCE, {tcp} of TCP", guest.address);
            assert!(
                roce > size && tcp < 50_000,
                "{roce} bytes of RoCE and {tcp} of TCP for a file of {size}"
            );
        }
        println!("{size} bytes stored");
        third.run(format!("{verbline} dfs -get /file copy; cmp copy '{file}'")).await;

        cluster.restart().await;
        // With its own datanode gone, the second guest must read across the network.
        cluster.datanodes[1].stop().await;
        let before = bytes_in(second, "roce").await;
        second.run(format!("{verbline} dfs -cat /file | cmp - '{file}'")).await;
        assert!(
            bytes_in(second, "roce").await > before + size
                && bytes_in(second, "tcp_bytes").await < 100_000
        );
    }

    async fn a_write_by_hadoops_protocol_crosses_its_two_later_hops_as_roce(lab: Lab) {
        let [first, second, third] = &lab.guests;
        for guest in [second, third] {
            Lab::tamper(guest, COUNT_PACKETS).await;
        }
        let options = "-D ipc.transport=rdma -D dfs.blocksize=8m -D dfs.heartbeat.interval=1s";
        let cluster = Cluster::start(first, &lab.guests, options).await;
        let verbline = cluster.verbline();
        let script = format!(
            "set -e; head -c 12M bin/verbline >file; export RCLONE_HDFS_NAMENODE={}
            RCLONE_HDFS_USERNAME=$({verbline} token $(id -un)) rclone copy file :hdfs:/",
            cluster.namenode.address().await
        );
        first.run(script).await;
        for guest in [second, third] {
            let roce = bytes_in(guest, "roce").await;
            let tcp = bytes_in(guest, "tcp_bytes").await;
            assert!(roce > 12 << 20 && tcp < 50_000, "{roce} bytes of RoCE, and {tcp} of TCP");
        }
        for datanode in &cluster.datanodes[..2] {
            datanode.stop().await;
        }
        first.run(format!("{verbline} dfs -cat /file | cmp - file")).await;
    }

    async fn a_file_crosses_as_roce_although_a_datanode_is_killed_in_mid_write(lab: Lab) {
        let [first, second, third] = &lab.guests;
        Lab::tamper(third, COUNT_PACKETS).await;
        let options = "-D ipc.transport=rdma -D dfs.blocksize=32m -D dfs.heartbeat.interval=1s";
        let cluster = Cluster::start(first, &lab.guests, options).await;
        let verbline = cluster.verbline();
        first.run("head -c 20M bin/verbline >file").await;
        // The writer's input waits for the kill, so the block is unfinished then.
        let input = "head -c 12M file; until [ -e killed ]; do sleep 0.1; done; tail -c +$(((12 << 20) + 1)) file";
        let put = first.spawn(format!("{{ {input}; }} | {verbline} dfs -put - /file")).await;
        let unfinished = "find data1 -name '*.writing' -size +2M | wc -l";
        until_equal(async || second.run(unfinished).await, "1\n".to_owned()).await;
        cluster.datanodes[1].kill().await;
        first.run("touch killed").await;
        assert_mentions(put.expect_status(0).await.stderr, &["writing without"]);

        cluster.datanodes[0].stop().await;
        first.run(format!("{verbline} dfs -cat /file | cmp - file")).await;
        let roce = bytes_in(third, "roce").await;
        let tcp = bytes_in(third, "tcp_bytes").await;
        assert!(roce > 20 << 20 && tcp < 100_000, "{roce} bytes of RoCE and {tcp} of TCP");
    }

    async fn python_and_two_forked_workers_read_a_file_as_roce(lab: Lab) {
        let [first, second, _] = &lab.guests;
        Lab::tamper(second, COUNT_PACKETS).await;
        let options = "-D ipc.transport=rdma -D ipc.auth=none -D dfs.replication=1";
        let cluster = Cluster::start(first, std::slice::from_ref(first), options).await;
        for guest in [first, second] {
            guest.run("head -c 8M bin/verbline >file").await;
        }
        first.run(format!("{} dfs -put file /file", cluster.verbline())).await;
        let script = format!(
            "echo 'ipc.auth = \"none\"' >verbline.toml
            VERBLINE_CONF_DIR=$PWD '{}' '{}/clients/forks.py' verbline://{}/file file",
            std::env::var("CLIENTS_PYTHON").unwrap(),
            env!("CARGO_MANIFEST_DIR"),
            cluster.namenode.address().await
        );
        second.run(script).await;
        let roce = bytes_in(second, "roce").await;
        let tcp = bytes_in(second, "tcp_bytes").await;
        assert!(roce > 24 << 20 && tcp < 100_000, "{roce} bytes of RoCE, and {tcp} of TCP");
    }

    async fn three_namenodes_replicate_over_roce_and_a_put_survives_the_leaders_link(lab: Lab) {
        let [first, second, third] = &lab.guests;
        Lab::tamper(second, COUNT_PACKETS).await;
        let options = "-D ipc.transport=rdma -D ipc.ha.election-timeout=3s -D dfs.replication=1 \
                       -D dfs.heartbeat.interval=1s";
        let mut group = Group::start(lab.guests.clone(), options).await;
        group.add_datanode(first).await;
        let verbline = group.verbline();
        let client = group.client().await;
        client.fail_over_to("nn2").await.unwrap();

        // The second guest has only a standby, so these names reach it by replication alone.
        let before = [bytes_in(second, "roce").await, bytes_in(second, "tcp_bytes").await];
        let long_path = format!("/{:x<250}", "").repeat(20);
        for number in 0..40 {
            client.create_dir_all(&format!("/{number}{long_path}")).await.unwrap();
        }
        let lag = async || client.cluster_report().await.unwrap().namenodes[1].lag;
        until_equal(lag, Some(0)).await;
        let roce = bytes_in(second, "roce").await - before[0];
        let tcp = bytes_in(second, "tcp_bytes").await - before[1];
        assert!(roce > 40 * 5000 && tcp < 20_000, "{roce} bytes of RoCE and {tcp} of TCP");

        first.run("head -c 8M bin/verbline >file").await;
        let input = "head -c 3M file; until [ -e cut ]; do sleep 0.1; done; tail -c +$(((3 << 20) + 1)) file";
        let put = first.spawn(format!("{{ {input}; }} | {verbline} dfs -put - /file")).await;
        let has_begun = async || !first.run("find data0 -name 'blk_*'").await.is_empty();
        until_equal(has_begun, true).await;
        Lab::tamper(third, "ip link set eth0 down").await;
        first.run("touch cut").await;
        put.expect_status(0).await;
        first.run(format!("{verbline} dfs -cat /file | cmp - file")).await;

        Lab::tamper(third, "ip link set eth0 up").await;
        assert_ne!(group.wait_until_whole().await, 2);
    }

    async fn nothing_acknowledged_is_lost_in_a_round_of_chaos(lab: Lab) {
        let chaos = Chaos { seed: 2, faults: 8, beat: Duration::from_millis(400) };
        let mut cluster = Cluster::start(
            &lab.guests[0],
            &lab.guests,
            &format!("-D ipc.transport=rdma {}", chaos.options()),
        )
        .await;
        let tally = chaos.run(&mut cluster).await;
        println!("{tally:?}");
        assert!(tally.flushes > 0 && tally.reads > 0 && tally.failed_writes < tally.creates);
    }

    async fn a_user_with_only_a_token_puts_and_gets_a_file_over_rdma(lab: Lab) {
        let options = "-D ipc.transport=rdma -D dfs.heartbeat.interval=1s -D dfs.replication=2";
        let cluster = Cluster::start(&lab.guests[0], &lab.guests[1..], options).await;
        let verbline = cluster.verbline();
        let guest = &lab.guests[0];
        let token = guest.run(format!("{verbline} dfs -chown bob /; {verbline} token bob")).await;
        let bob = format!("HOME=$HOME/bob HADOOP_TOKEN={} {verbline}", token.trim());
        guest.run(format!("head -c 3M bin/verbline >file; {bob} dfs -put file /")).await;
        guest.run(format!("{bob} dfs -get /file back; cmp file back")).await;
        let client = cluster.client().await;
        assert_eq!(client.status("/file").await.unwrap().owner, "bob");
        let bulk_bytes = async || {
            let datanodes = datanodes(&client).await;
            let received = datanodes.iter().map(|node| node.traffic.bulk_bytes_received).sum();
            let sent = datanodes.iter().map(|node| node.traffic.bulk_bytes_sent).sum();
            [received, sent]
        };
        until_equal(bulk_bytes, [6_u64 << 20; 2]).await;
        guest.run(format!("{verbline} dfsadmin -revokeUser bob")).await;
        assert_mentions(guest.refused(format!("{bob} dfs -cat /file")).await, &["been revoked"]);
    }

    async fn a_repair_copy_crosses_on_the_bulk_path(lab: Lab) {
        let cluster = Cluster::start(
            &lab.guests[0],
            &lab.guests[1..],
            "-D ipc.transport=rdma -D dfs.heartbeat.interval=1s",
        )
        .await;
        let (verbline, client) = (cluster.verbline(), cluster.client().await);
        lab.guests[0]
            .run(format!(
                "head -c 3M bin/verbline >file; {verbline} dfs -D dfs.replication=1 -put file /"
            ))
            .await;
        client.set_replication("/file", 2).await.unwrap();
        let received = async || {
            datanodes(&client)
                .await
                .iter()
                .map(|node| (node.replicas, node.traffic.bulk_bytes_received))
                .collect::<Vec<_>>()
        };
        until_equal(received, vec![(2, 3 << 20); 2]).await;
        cluster.datanodes[0].stop().await;
        lab.guests[0].run(format!("{verbline} dfs -cat /file | cmp - file")).await;
    }

    async fn the_demo_runs_over_rdma_as_an_ordinary_user_under_eight_mebibytes(lab: Lab) {
        let demo = format!(
            "head -c 5M bin/verbline >sample; {} verbline demo -D ipc.transport=rdma sample",
            Lab::as_user_with_limit(8 << 20)
        );
        assert_mentions(lab.guests[1].run(demo).await, &["Transport: rdma, rxe0:1", "identical"]);
    }

    async fn a_datanode_that_falls_back_is_a_warning_and_shows_in_the_report(lab: Lab) {
        let [first, second, _] = &lab.guests;
        Lab::tamper(second, "rdma link delete rxe0").await;
        let cluster = Cluster::start(first, &lab.guests[1..], "-D dfs.heartbeat.interval=1s").await;
        let report = first.run(format!("{} dfsadmin -report", cluster.verbline())).await;
        assert_mentions(
            report,
            &[
                "2 of 2 live, 1 of those on RDMA",
                "fell back to TCP with 192.0.2.2:",
                "rxe1:1 cannot be used: it is DOWN",
            ],
        );
        cluster.namenode.logged("WARN using TCP instead of RDMA with 192.0.2.2").await;
        cluster.datanodes[0].logged("WARN using TCP until RDMA works on this host").await;
    }
);
