//! Decides whether a connection polls for its next message, or sleeps until the card's interrupt.
//!
//! Sleeping costs several times a card's round trip, and polling wastes a core wherever messages
//! are slow to come. So, as in Linux's halt polling, the window for polling grows while messages
//! come soon after it has ended, and shrinks to nothing when they do not.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

const SHORTEST_WINDOW: Duration = Duration::from_micros(10);
/// A message that takes longer than this is not worth polling for.
const LONGEST_WINDOW: Duration = Duration::from_micros(100);

thread_local! {
    /// The one connection that may poll on this thread, and until when.
    static POLLER: Cell<Option<(u64, Instant)>> = const { Cell::new(None) };
}

pub(super) struct Polling {
    id: u64,
    tunes_itself: bool,
    /// How long it polls after each message, sent or received.
    window: Duration,
    last_active: Instant,
}

impl Polling {
    /// With no `fixed` window, it tunes itself.
    pub fn new(fixed: Option<Duration>, now: Instant) -> Self {
        static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
        Self {
            id: CONNECTIONS.fetch_add(1, Ordering::Relaxed),
            tunes_itself: fixed.is_none(),
            window: fixed.unwrap_or_default(),
            last_active: now,
        }
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        !self.window.is_zero()
    }

    #[inline]
    pub fn on_sent(&mut self, now: Instant) {
        self.last_active = now;
    }

    pub fn on_received(&mut self, now: Instant) {
        let wait = now.saturating_duration_since(std::mem::replace(&mut self.last_active, now));
        if !self.tunes_itself || wait <= self.window {
            return;
        }
        self.window = if wait <= LONGEST_WINDOW {
            (2 * self.window).clamp(SHORTEST_WINDOW, LONGEST_WINDOW)
        } else if self.window >= 2 * SHORTEST_WINDOW {
            self.window / 2
        } else {
            Duration::ZERO
        };
    }

    /// Whether to poll at `now`. Only one connection on each thread does, however many there are.
    #[inline]
    pub fn should_poll(&self, now: Instant) -> bool {
        self.is_on() && self.claim_thread(now, self.last_active + self.window)
    }

    fn claim_thread(&self, now: Instant, end: Instant) -> bool {
        let is_free = POLLER.get().is_none_or(|(id, until)| id == self.id || until <= now);
        let should_poll = is_free && now < end;
        if should_poll {
            POLLER.set(Some((self.id, end)));
        }
        should_poll
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICROSECOND: Duration = Duration::from_micros(1);

    /// A connection that makes calls, on a made-up clock.
    struct ModelCaller {
        polling: Polling,
        now: Instant,
    }

    impl ModelCaller {
        fn new(fixed: Option<Duration>) -> Self {
            let now = Instant::now();
            Self { polling: Polling::new(fixed, now), now }
        }

        /// Makes a call whose reply takes `delay` µs, and returns for how many of those it polls.
        fn call(&mut self, delay: u32) -> u32 {
            self.polling.on_sent(self.now);
            let moments = (0..delay).map(|step| self.now + step * MICROSECOND);
            let polled = moments.take_while(|&now| self.polling.should_poll(now)).count();
            self.now += delay * MICROSECOND;
            self.polling.on_received(self.now);
            polled as u32
        }

        fn calls<const COUNT: usize>(&mut self, delay: u32) -> [u32; COUNT] {
            std::array::from_fn(|_| self.call(delay))
        }
    }

    #[test]
    fn polling_starts_by_itself_where_replies_come_within_microseconds() {
        assert_eq!(ModelCaller::new(None).calls(4), [0, 4, 4, 4]);
    }

    #[test]
    fn the_window_grows_until_it_covers_the_reply() {
        assert_eq!(ModelCaller::new(None).calls(90), [0, 10, 20, 40, 80, 90, 90]);
    }

    #[test]
    fn slow_replies_never_start_it() {
        assert_eq!(ModelCaller::new(None).calls(101), [0; 10]);
    }

    #[test]
    fn it_fades_when_replies_turn_slow_and_returns_when_they_are_quick_again() {
        let mut caller = ModelCaller::new(None);
        caller.calls::<6>(90);
        assert_eq!(caller.calls(5000), [100, 50, 25, 13, 0, 0]);
        assert_eq!(caller.calls(4), [0, 4]);
    }

    #[test]
    fn a_set_time_is_kept_whatever_the_replies_do() {
        assert_eq!(ModelCaller::new(Some(Duration::ZERO)).calls(4), [0; 5]);
        assert_eq!(ModelCaller::new(Some(300 * MICROSECOND)).calls(5000), [300; 5]);
    }

    #[test]
    fn one_connection_polls_on_a_thread_and_the_next_takes_over_when_it_stops() {
        let start = Instant::now();
        let [first, mut second] = [(); 2].map(|()| Polling::new(Some(50 * MICROSECOND), start));
        second.on_sent(start + 20 * MICROSECOND);
        let at = |time| [&first, &second].map(|end| end.should_poll(start + time * MICROSECOND));
        assert_eq!([at(30), at(60), at(70)], [[true, false], [false, true], [false, false]]);

        let elsewhere = std::thread::spawn(move || first.should_poll(start));
        assert!(elsewhere.join().unwrap());
    }
}
