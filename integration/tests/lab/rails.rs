//! Hosts with more than one card.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::MaybeUninit;
use std::time::Instant;

use rustix::fs::inotify;
use verbline_integration::probe::{ProbeClient, checksum};
use verbline_integration::{
    Cluster, Host, Lab, MIB, PATIENCE, assert_mentions, eventually, random_bytes, until_equal,
};
use verbline_rpc::{Connection, ErrorKind, RdmaPath, Region, Sealing, Streaming};

use crate::churn::holdings;
use crate::{SERVER, assert_diagnosis, drop_on_input, echo, start_server, working_path};

const SECOND_RAIL: &str = "rdma link add rxe2 type rxe netdev eth1";
/// Keeps the two rails apart, as separate switches do.
const STRICT_ARP: &str =
    "sysctl -qw net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2";

async fn add_second_rail(guests: &[Host]) {
    for guest in guests {
        Lab::tamper(guest, &format!("{STRICT_ARP}; {SECOND_RAIL}")).await;
    }
}

async fn set_rate(guests: &[Host], interface: &str, gigabits: u32) {
    for guest in guests {
        Lab::tamper(guest, &format!("ethtool -s {interface} speed {gigabits}000 duplex full"))
            .await;
    }
}

async fn set_link(guest: &Host, interface: &str, is_up: bool) {
    let (word, state) = if is_up { ("up", "ACTIVE") } else { ("down", "DOWN") };
    let wait = format!(
        "until [[ $(rdma link) =~ {state}\\ physical_state\\ [A-Z_]*\\ netdev\\ {interface} ]]; do sleep 0.05; done"
    );
    Lab::tamper(guest, &format!("ip link set {interface} {word}; {wait}")).await;
}

async fn path_of(connection: &Connection) -> RdmaPath {
    eventually(async || connection.info().await).await.path.rdma().unwrap().clone()
}

async fn ports_of(connection: &Connection) -> Vec<String> {
    let mut ports: Vec<_> =
        path_of(connection).await.rails.into_iter().map(|rail| rail.local_port).collect();
    ports.sort();
    ports
}

/// The percentage of the bytes sent and received that `port` has carried.
fn share_of(connection: &Connection, port: &str) -> [u64; 2] {
    let stats = connection.stats().unwrap();
    let place =
        stats.info.path.rdma().unwrap().rails.iter().position(|rail| rail.local_port == port);
    let rail = stats.rails[place.unwrap()];
    [
        100 * rail.bulk_bytes_sent / stats.traffic.bulk_bytes_sent,
        100 * rail.bulk_bytes_received / stats.traffic.bulk_bytes_received,
    ]
}

lab_tests!(
    async fn sixty_four_mebibytes_go_from_buffer_to_buffer_over_two_rails_with_no_copy(lab: Lab) {
        const SIZE: usize = 64 * MIB;
        add_second_rail(&lab.guests[..2]).await;
        let _server = start_server(&lab.guests[1], "").await;
        let endpoint = Lab::endpoint().rails(2).build().unwrap();
        let connection = endpoint.connect(SERVER).await.unwrap().with_timeout(2 * PATIENCE);
        let probe = ProbeClient::new(connection.clone());
        let source = Region::new(random_bytes(SIZE + 5)).slice(5..);
        let destination = Region::new(vec![0; SIZE + 3]).slice(3..);
        for region in [&source, &destination] {
            endpoint.register(region).await.unwrap();
        }

        let sent = source.read().await.unwrap();
        let items = Streaming::new(futures_util::stream::iter([sent.clone()]));
        assert_eq!(probe.store(SIZE, items).await.unwrap(), checksum(&sent));
        probe.with_destination(&destination).fetch().await.unwrap();
        assert!(destination.read().await.unwrap() == sent);

        let traffic = endpoint.stats().traffic;
        assert_eq!([traffic.bulk_bytes_sent, traffic.bulk_bytes_received], [SIZE as u64; 2]);
        assert_eq!((traffic.bulk_bytes_copied, traffic.bulk_declines), (0, 0));
        assert_eq!(probe.copied_bytes().await.unwrap(), 0);
        let shares = share_of(&connection, "rxe0:1");
        println!("the first rail sent and received {shares:?}%");
        assert!(shares.iter().all(|share| (35..=65).contains(share)), "{shares:?}");

        // The application's memory does not keep a device from being removed.
        Lab::tamper(&lab.guests[0], "rdma link delete rxe2").await;
    }

    async fn a_slower_rail_carries_less_and_pool_buffers_are_not_copied_on_either(lab: Lab) {
        add_second_rail(&lab.guests[..2]).await;
        set_rate(&lab.guests[..2], "eth0", 25).await;
        set_rate(&lab.guests[..2], "eth1", 100).await;
        let _server = start_server(&lab.guests[1], "ipc.rdma.rails=2").await;
        let endpoint = Lab::endpoint().build().unwrap();
        let connection = endpoint.connect(SERVER).await.unwrap().with_timeout(PATIENCE);
        assert_mentions(
            path_of(&connection).await,
            &["rxe2:1 (198.51.100.1)", "100 Gbit/s, and rxe0:1 to rxe0:1, 25 Gbit/s"],
        );
        let mut buffer = endpoint.buffer(MIB);
        buffer.extend_from_slice(&random_bytes(MIB));
        let value = buffer.freeze();
        let echoes = (0..12)
            .map(|_| async { assert!(connection.ping(value.clone()).await.unwrap() == value) });
        futures_util::future::join_all(echoes).await;
        let [sent, received] = share_of(&connection, "rxe0:1");
        println!("the slower rail sent {sent}% and received {received}%");
        assert!((1..50).contains(&sent) && received < 50, "{sent}, {received}");
        assert_eq!(endpoint.stats().traffic.bulk_bytes_copied, 0);
        assert_eq!(ProbeClient::new(connection).copied_bytes().await.unwrap(), 0);
    }

    async fn sealed_values_are_striped_under_eight_mebibytes(lab: Lab) {
        add_second_rail(&lab.guests[..2]).await;
        let user = Lab::as_user_with_limit(8 * MIB);
        let _server = lab.guests[1].serve(format!("{user} lab-server")).await;
        let endpoint = Lab::endpoint().rails(2).sealing(Sealing::All).build().unwrap();
        let connection = endpoint.connect(SERVER).await.unwrap();
        echo(&connection, 6 * MIB + 1).await.unwrap();
        assert!(share_of(&connection, "rxe2:1")[0] > 0);
        let refusal = ProbeClient::new(connection)
            .store(7 * MIB, Streaming::new(futures_util::stream::empty()))
            .await;
        assert_mentions(
            refusal.unwrap_err(),
            &["regions may have 6 MiB", "`ulimit -l` (8 MiB)", "LimitMEMLOCK"],
        );
    }

    async fn a_cut_rail_is_named_and_left_out_and_is_used_again_once_it_returns(lab: Lab) {
        add_second_rail(&lab.guests[..2]).await;
        let server = start_server(&lab.guests[1], "ipc.rdma.device=rxe0,rxe2").await;
        let endpoint = Lab::endpoint().rails(2).build().unwrap();
        let connection = endpoint.connect(SERVER).await.unwrap();
        // In the network, where both ports stay ACTIVE.
        Lab::tamper(&lab.guests[1], &drop_on_input("iifname eth1 udp dport 4791")).await;
        echo(&connection, 100).await.unwrap();
        let error = echo(&connection, 4 * MIB).await.unwrap_err();
        assert_diagnosis(&error, ErrorKind::PathFailed, &["on rail 2 of 2: rxe2:1 to rxe2:1"]);

        echo(&connection, 2 * MIB).await.unwrap();
        assert_eq!(ports_of(&connection).await, ["rxe0:1"]);
        let facts = ["only 1 of 2 rails can be had", "rxe2:1"];
        assert_mentions(path_of(&connection).await.shortfall.unwrap(), &facts);
        assert_mentions(server.logged(facts[0]).await, &["using RDMA from rxe0:1"]);

        Lab::tamper(&lab.guests[1], "nft flush ruleset").await;
        until_equal(async || ports_of(&connection).await.len(), 2).await;
        echo(&connection, 4 * MIB).await.unwrap();
        server.logged("the full RDMA path with 203.0.113.1 is back").await;
        let stats = endpoint.stats();
        assert_eq!((stats.paths_degraded, stats.paths_restored), (1, 1));
        until_equal(async || endpoint.stats().queue_pairs, 4).await;
    }

    async fn a_put_ends_whole_when_either_rail_is_cut(lab: Lab) {
        add_second_rail(&lab.guests).await;
        // TCP must outlast either cut.
        let guests = lab.guests.clone().map(|mut guest| {
            guest.address = [203, 0, 113, guest.address.octets()[3]].into();
            guest
        });
        let options = "-D ipc.transport=rdma -D ipc.rdma.rails=2 -D dfs.blocksize=8m -D dfs.heartbeat.interval=1s";
        let cluster = Cluster::start(&guests[1], &guests[1..], options).await;
        let verbline = cluster.verbline();
        guests[0].run("head -c 12M bin/verbline >file").await;
        const LOST_RAIL: &str = "of 2: rxe";
        let rails_lost_by_datanodes = async || {
            let mut count = 0;
            for datanode in &cluster.datanodes {
                count += datanode.output().await.stderr.matches(LOST_RAIL).count();
            }
            count
        };
        // With one replica, the write must go on at the datanode that it has lost.
        for (interface, cut_at, replicas) in [("eth0", &guests[0], 1), ("eth1", &guests[2], 2)] {
            let counter = format!("/sys/class/net/{interface}/statistics");
            let count = format!("$(( $(<{counter}/tx_bytes) + $(<{counter}/rx_bytes) ))");
            let cut = format!(
                ": >/run/tmp/dirty; start={count}; echo counting >&2
                until (( {count} > start + 2000000 )); do sleep 0.05; done; ip link set {interface} down"
            );
            let earlier = rails_lost_by_datanodes().await;
            let cutter = cut_at.spawn(cut).await;
            cutter.logged("counting").await;
            let put = guests[0]
                .spawn(format!(
                    "{verbline} dfs -D dfs.replication={replicas} -put file /{interface}"
                ))
                .await;
            let log = put.expect_status(0).await.stderr;
            cutter.expect_status(0).await;
            println!("with {interface} cut: {log}");
            // The rail may have been on the hop between the datanodes.
            assert!(log.contains(LOST_RAIL) || rails_lost_by_datanodes().await > earlier);
            guests[0].run(format!("{verbline} dfs -cat /{interface} | cmp - file")).await;
            set_link(cut_at, interface, true).await;
        }
    }

    async fn a_hundred_cuts_leak_nothing(lab: Lab) {
        add_second_rail(&lab.guests[..2]).await;
        // A dead path is then given up after a quarter of a second.
        let server = start_server(&lab.guests[1], "ipc.rdma.timeout=13 ipc.rdma.memory=5m").await;
        let endpoint = Lab::endpoint().rails(2).ack_timeout(13).memory(5 * MIB).build().unwrap();
        let region = Region::new(random_bytes(80_000));
        let control = Lab::endpoint().transport(verbline_rpc::Transport::Tcp).build().unwrap();
        let probe = ProbeClient::new(control.connect(SERVER).await.unwrap());
        let own_descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let mut before = None;
        for cut in 0..110 {
            let connection = eventually(async || {
                let connection =
                    endpoint.connect(SERVER).await.map_err(|error| error.to_string())?;
                let path = path_of(&connection).await;
                if path.rails.len() == 2 { Ok(connection) } else { Err(path.to_string()) }
            })
            .await;
            let call = async |half: usize| {
                let slice = region.slice(half * 40_000..(half + 1) * 40_000);
                connection
                    .with_destination(&slice)
                    .ping(random_bytes(40_000).into())
                    .await
                    .map(drop)
            };
            if cut < 10 {
                tokio::try_join!(call(0), call(1)).ok();
            }
            let device = ["eth0", "eth1"][cut % 2];
            // Unlike a link that goes down, this is undone at once.
            Lab::tamper(&lab.guests[1], &format!("tc qdisc add dev {device} root netem loss 100%"))
                .await;
            let error = loop {
                if let Err(error) = tokio::try_join!(call(0), call(1)) {
                    break error;
                }
            };
            assert_eq!(error.kind(), ErrorKind::PathFailed, "{error}");
            drop(connection);
            Lab::tamper(&lab.guests[1], &format!("tc qdisc delete dev {device} root")).await;
            if cut == 9 || cut == 109 {
                let idle = async || {
                    (endpoint.stats().queue_pairs, probe.holdings().await.unwrap().queue_pairs)
                };
                until_equal(idle, (0, 0)).await;
                let all = async || {
                    (holdings(&server, &probe).await, endpoint.stats().regions, own_descriptors())
                };
                match before.take() {
                    None => before = Some(all().await),
                    Some(before) => until_equal(all, before).await,
                }
            }
        }
        region.write().await.unwrap();
    }

    async fn the_faster_rail_is_chosen_and_a_slower_one_is_not_taken_in_silence(lab: Lab) {
        add_second_rail(&lab.guests[..2]).await;
        set_rate(&lab.guests[..2], "eth0", 25).await;
        set_rate(&lab.guests[..2], "eth1", 200).await;
        let server = start_server(&lab.guests[1], "").await;
        let endpoint = Lab::endpoint().build().unwrap();
        let by_slow_address = endpoint.connect("192.0.2.2:9000").await.unwrap();
        assert_eq!(ports_of(&by_slow_address).await, ["rxe2:1"]);
        let named = Lab::endpoint().device("eth0,eth1".parse().unwrap()).build().unwrap();
        assert_eq!(working_path(&named).await.local_port, "rxe0:1");
        server.logged("ipc.rdma.device puts it before a path of 200 Gbit/s").await;

        set_link(&lab.guests[1], "eth1", false).await;
        let facts = [
            "rxe0:1 (192.0.2.1)",
            "25 Gbit/s; the client's port of 200 Gbit/s has no match",
            "server's port rxe2:1 is not ACTIVE",
        ];
        let ping = lab.guests[0]
            .spawn(format!("verbline ping {SERVER} -c 1"))
            .await
            .expect_status(0)
            .await;
        assert_mentions(ping.stdout, &facts);
        assert_mentions(ping.stderr, &["WARN", facts[2]]);
    }

    async fn a_pair_that_no_hint_points_to_is_found_in_time_and_remembered(lab: Lab) {
        // Six more cards at each end, on a network that seems to join them and carries nothing.
        let decoys = "for card in {10..15}; do
            ip link add decoy$card type dummy; ip addr add 10.$card.0.$LAB_HOST/24 dev decoy$card
            ip link set decoy$card addrgenmode none up; rdma link add card$card type rxe netdev decoy$card
        done; ip -4 addr flush dev eth0
        ip addr add 10.1.$LAB_HOST.1/24 dev eth0; ip route add 10.1.0.0/16 dev eth0 table 7
        ip rule add from 10.1.$LAB_HOST.1 table 7";
        for guest in &lab.guests[..2] {
            Lab::tamper(guest, decoys).await;
        }
        let _server = start_server(&lab.guests[1], "").await;
        let endpoint = Lab::endpoint().build().unwrap();
        for _ in 0..2 {
            let start = Instant::now();
            let connection = endpoint.connect(SERVER).await.unwrap();
            println!("connected in {:?}", start.elapsed());
            assert_eq!(ports_of(&connection).await, ["rxe0:1"]);
        }
        until_equal(async || endpoint.stats().queue_pairs, 0).await;
    }

    async fn a_device_is_not_opened_if_it_is_down_or_left_out_or_has_not_changed(lab: Lab) {
        add_second_rail(&lab.guests[..1]).await;
        let _server = start_server(&lab.guests[1], "").await;
        let watch = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
        inotify::add_watch(&watch, "/dev/infiniband", inotify::WatchFlags::OPEN).unwrap();
        let opened = || {
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut events = inotify::Reader::new(&watch, &mut buffer);
            let mut devices = BTreeSet::new();
            while let Ok(event) = events.next() {
                let file = event.file_name().unwrap().to_str().unwrap();
                let name = format!("/sys/class/infiniband_verbs/{file}/ibdev");
                devices.insert(std::fs::read_to_string(name).unwrap().trim().to_owned());
            }
            Vec::from_iter(devices)
        };
        working_path(&Lab::endpoint().device("rxe0".parse().unwrap()).build().unwrap()).await;
        assert_eq!(opened(), ["rxe0"]);
        let endpoint = Lab::endpoint().build().unwrap();
        working_path(&endpoint).await;
        assert_eq!(opened(), ["rxe0", "rxe2"]);
        // Once a rename is seen, the devices have been looked at again.
        Lab::tamper(&lab.guests[0], "rdma dev set rxe0 name renamed").await;
        until_equal(async || working_path(&endpoint).await.local_port, "renamed:1".into()).await;
        assert_eq!(opened(), [""; 0]);
    }

    async fn connections_spread_over_equal_cards(lab: Lab) {
        add_second_rail(&lab.guests[..2]).await;
        let _server = start_server(&lab.guests[1], "").await;
        let endpoint = Lab::endpoint().build().unwrap();
        let mut by_port = BTreeMap::<_, Vec<_>>::new();
        for _ in 0..6 {
            let connection = endpoint.connect("192.0.2.2:9000").await.unwrap();
            by_port.entry(ports_of(&connection).await).or_default().push(connection);
        }
        assert_eq!(by_port.values().map(Vec::len).collect::<Vec<_>>(), [3, 3]);
    }

    async fn a_device_that_is_renamed_goes_on_under_its_new_name(lab: Lab) {
        let _server = start_server(&lab.guests[1], "").await;
        let endpoint = Lab::endpoint().build().unwrap();
        let earlier = endpoint.connect(SERVER).await.unwrap();
        Lab::tamper(&lab.guests[1], "rdma dev set rxe0 name rocep1s0").await;
        until_equal(async || working_path(&endpoint).await.peer_port, "rocep1s0:1".into()).await;
        echo(&earlier, 100_000).await.unwrap();
    }

    async fn a_second_port_on_one_subnet_is_blamed_on_arp_and_the_advice_works(lab: Lab) {
        // The second card is on the first one's wire.
        let second_card = "ip link add twin link eth0 type macvlan mode bridge
            ip addr add 192.0.2.12/24 dev twin; ip link set twin addrgenmode none up
            rdma link add rxe2 type rxe netdev twin
            sysctl -qw net.ipv4.conf.all.rp_filter=1";
        Lab::tamper(&lab.guests[1], second_card).await;
        let _server = start_server(&lab.guests[1], "ipc.rdma.device=rxe2").await;
        let error =
            Lab::endpoint().gid_index(1).build().unwrap().connect(SERVER).await.unwrap_err();
        assert_mentions(
            error,
            &["the server has another interface in the subnet of 192.0.2.12", "arp_ignore=1"],
        );
        let advice = "sysctl -qw net.ipv4.conf.all.{arp_ignore=1,arp_announce=2,rp_filter=2}
            ip rule add from 192.0.2.12 table 7; ip route add 192.0.2.0/24 dev twin table 7";
        Lab::tamper(&lab.guests[1], advice).await;
        Lab::tamper(&lab.guests[0], "ip neighbour flush dev eth0").await;
        assert_eq!(
            working_path(&Lab::endpoint().gid_index(1).build().unwrap()).await.peer_port,
            "rxe2:1"
        );
    }

    async fn the_doctor_measures_each_pair_that_works(lab: Lab) {
        add_second_rail(&lab.guests[1..]).await;
        let _server = lab.guests[1].serve("verbline bench serve 0.0.0.0:9000").await;
        let report = lab.guests[2].run(format!("verbline doctor --measure {SERVER}")).await;
        println!("{report}");
        let rows = |start: &str| -> Vec<String> {
            let lines =
                report.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
            lines.filter(|line| line.starts_with(start)).collect()
        };
        for port in ["rxe0:1", "rxe2:1"] {
            let [reached, measured] = &rows(&format!("{port} {port} "))[..] else {
                panic!("{port}")
            };
            assert!(reached.ends_with("Gbit/s yes") && measured.matches("%)").count() == 2);
        }
        assert_mentions(rows("rxe0:1 rxe2:1 ").concat(), &["Gbit/s no: "]);
        let ports =
            lab.guests[2].run(format!("verbline devices --json {SERVER} | tr -d ' \n'")).await;
        assert_mentions(
            ports,
            &[r#""reaches":["rxe0:1"]"#, r#""reaches":[]"#, r#""reaches":["rxe2:1"]"#],
        );
    }
);
