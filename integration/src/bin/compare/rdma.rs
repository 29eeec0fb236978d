//! Calls, streams and instructions between two of the lab's guests.

use std::path::Path;

use verbline_integration::{Cluster, Host, Lab, MIB, eventually};

use crate::contender::{Contender, Load};
use crate::costs::{COUNTER, count_calls, per_call, take_counts};
use crate::{ROUNDS, VERBLINE, field, record};

const PINGPONG: &str = "ibv_rc_pingpong --ib-dev rxe0 --gid-idx 1 --events --size 64";
const VERBS_TOOLS_PORT: u16 = 18515;
const UCX_PORT: u16 = 13337;

pub async fn compare(peers: &Path) {
    let lab = Lab::reset().await;
    let ends = [&lab.guests[0], &lab.guests[1]];
    let [verbline, inline] = Contender::verbline("-D ipc.transport=rdma");
    let peer = |name, binary| Contender::peer(name, peers, binary).behind("PEER_DEVICE=rxe0");
    let ruapc = peer("ruapc", "ruapc");
    let calm_ruapc = peer("ruapc without spinning", "ruapc").behind("PEER_SPIN_US=0");
    let async_rdma = peer("async-rdma", "async-rdma");
    // With the calls that take each a few seconds, from one caller and from 64.
    let contenders = [
        (&verbline, 1500, 25_600),
        (&inline, 1500, 25_600),
        (&ruapc, 600, 5120),
        (&calm_ruapc, 600, 5120),
        (&async_rdma, 200, 512),
    ];
    for _ in 0..ROUNDS {
        record("rdma latency", "ibv_rc_pingpong", pingpong_mean_us(ends).await);
        for (contender, calls, _) in contenders {
            let alone = Load::on_one_connection(1, calls);
            contender.measure("rdma latency", "mean_us", ends, alone).await;
        }
        record("rdma latency", "UCX", ucx_round_trip_us(ends, peers).await);
        for (contender, _, calls) in contenders {
            let together = Load::on_one_connection(64, calls);
            contender.measure("rdma rate", "calls_per_s", ends, together).await;
        }
        compare_bulk(&verbline, ends, peers).await;
    }
}

async fn compare_bulk(verbline: &Contender, ends: [&Host; 2], peers: &Path) {
    let calls = Load::Bulk { callers: 4, calls: 48 };
    verbline.measure("rdma bulk", "mib_per_s", ends, calls).await;
    let read_rate = perftest_mib_per_s("ib_read_bw", ends).await;
    record("rdma bulk", "ib_read_bw", read_rate);
    record("rdma stream", "ib_read_bw", read_rate);
    let stream = Load::Stream { size: MIB, items: 48 };
    verbline.measure("rdma stream", "mib_per_s", ends, stream).await;
    record("rdma bulk", "ib_send_bw", perftest_mib_per_s("ib_send_bw", ends).await);
    record("rdma bulk", "UCX", ucx_mib_per_s(ends, peers).await);
}

/// A file of one replica, beside calls that carry as many bytes.
pub async fn compare_files() {
    let lab = Lab::reset().await;
    let [client, server, _] = &lab.guests;
    let [verbline, _] = Contender::verbline("-D ipc.transport=rdma");
    let options = "-D ipc.transport=rdma -D dfs.replication=1 -D dfs.blocksize=128m \
                   -D dfs.heartbeat.interval=3s -D dfs.datanode.synconclose=false";
    // The guest's own memory, since the folder that it shares with the host is slower than its
    // link.
    server.run("ln -s \"$(mktemp -d -p /run/tmp)\" data0").await;
    let cluster = Cluster::start(client, std::slice::from_ref(server), options).await;
    for _ in 0..ROUNDS {
        let calls = Load::Bulk { callers: 4, calls: 48 };
        let rate = field(&verbline.run([client, server], calls).await, "mib_per_s");
        let file = client.run_quietly(&format!("{} bench io --mib 48 --json", cluster.verbline()));
        for (work, key) in
            [("rdma file write", "write_mib_per_s"), ("rdma file read", "read_mib_per_s")]
        {
            record(work, VERBLINE, field(&file, key));
            record(work, "1 MiB calls", rate);
        }
    }
}

/// Polling is off, since it would count the wait. The handshake gets time for valgrind's start.
pub async fn count_instructions() {
    let lab = Lab::reset().await;
    let ends = [&lab.guests[0], &lab.guests[1]];
    let settings = "-D ipc.transport=rdma -D ipc.rdma.spin=0us -D ipc.limits.handshake-time=100s";
    let calls = [1000, 1500];
    for contender in Contender::verbline(settings) {
        let total = async |calls| count_calls(&contender, ends, calls).await;
        record("rdma instructions", contender.name, per_call(calls, total).await);
    }
    let total = async |calls| {
        run_tool(ends, &format!("{COUNTER} {PINGPONG} --iters {calls}"), VERBS_TOOLS_PORT).await;
        take_counts(ends).await
    };
    record("rdma instructions", "ibv_rc_pingpong", per_call(calls, total).await);
}

/// Runs a tool that is its own server at both ends, and returns the client's output.
async fn run_tool([client, server]: [&Host; 2], command: &str, port: u16) -> String {
    let listener = server.spawn(format!("exec env {command}")).await;
    eventually(async || {
        let listening = server.run(format!("ss -Htln 'sport = {port}'")).await;
        if listening.is_empty() { Err("it does not listen") } else { Ok(()) }
    })
    .await;
    let output = client.run_quietly(&format!("env {command} {}", server.address));
    listener.wait().await;
    output
}

async fn pingpong_mean_us(ends: [&Host; 2]) -> f64 {
    let output = run_tool(ends, &format!("{PINGPONG} --iters 1500"), VERBS_TOOLS_PORT).await;
    let mean = output.lines().find_map(|line| line.strip_suffix(" usec/iter")?.rsplit(' ').next());
    mean.unwrap_or_else(|| panic!("ibv_rc_pingpong said: {output}")).parse().unwrap()
}

async fn perftest_mib_per_s(tool: &str, ends: [&Host; 2]) -> f64 {
    let command = format!(
        "{tool} --ib-dev rxe0 --gid-index 1 --size {MIB} --iters 48 --tx-depth 4 \
         --CPU-freq --output bandwidth"
    );
    let output = run_tool(ends, &command, VERBS_TOOLS_PORT).await;
    // Advice on the settings may come before the figure.
    let rate = output.lines().rev().find_map(|line| line.trim().parse().ok());
    rate.unwrap_or_else(|| panic!("{tool} said: {output}"))
}

/// The figure in the column `heading` of `ucx_perftest`'s last line.
async fn ucx_figure(ends: [&Host; 2], peers: &Path, options: &str, heading: &str) -> f64 {
    let command = format!(
        "UCX_TLS=rc_v,ud_v UCX_NET_DEVICES=rxe0:1 UCX_IB_GID_INDEX=1 \
         '{}/ucx/bin/ucx_perftest' -f -v {options}",
        peers.display()
    );
    let output = run_tool(ends, &command, UCX_PORT).await;
    let column = output.lines().find_map(|line| line.split(',').position(|name| name == heading));
    let figure = || output.lines().last()?.split(',').nth(column?)?.trim().parse().ok();
    figure().unwrap_or_else(|| panic!("ucx_perftest said: {output}"))
}

async fn ucx_round_trip_us(ends: [&Host; 2], peers: &Path) -> f64 {
    // It prints half a round trip.
    2.0 * ucx_figure(ends, peers, "-t ucp_am_lat -s 64 -n 600 -w 60", "overall_lat").await
}

async fn ucx_mib_per_s(ends: [&Host; 2], peers: &Path) -> f64 {
    let options = format!("-t ucp_am_bw -s {MIB} -n 16 -w 2 -O 4");
    ucx_figure(ends, peers, &options, "overall_bw").await
}
