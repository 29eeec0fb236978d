//! Hosts on which something is missing: software, device files, or locked memory.

use verbline_integration::probe::ProbeClient;
use verbline_integration::{Lab, MIB, assert_mentions, eventually};
use verbline_rpc::{ErrorKind, Transport};

use crate::{SERVER, assert_diagnosis, echo};

lab_tests!(
    async fn each_missing_part_of_the_rdma_stack_has_its_own_message(lab: Lab) {
        let user = Lab::as_user_with_limit(8 * MIB);
        let no_verbs = "mount -t tmpfs none /sys/class; mkdir -p /sys/class/infiniband/rxe0";
        let unreadable =
            "cp -a /dev/infiniband dev; chmod 600 dev/*; mount --bind dev /dev/infiniband";
        for (hide, step, kind, facts) in [
            (
                "mount --bind /dev/null /usr/lib/*/libibverbs.so.1",
                "library",
                "LibraryMissing",
                ["libibverbs cannot be loaded", "install libibverbs1"],
            ),
            (
                "mount -t tmpfs none /etc/libibverbs.d",
                "provider",
                "ProviderMissing",
                ["no provider library", "install ibverbs-providers"],
            ),
            (
                no_verbs,
                "kernel support",
                "KernelUnsupported",
                ["no support for verbs", "modprobe ib_uverbs"],
            ),
            (
                "mount -t tmpfs none /dev/infiniband",
                "device files",
                "DeviceFilesUnusable",
                ["uverbs0 is missing or hidden", "--device"],
            ),
            (
                unreadable,
                "device files",
                "DeviceFilesUnusable",
                ["uverbs0 cannot be opened: Permission denied", "for this user"],
            ),
        ] {
            let script = format!(
                "{hide}; ! {user} lab-server ipc.transport=rdma; {user} verbline doctor -D \
                 ipc.transport=rdma"
            );
            let output = lab.guests[1]
                .spawn(format!("unshare --mount bash -ec '{script}'"))
                .await
                .expect_status(1)
                .await;
            assert_mentions(&output.stderr, &[&format!("Error: {kind}: "), facts[0], facts[1]]);
            assert_mentions(
                &output.stdout,
                &[&format!("FAILED  {step}"), facts[0], facts[1], "skipped loopback queue pair"],
            );
        }
    }

    async fn a_limit_of_64_kibibytes_is_explained_with_figures(lab: Lab) {
        let user = Lab::as_user_with_limit(64 << 10);
        let server = lab.guests[1].serve(format!("{user} lab-server")).await;
        let facts =
            ["needs 124 KiB of locked memory, but 64 KiB are allowed", "ulimit -l", "LimitMEMLOCK"];
        assert_diagnosis(
            &Lab::endpoint().build().unwrap().connect(SERVER).await.unwrap_err(),
            ErrorKind::LockedMemory,
            &facts,
        );
        assert_mentions(server.logged("could not connect").await, &facts);
        let doctor = lab.guests[1]
            .spawn(format!("{user} verbline doctor -D ipc.transport=rdma"))
            .await
            .expect_status(1)
            .await;
        assert_mentions(doctor.stdout, &["FAILED  locked memory", facts[0]]);
    }

    async fn under_eight_mebibytes_a_server_holds_its_connections_and_refuses_the_next_with_figures(
        lab: Lab,
    ) {
        let user = Lab::as_user_with_limit(8 * MIB);
        let server = lab.guests[1].serve(format!("{user} lab-server")).await;
        let endpoint = Lab::endpoint().build().unwrap();
        let mut held = Vec::new();
        for _ in 0..32 {
            held.push(endpoint.connect(SERVER).await.unwrap());
        }
        // Beside 32 connections there is room for the whole pool.
        echo(&held[0], 4 * MIB).await.unwrap();
        assert_eq!(endpoint.stats().traffic.bulk_declines, 0);

        let refusal = loop {
            match endpoint.connect(SERVER).await {
                Ok(connection) => held.push(connection),
                Err(refusal) => break refusal,
            }
        };
        let facts = [
            "at the server's port rxe0:1",
            "needs 124 KiB of locked memory, but 8 MiB are allowed and 8184 KiB are in use",
            "ulimit -l",
        ];
        assert_diagnosis(&refusal, ErrorKind::LockedMemory, &facts);
        assert_mentions(
            lab.guests[1].run(format!("{user} verbline doctor")).await,
            &[&format!("8 MiB holds up to {} connections", held.len()), "would hold"],
        );

        let fallen_back = Lab::endpoint()
            .transport(Transport::Auto)
            .build()
            .unwrap()
            .connect(SERVER)
            .await
            .unwrap();
        assert_diagnosis(
            fallen_back.info().await.unwrap().path.fallback().unwrap(),
            ErrorKind::LockedMemory,
            &facts,
        );
        assert_mentions(server.logged("using TCP instead of RDMA").await, &["WARN"]);
        for connection in held.iter().chain([&fallen_back]) {
            echo(connection, 40_000).await.unwrap();
        }
        assert_eq!(
            ProbeClient::new(fallen_back).holdings().await.unwrap().queue_pairs,
            2 * held.len()
        );
        held.pop();
        eventually(async || endpoint.connect(SERVER).await).await;
    }
);
