//! The 64-byte echo, and bulk transfers. Only one contender's processes run at a time.

use std::path::Path;
use std::time::Duration;

use rustix::process::Signal;
use verbline_integration::{Host, Lab, eventually};
use verbline_rpc::{Endpoint, Transport};

use crate::{ROUNDS, field, record};

/// async-rdma's connection sometimes breaks under load.
const PEER_TRIES: usize = 3;

/// How to start a contender's server and client.
struct Contender {
    name: &'static str,
    program: String,
}

impl Contender {
    fn verbline(transport: &str) -> Self {
        Self {
            name: "Verbline",
            program: format!("verbline -D ipc.auth=none -D ipc.transport={transport} bench"),
        }
    }

    fn peer(name: &'static str, peers: &Path, binary: &str) -> Self {
        Self { name, program: format!("'{}/bin/{binary}'", peers.display()) }
    }

    fn call(&self, address: &str, callers: usize, calls: usize) -> String {
        match self.name {
            "Verbline" => {
                format!("{} rpc {address} --callers {callers} --calls {calls} --json", self.program)
            }
            _ => format!("{} call {address} {callers} {calls}", self.program),
        }
    }

    /// `settings` go before both commands.
    async fn echo(
        &self,
        [client, server]: [&Host; 2],
        settings: &str,
        callers: usize,
        calls: usize,
    ) -> String {
        for tries_left in (0..PEER_TRIES).rev() {
            let address = format!("{}:{}", server.address, fastrand::u16(10_000..30_000));
            let server =
                server.serve(format!("env {settings} {} serve {address}", self.program)).await;
            let call = self.call(&server.address().await, callers, calls);
            let may_fail = tries_left > 0 && self.name != "Verbline";
            let figures =
                client.run_quietly(&format!("timeout 300 env {settings} {call} || {may_fail}"));
            server.kill().await;
            if !figures.is_empty() {
                return figures;
            }
            println!("{} failed with {callers} callers, and runs again", self.name);
        }
        panic!("{} printed no figures", self.name)
    }
}

pub async fn over_tcp(peers: &Path) {
    let host = Host::local();
    let all = [
        Contender::verbline("tcp"),
        Contender::peer("bare socket", peers, "socket"),
        Contender::peer("ruapc", peers, "ruapc"),
        Contender::peer("tarpc", peers, "tarpc"),
    ];
    for _ in 0..ROUNDS {
        for contender in &all {
            record(
                "tcp latency",
                contender.name,
                field(&contender.echo([&host; 2], "", 1, 20_000).await, "p50_us"),
            );
            record(
                "tcp latency on one core",
                contender.name,
                field(&contender.echo([&host; 2], "taskset -c 0", 1, 20_000).await, "p50_us"),
            );
            if contender.name != "bare socket" {
                record(
                    "tcp rate",
                    contender.name,
                    field(&contender.echo([&host; 2], "", 64, 256_000).await, "calls_per_s"),
                );
            }
        }
    }
}

/// Long enough for each connection to be probed once.
pub async fn measure_idle_server() {
    let (host, mut connections) = (Host::local(), Vec::new());
    let server = host
        .serve(format!("{} serve {}:0", Contender::verbline("tcp").program, host.address))
        .await;
    let endpoint = Endpoint::builder().transport(Transport::Tcp).build().unwrap();
    for _ in 0..100 {
        connections.push(endpoint.connect(server.address().await).await.unwrap());
    }
    let busy_ns = || {
        host.run_quietly(&format!(
            "awk '{{sum += $1}} END {{printf \"%.0f\", sum}}' /proc/{}/task/*/schedstat",
            server.id
        ))
        .parse::<f64>()
        .unwrap()
    };
    let (before, span) = (busy_ns(), Duration::from_secs(35));
    tokio::time::sleep(span).await;
    record("idle cpu", "Verbline", (busy_ns() - before) / 1e3 / span.as_secs_f64());
}

/// Both ends together, with one caller. The difference of two runs leaves out start and end.
pub async fn count_instructions(peers: &Path) {
    let host = Host::local();
    let counted =
        |end: &str| format!("valgrind --quiet --tool=callgrind --callgrind-out-file={end}");
    for contender in [
        Contender::verbline("tcp"),
        Contender::peer("ruapc", peers, "ruapc"),
        Contender::peer("tarpc", peers, "tarpc"),
    ] {
        let total = async |calls| {
            let server = host
                .serve(format!(
                    "{} {} serve {}:0",
                    counted("server"),
                    contender.program,
                    host.address
                ))
                .await;
            host.run_quietly(&format!(
                "{} {}",
                counted("client"),
                contender.call(&server.address().await, 1, calls)
            ));
            server.signal(Signal::TERM).await;
            server.wait().await;
            host.run("awk '/^summary:/ {sum += $2} END {printf \"%.0f\", sum}' server client")
                .await
                .parse::<f64>()
                .unwrap()
        };
        for _ in 0..ROUNDS {
            record(
                "instructions",
                contender.name,
                (total(3000).await - total(1000).await) / 2000.0,
            );
        }
    }
}

/// Runs one of the verbs tools at both ends, and returns the client's output.
async fn verbs_tool([client, server]: [&Host; 2], command: &str) -> String {
    let listener = server.spawn(format!("exec {command}")).await;
    eventually(async || {
        Some(server.run("ss -Htln 'sport = 18515'").await)
            .filter(|found| !found.is_empty())
            .ok_or("it does not listen")
    })
    .await;
    let output = client.run_quietly(&format!("{command} {}", server.address));
    listener.wait().await;
    output
}

pub async fn over_rdma(peers: &Path) {
    let lab = Lab::reset().await;
    let ends = [&lab.guests[0], &lab.guests[1]];
    let [verbline, ruapc, async_rdma] = [
        Contender::verbline("rdma"),
        Contender::peer("ruapc", peers, "ruapc"),
        Contender::peer("async-rdma", peers, "async-rdma"),
    ];
    let calm_ruapc = Contender::peer("ruapc without spinning", peers, "ruapc");
    for _ in 0..ROUNDS {
        let floor = verbs_tool(
            ends,
            "ibv_rc_pingpong --ib-dev rxe0 --gid-idx 1 --events --size 64 --iters 1500",
        )
        .await;
        let mean =
            floor.lines().find_map(|line| line.strip_suffix(" usec/iter")?.rsplit(' ').next());
        record("rdma latency", "ibv_rc_pingpong", mean.unwrap().parse().unwrap());
        for (contender, settings, [alone, together]) in [
            (&verbline, "", [1500, 25_600]),
            (&ruapc, "PEER_DEVICE=rxe0", [600, 5120]),
            (&calm_ruapc, "PEER_DEVICE=rxe0 PEER_SPIN_US=0", [600, 5120]),
            (&async_rdma, "PEER_DEVICE=rxe0", [200, 512]),
        ] {
            record(
                "rdma latency",
                contender.name,
                field(&contender.echo(ends, settings, 1, alone).await, "p50_us"),
            );
            record(
                "rdma rate",
                contender.name,
                field(&contender.echo(ends, settings, 64, together).await, "calls_per_s"),
            );
        }
        for tool in ["ib_send_bw", "ib_read_bw"] {
            let output = verbs_tool(
                ends,
                &format!(
                    "{tool} --ib-dev rxe0 --gid-index 1 --size 1048576 --iters 32 --tx-depth 4 \
                     --CPU-freq --output bandwidth"
                ),
            )
            .await;
            // Advice on the settings may come before the figure.
            let rate = output.lines().rev().find_map(|line| line.trim().parse().ok());
            record("rdma bulk", tool, rate.unwrap_or_else(|| panic!("{tool} said: {output}")));
        }
        let server =
            ends[1].serve(format!("{} serve {}:0", verbline.program, ends[1].address)).await;
        let figures = ends[0].run_quietly(&format!(
            "{} --size 1048576 --bulk",
            verbline.call(&server.address().await, 4, 40)
        ));
        record("rdma bulk", verbline.name, field(&figures, "mib_per_s"));
        server.kill().await;
    }
}
