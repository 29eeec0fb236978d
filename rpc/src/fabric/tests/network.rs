//! Runs a client's searches against a described network, in simulated time.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use super::*;

/// What a handshake with the default limit has for RDMA.
pub const TIME: Duration = Duration::from_secs(4);
/// What a pair that works takes.
pub const ROUND_TRIPS: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Works,
    /// The kernel finds no neighbour, after a second.
    NoRoute,
    /// The card gives up after two.
    Blocked,
    /// The queues cannot be made.
    NoRoom,
}

#[derive(Default)]
pub struct Host {
    pub devices: Vec<Device>,
    pub order: &'static str,
    pub socket: Option<&'static str>,
    pub down: Vec<DownPort>,
    /// The ports of its open connections.
    pub load: Vec<String>,
}

impl Host {
    pub fn with(devices: impl IntoIterator<Item = Device>) -> Self {
        Self { devices: devices.into_iter().collect(), ..Self::default() }
    }

    pub fn lose(&mut self, name: &str) {
        let index = self.devices.iter().position(|device| device.name == name).unwrap();
        let link_layer = self.devices.remove(index).ports.unwrap()[0].link_layer;
        self.down.push(DownPort { name: format!("{name}:1"), link_layer });
    }

    pub fn candidates(&self) -> Vec<Candidate> {
        let socket = self.socket.map(|address| address.parse().unwrap());
        let mut found = candidates(&self.devices, &naming(self.order), socket).unwrap();
        for one in &mut found {
            one.connections = self.load.iter().filter(|port| **port == one.device).count() as u16;
        }
        found
    }
}

pub struct Network {
    pub client: Host,
    pub server: Host,
    pub rails: usize,
    pub fate: Box<dyn Fn(&Pair) -> Fate>,
    /// The source address that the client's kernel picks for a destination.
    pub routes: fn(IpAddr) -> Option<IpAddr>,
    pub history: History,
    pub now: Instant,
}

#[derive(Debug)]
pub struct Connected {
    /// Such as `a-b`, by the devices at the client and at the server.
    pub rails: Vec<String>,
    pub first: Pair,
    pub time: Duration,
    pub attempts: usize,
    pub remark: Option<Remark>,
}

impl Connected {
    #[track_caller]
    pub fn assert_at_once(&self, rails: &[&str]) {
        assert_eq!(self.rails, rails, "{self:?}");
        assert_eq!((self.time, self.attempts), (ROUND_TRIPS, rails.len()), "{self:?}");
    }

    #[track_caller]
    pub fn assert_remark(&self, kind: RemarkKind, facts: &[&str]) {
        let remark = self.remark.clone().expect("there is a remark");
        assert_eq!(remark.kind, kind, "{remark:?}");
        assert_fails(Err::<(), _>(remark.cause.clone()), remark.cause.kind(), facts);
    }
}

impl Network {
    pub fn new(client: Host, server: Host, fate: impl Fn(&Pair) -> Fate + 'static) -> Self {
        Self {
            client,
            server,
            rails: 1,
            fate: Box::new(fate),
            routes: |_| None,
            history: History::default(),
            now: Instant::now(),
        }
    }

    /// The connection stays open.
    pub fn connect(&mut self) -> Result<Connected, Error> {
        let ends = (&self.client.candidates()[..], &self.server.candidates()[..]);
        let start = self.now;
        let mut search = self.search(ends, Goal::Rails(self.rails))?;
        let (used, attempts) = self.run(&mut search);
        search.record_in(&mut self.history, self.now);
        if used.is_empty() {
            return Err(search.diagnosis(self.now));
        }
        let server = SocketAddr::from(([192, 0, 2, 1], 1));
        let down = [&self.client.down[..], &self.server.down];
        let (_, remark) = search.judge_and_record(&used, down, &mut self.history, server, self.now);
        let pairs: Vec<_> = used.iter().map(|&index| search.pair(index)).collect();
        self.client.load.extend(pairs.iter().map(|pair| pair.client.device.clone()));
        self.server.load.extend(pairs.iter().map(|pair| pair.server.device.clone()));
        let name = |pair: &Pair| format!("{}-{}", pair.client.device, pair.server.device);
        let rails = pairs.iter().map(name).collect();
        Ok(Connected { rails, first: pairs[0].clone(), time: self.now - start, attempts, remark })
    }

    pub fn try_every_pair(&mut self) -> Vec<PairReport> {
        let ends = (&self.client.candidates()[..], &self.server.candidates()[..]);
        let mut search = self.search(ends, Goal::EveryPair).unwrap();
        self.run(&mut search);
        search.reports(self.now)
    }

    pub fn search<'a>(
        &self,
        ends: (&'a [Candidate], &'a [Candidate]),
        goal: Goal,
    ) -> Result<Search<'a>, Error> {
        let sources: Vec<_> = ends.1.iter().map(|end| (self.routes)(end.gid.address())).collect();
        let hints = Hints { history: &self.history, now: self.now, route_sources: &sources };
        let choices = rank(ends.0, ends.1, &hints, |_, _| true)?;
        Ok(Search::new(ends, choices, goal, MOST_AT_ONCE, (self.now, self.now + TIME)))
    }

    /// Returns the choices to use, and how many attempts were made.
    fn run(&mut self, search: &mut Search<'_>) -> (Vec<usize>, usize) {
        let end = self.now + TIME;
        let mut running: Vec<(Instant, usize, Result<(), Error>)> = Vec::new();
        let mut attempts = 0;
        loop {
            assert!(self.now <= end && running.len() <= MOST_AT_ONCE);
            match search.next_action(self.now) {
                SearchAction::Use(used) => return (used, attempts),
                SearchAction::GiveUp => return (Vec::new(), attempts),
                SearchAction::Start(index, deadline) => {
                    let pair = search.pair(index);
                    let (time, outcome) = match (self.fate)(&pair) {
                        Fate::Works => (ROUND_TRIPS, Ok(())),
                        Fate::NoRoom => {
                            (ROUND_TRIPS / 10, Err(Error::new(ErrorKind::LockedMemory, "no room")))
                        }
                        Fate::NoRoute => (TIME / 4, Err(pair.no_route(Side::Client, "timed out"))),
                        Fate::Blocked => (TIME / 2, Err(pair.blocked(Side::Client, "no answer"))),
                    };
                    running.push((deadline.min(self.now + time), index, outcome));
                    search.on_progress(index, self.now);
                    attempts += 1;
                }
                SearchAction::Wait(until) => {
                    let first = (0..running.len()).min_by_key(|&index| running[index].0).unwrap();
                    self.now = until.map_or(running[first].0, |until| until.min(running[first].0));
                    if self.now == running[first].0 {
                        let (_, index, outcome) = running.remove(first);
                        search.on_ended(index, outcome, self.now);
                    }
                }
            }
        }
    }
}
