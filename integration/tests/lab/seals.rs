//! What someone on the network sees of sealed calls, and what happens when they change one.

use verbline_integration::probe::ProbeClient;
use verbline_integration::{Host, Lab, PATIENCE, eventually};
use verbline_rpc::{Bulk, ErrorKind, Sealing, Transport};

use crate::{SERVER, assert_diagnosis, start_server};

/// A short text, a long one, a small `Bulk` and a large one. Each stands in a packet many times.
const TEXTS: [(&str, usize); 4] =
    [("short-text", 5), ("long--text", 10_000), ("small-bulk", 5), ("large-bulk", 10_000)];
const LAST_PACKET: &str = "the-last-packet";

/// Which of [`TEXTS`] a capture of every interface holds.
async fn captured(guest: &Host, transport: Transport, sealing: Sealing) -> [bool; 4] {
    let capture =
        guest.spawn("exec tcpdump -i any -Z root -U -B 16384 -w capture 'port 9000 or udp'").await;
    capture.logged("listening on").await;
    let endpoint = Lab::endpoint().transport(transport).sealing(sealing).build().unwrap();
    let probe = ProbeClient::new(endpoint.connect(SERVER).await.unwrap().with_timeout(PATIENCE));
    let [short, long, small, large] = TEXTS.map(|(text, count)| text.repeat(count));
    for (text, value) in [(short, small), (long, large)] {
        let sent = (text, Bulk::from(value));
        assert!(probe.repeat(sent.0.clone(), sent.1.clone()).await.unwrap() == sent);
    }
    guest.run(format!("echo {LAST_PACKET} >/dev/udp/192.0.2.2/9")).await;
    let holds =
        async |text| guest.try_run(format!("grep -qa {text} capture")).await.status == Some(0);
    eventually(async || holds(LAST_PACKET).await.then_some(()).ok_or("it lags")).await;
    capture.kill().await;
    let mut found = [false; 4];
    for (found, (text, _)) in found.iter_mut().zip(TEXTS) {
        *found = holds(text).await;
    }
    found
}

lab_tests!(
    async fn a_capture_of_tcp_or_roce_holds_no_arguments_text(lab: Lab) {
        let _server = start_server(&lab.guests[1], "ipc.seal=none").await;
        for transport in [Transport::Tcp, Transport::Rdma] {
            for (sealing, visible) in [
                (Sealing::None, [true; 4]),
                (Sealing::Messages, [false, false, false, true]),
                (Sealing::All, [false; 4]),
            ] {
                let found = captured(&lab.guests[0], transport, sealing).await;
                assert_eq!(found, visible, "{transport}, {sealing}");
            }
        }
    }

    async fn a_roce_packet_that_is_changed_on_its_way_ends_the_connection_with_its_cause(lab: Lab) {
        let server = start_server(&lab.guests[1], "").await;
        let endpoint = Lab::endpoint().gid_index(1).sealing(Sealing::All).build().unwrap();
        // A small value is in a sealed send, and a large one on the bulk queue pair.
        for (size, packets) in [(600, "udp length 600-800"), (100_000, "udp length > 1000")] {
            Lab::tamper(&lab.guests[1], "nft flush ruleset").await;
            let connection = endpoint.connect(SERVER).await.unwrap().with_timeout(PATIENCE);
            Lab::tamper(&lab.guests[1], &change_but_keep_crc(packets)).await;
            let error = connection.ping(vec![0; size].into()).await.unwrap_err();
            assert_diagnosis(&error, ErrorKind::SealBroken, &["was changed"]);
        }
        server.logged("a sealed message was changed").await;
    }
);

/// Adds CRC-32's own polynomial to five bytes of the payload, which RoCE's checksum cannot see.
fn change_but_keep_crc(packets: &str) -> String {
    let change = "@th,512,64 set @th,512,64 ^ 0x410671db01000000";
    format!(
        "nft -f - <<<'table ip fault {{ chain input {{ type filter hook prerouting priority 0; \
         udp dport 4791 {packets} {change}; }}; }}'"
    )
}
