//! The load, as `verbline bench rpc` makes it. Each peer logs and prints as that does, and takes
//! `serve ADDRESS`, `call ADDRESS CALLERS CALLS CONNECTIONS`, or perhaps
//! `stream ADDRESS SIZE ITEMS`.

use std::future::Future;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

pub const SIZE: usize = 64;

pub enum Task {
    Serve(SocketAddr),
    Call(SocketAddr, Load),
    Stream(SocketAddr, Flow),
}

pub struct Load {
    callers: usize,
    calls: usize,
    connections: usize,
}

/// One stream, from the server to the client.
#[derive(Clone, Copy)]
pub struct Flow {
    pub size: usize,
    pub items: usize,
}

pub fn task() -> Task {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let address = words[1].parse().unwrap();
    let number = |place: usize| words[place].parse().unwrap();
    match words[0].as_str() {
        "serve" => Task::Serve(address),
        "stream" => Task::Stream(address, Flow { size: number(2), items: number(3) }),
        _ => Task::Call(
            address,
            Load { callers: number(2), calls: number(3), connections: number(4) },
        ),
    }
}

pub fn announce(address: SocketAddr) {
    eprintln!("the peer listens on {}", address);
}

impl Load {
    pub async fn connect<F: Future>(&self, connect: impl Fn() -> F) -> Vec<F::Output> {
        let mut connections = Vec::new();
        for _ in 0..self.connections {
            connections.push(connect().await);
        }
        connections
    }

    /// `new_caller` gets the number of its connection. `echo` takes a caller's state and gives it
    /// back.
    pub async fn run<S, F>(&self, new_caller: impl Fn(usize) -> S, echo: fn(S) -> F)
    where
        S: Send + 'static,
        F: Future<Output = S> + Send + 'static,
    {
        let round = |calls: usize| {
            let spawn = |caller| {
                let mut state = new_caller(caller % self.connections);
                let share = calls / self.callers;
                tokio::spawn(async move {
                    let mut times = Vec::with_capacity(share);
                    let mut last = Instant::now();
                    for _ in 0..share {
                        state = echo(state).await;
                        let began = std::mem::replace(&mut last, Instant::now());
                        times.push(last - began);
                    }
                    times
                })
            };
            (0..self.callers).map(spawn).collect::<Vec<_>>()
        };
        for caller in round((self.calls / 10).min(100)) {
            caller.await.unwrap();
        }
        let start = Instant::now();
        let mut times = Vec::new();
        for caller in round(self.calls) {
            times.extend(caller.await.unwrap());
        }
        let rate = times.len() as f64 / start.elapsed().as_secs_f64();
        times.sort_unstable();
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        println!(
            r#"{{"p50_us": {}, "p99_us": {}, "mean_us": {}, "calls_per_s": {rate}}}"#,
            micros(times[times.len() / 2]),
            micros(times[times.len() * 99 / 100]),
            micros(times.iter().sum()) / times.len() as f64,
        );
    }
}

impl Flow {
    /// `read` returns how many bytes it has read.
    pub async fn run(self, read: impl Future<Output = usize> + Send + 'static) {
        let start = Instant::now();
        assert_eq!(tokio::spawn(read).await.unwrap(), self.size * self.items);
        let rate = self.items as f64 / start.elapsed().as_secs_f64();
        let mebibytes = rate * self.size as f64 / f64::from(1 << 20);
        println!(r#"{{"items_per_s": {rate}, "mib_per_s": {mebibytes}}}"#);
    }
}
