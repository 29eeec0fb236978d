//! TCP between simulated hosts. Bytes arrive in order or not at all: a cut link holds them back, as
//! retransmission would, until it is mended or the connection is reset.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::Duration;

use fastrand::Rng;

use super::time;

/// The bytes that may be on their way or unread, in each direction.
const WINDOW: usize = 2 << 20;
const FIRST_PORT: u16 = 32_768;

/// A process, as the network knows it.
#[derive(Debug)]
pub struct Owner {
    pub ip: IpAddr,
    /// Whether something has come for it since it last ran.
    pub is_woken: AtomicBool,
    is_killed: AtomicBool,
}

impl Owner {
    pub fn new(ip: IpAddr) -> Arc<Self> {
        Arc::new(Self { ip, is_woken: true.into(), is_killed: false.into() })
    }

    fn wake(&self, waker: Option<Waker>) {
        if let Some(waker) = waker {
            self.is_woken.store(true, Ordering::Relaxed);
            waker.wake();
        }
    }
}

/// One end of one connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EndId {
    connection: u64,
    is_server: bool,
}

impl EndId {
    fn peer(self) -> Self {
        Self { is_server: !self.is_server, ..self }
    }
}

#[derive(Debug, PartialEq)]
enum Segment {
    Data(Vec<u8>),
    Finish,
    Reset,
}

#[derive(Debug)]
pub struct End {
    pub address: SocketAddr,
    owner: Arc<Owner>,
    /// With the time at which each arrives.
    on_the_way: VecDeque<(Duration, Segment)>,
    /// Nothing arrives before this, although new connections work.
    held_until: Duration,
    pub unread: VecDeque<u8>,
    /// The bytes in those two.
    buffered: usize,
    pub is_finished: bool,
    pub is_reset: bool,
    is_closed: bool,
    pub reader: Option<Waker>,
    pub writer: Option<Waker>,
}

impl End {
    fn new(address: SocketAddr, owner: &Arc<Owner>) -> Self {
        Self {
            address,
            owner: Arc::clone(owner),
            on_the_way: VecDeque::new(),
            held_until: Duration::ZERO,
            unread: VecDeque::new(),
            buffered: 0,
            is_finished: false,
            is_reset: false,
            is_closed: false,
            reader: None,
            writer: None,
        }
    }

    fn reset(&mut self) {
        self.is_reset = true;
        self.on_the_way.clear();
        self.owner.wake(self.reader.take());
        self.owner.wake(self.writer.take());
    }
}

#[derive(Debug)]
pub struct Port {
    owner: Arc<Owner>,
    pub backlog: VecDeque<EndId>,
    pub acceptor: Option<Waker>,
}

#[derive(Debug)]
pub struct Network {
    random: Rng,
    pub ports: BTreeMap<SocketAddr, Port>,
    pub ends: BTreeMap<EndId, End>,
    arrivals: BTreeSet<(Duration, EndId)>,
    /// From one host to another. A link may be cut several times over.
    cuts: Vec<(IpAddr, IpAddr)>,
    unpowered: BTreeSet<IpAddr>,
    connections: u64,
    /// Of every byte that has arrived, and when.
    trace: DefaultHasher,
}

impl Network {
    pub fn new(random: Rng) -> Self {
        Self {
            random,
            ports: BTreeMap::new(),
            ends: BTreeMap::new(),
            arrivals: BTreeSet::new(),
            cuts: Vec::new(),
            unpowered: BTreeSet::new(),
            connections: 0,
            trace: DefaultHasher::new(),
        }
    }

    pub fn trace(&self) -> u64 {
        self.trace.finish()
    }

    fn reaches(&self, from: IpAddr, to: IpAddr) -> bool {
        !self.cuts.contains(&(from, to)) && !self.unpowered.contains(&to)
    }

    pub(super) fn listen(&mut self, owner: &Arc<Owner>, address: SocketAddr) {
        assert_eq!(address.ip(), owner.ip);
        let port = Port { owner: Arc::clone(owner), backlog: VecDeque::new(), acceptor: None };
        assert!(self.ports.insert(address, port).is_none(), "{address} is in use");
    }

    pub(super) fn stop_listening(&mut self, owner: &Arc<Owner>, address: SocketAddr) {
        if self.ports.get(&address).is_some_and(|port| Arc::ptr_eq(&port.owner, owner)) {
            self.ports
                .remove(&address)
                .unwrap()
                .backlog
                .into_iter()
                .for_each(|end| self.close(end));
        }
    }

    /// `None` while there is no answer.
    pub(super) fn connect(
        &mut self,
        from: &Arc<Owner>,
        to: SocketAddr,
    ) -> Option<io::Result<EndId>> {
        let is_alive = !from.is_killed.load(Ordering::Relaxed);
        if !is_alive || !self.reaches(from.ip, to.ip()) || !self.reaches(to.ip(), from.ip) {
            return None;
        }
        let Some(port) = self.ports.get_mut(&to) else {
            return Some(Err(ErrorKind::ConnectionRefused.into()));
        };
        self.connections += 1;
        let client = EndId { connection: self.connections, is_server: false };
        let source = SocketAddr::new(from.ip, FIRST_PORT | self.connections as u16);
        self.ends.insert(client, End::new(source, from));
        self.ends.insert(client.peer(), End::new(to, &port.owner));
        port.backlog.push_back(client.peer());
        port.owner.wake(port.acceptor.take());
        Some(Ok(client))
    }

    pub(super) fn peer_address(&self, end: EndId) -> SocketAddr {
        self.ends[&end.peer()].address
    }

    /// How many bytes `end` may write now.
    pub(super) fn room(&self, end: EndId) -> usize {
        self.ends.get(&end.peer()).map_or(WINDOW, |peer| WINDOW.saturating_sub(peer.buffered))
    }

    pub(super) fn write(&mut self, end: EndId, bytes: Vec<u8>) {
        self.send_unless_closed(end, Segment::Data(bytes));
    }

    pub(super) fn finish(&mut self, end: EndId) {
        self.send_unless_closed(end, Segment::Finish);
    }

    pub(super) fn note_read(&mut self, end: EndId, count: usize) {
        self.ends.get_mut(&end).unwrap().buffered -= count;
        let peer = self.ends.get_mut(&end.peer()).unwrap();
        peer.owner.wake(peer.writer.take());
    }

    pub(super) fn close(&mut self, end: EndId) {
        self.finish(end);
        self.forget(end);
    }

    fn forget(&mut self, id: EndId) {
        let Some(end) = self.ends.get_mut(&id) else { return };
        end.is_closed = true;
        if self.ends[&id.peer()].is_closed {
            self.ends.remove(&id);
            self.ends.remove(&id.peer());
        }
    }

    fn send_unless_closed(&mut self, from: EndId, segment: Segment) {
        if self.ends.get(&from).is_some_and(|end| !end.is_closed && !end.is_reset) {
            self.send(from, segment);
        }
    }

    fn send(&mut self, from: EndId, segment: Segment) {
        let longest_ms = if self.random.u8(..100) == 0 { 100 } else { 2 };
        let arrival = time::now() + Duration::from_millis(self.random.u64(..=longest_ms));
        let to = self.ends.get_mut(&from.peer()).unwrap();
        if let Segment::Data(bytes) = &segment {
            to.buffered += bytes.len();
        }
        let arrival = to.on_the_way.back().map_or(arrival, |&(before, _)| arrival.max(before));
        to.on_the_way.push_back((arrival, segment));
        self.arrivals.insert((arrival, from.peer()));
    }

    pub(super) fn next_arrival(&self) -> Option<Duration> {
        self.arrivals.first().map(|&(time, _)| time)
    }

    pub(super) fn deliver(&mut self) {
        while self.next_arrival().is_some_and(|time| time <= time::now()) {
            let (_, end) = self.arrivals.pop_first().unwrap();
            self.deliver_to(end);
        }
    }

    fn deliver_to(&mut self, id: EndId) {
        let Some(end) = self.ends.get(&id) else { return };
        let now = time::now();
        if end.held_until > now || !self.reaches(self.peer_address(id).ip(), end.address.ip()) {
            return;
        }
        let end = self.ends.get_mut(&id).unwrap();
        let mut is_refused = false;
        let due = end.on_the_way.partition_point(|(arrival, _)| *arrival <= now);
        for (_, segment) in end.on_the_way.drain(..due).collect::<Vec<_>>() {
            match segment {
                Segment::Data(_) if end.is_closed || end.is_reset => is_refused = true,
                Segment::Data(bytes) => {
                    (now, id, bytes.len(), &bytes[..bytes.len().min(256)]).hash(&mut self.trace);
                    end.unread.extend(bytes);
                }
                Segment::Finish => end.is_finished = true,
                Segment::Reset => end.reset(),
            }
            end.owner.wake(end.reader.take());
        }
        if is_refused {
            self.send(id, Segment::Reset);
        }
    }

    fn retry_all(&mut self) {
        let waiting = self.ends.iter().filter(|(_, end)| !end.on_the_way.is_empty());
        self.arrivals.extend(waiting.map(|(&id, _)| (time::now(), id)));
    }

    pub fn cut(&mut self, from: IpAddr, to: IpAddr) {
        self.cuts.push((from, to));
    }

    pub fn mend(&mut self, from: IpAddr, to: IpAddr) {
        let place = self.cuts.iter().position(|&cut| cut == (from, to)).unwrap();
        self.cuts.remove(place);
        self.retry_all();
    }

    /// The ends at `to` of connections with `from`.
    fn ends_between(&self, from: IpAddr, to: IpAddr) -> Vec<EndId> {
        let at_to = self.ends.iter().filter(|(_, end)| end.address.ip() == to).map(|(&id, _)| id);
        at_to.filter(|&id| self.peer_address(id).ip() == from).collect()
    }

    /// Holds back what the present connections carry from one host to another.
    pub fn hold(&mut self, from: IpAddr, to: IpAddr, until: Duration) {
        for id in self.ends_between(from, to) {
            self.ends.get_mut(&id).unwrap().held_until = until;
            self.arrivals.insert((until, id));
        }
    }

    /// Breaks the connections between two hosts. What is on its way is lost.
    pub fn reset(&mut self, one: IpAddr, other: IpAddr) {
        for id in self.ends_between(one, other).into_iter().flat_map(|id| [id, id.peer()]) {
            self.ends.get_mut(&id).unwrap().reset();
        }
    }

    pub(super) fn set_powered(&mut self, host: IpAddr, is_powered: bool) {
        if !is_powered {
            self.unpowered.insert(host);
        } else if self.unpowered.remove(&host) {
            self.retry_all();
        }
    }

    /// A kernel that still has power closes the process's sockets.
    pub(super) fn end_process(&mut self, owner: &Arc<Owner>) {
        owner.is_killed.store(true, Ordering::Relaxed);
        self.ports.retain(|_, port| !Arc::ptr_eq(&port.owner, owner));
        let own = self.ends.iter().filter(|(_, end)| Arc::ptr_eq(&end.owner, owner));
        for id in own.map(|(&id, _)| id).collect::<Vec<_>>() {
            if !self.unpowered.contains(&owner.ip) {
                self.finish(id);
            } else if let Some(peer) = self.ends.get_mut(&id.peer()) {
                peer.on_the_way.clear();
            }
            self.forget(id);
        }
    }

    /// Whether `server` may yet act on anything from `client`.
    pub fn has_connection(&self, client: IpAddr, server: IpAddr) -> bool {
        !self.ends_between(client, server).is_empty()
    }
}
