//! Calls and streams over loopback TCP.

use std::path::Path;

use verbline_integration::{Host, MIB};

use crate::ROUNDS;
use crate::contender::{Contender, Load};

/// A lone caller's time drifts from second to second, so it has many short runs in each round.
const LATENCY_RUNS: usize = 7;

pub async fn compare(peers: &Path) {
    let host = Host::local();
    let ends = [&host; 2];
    let [verbline, inline] = Contender::verbline("-D ipc.transport=tcp");
    let sealed = Contender::sealed();
    let all_sealed =
        Contender::variant("Verbline, all sealed", "-D ipc.transport=tcp -D ipc.seal=all", "");
    let socket = Contender::peer("bare socket", peers, "socket");
    let [ruapc, tarpc, tonic] =
        ["ruapc", "tarpc", "tonic"].map(|name| Contender::peer(name, peers, name));
    let libraries = [&verbline, &sealed, &inline, &ruapc, &tarpc, &tonic];
    let with_floor = || [&socket].into_iter().chain(libraries);

    let alone = Load::on_one_connection(1, 4000);
    let together = Load::on_one_connection(64, 256_000);
    let apart = Load::Echo { callers: 64, connections: 64, calls: 128_000 };
    let large_items = Load::Stream { size: MIB, items: 4096 };
    let small_items = Load::Stream { size: 64, items: 10_000_000 };
    for _ in 0..ROUNDS {
        for _ in 0..LATENCY_RUNS {
            for contender in with_floor() {
                contender.measure("tcp latency", "p50_us", ends, alone).await;
            }
            for contender in with_floor() {
                let pinned = contender.behind("taskset -c 0");
                pinned.measure("tcp latency on one core", "p50_us", ends, alone).await;
            }
        }
        for contender in libraries {
            contender.measure("tcp rate", "calls_per_s", ends, together).await;
        }
        for contender in with_floor() {
            contender.measure("tcp connections", "calls_per_s", ends, apart).await;
        }
        for contender in [&verbline, &sealed, &all_sealed, &tonic, &socket] {
            contender.measure("tcp large items", "mib_per_s", ends, large_items).await;
        }
        for contender in [&verbline, &tonic] {
            contender.measure("tcp small items", "items_per_s", ends, small_items).await;
        }
    }
}
