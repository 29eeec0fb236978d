//! The tasks that start a connection's handlers, apart from the connection's own task.
//!
//! A task for each call would cost more than all the rest of a small call, and would touch
//! counters that the whole runtime shares. So a few runners, which are used again, poll each
//! handler once. Only a handler that has to wait gets a task of its own.
//!
//! A handler may keep its thread for long. So while a runner is in one, and other calls or answers
//! wait, a second runner stands by in the runtime's queue, where any idle worker can take it.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::running::{Peer, Running};
use crate::transport::now;

/// A runner sends its answers and lets other tasks run after this many calls, or this much time.
const CALLS_PER_TURN: usize = 32;
const TIME_PER_TURN: Duration = Duration::from_micros(100);
/// Where sending is slow, as on Soft-RoCE, a turn lasts this many times as long as the last send.
const SENDS_PER_TURN: u32 = 8;

pub(super) struct Runners {
    peer: Arc<Peer>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Bounded by the window of calls.
    calls: VecDeque<Running>,
    idle: Vec<Waker>,
    /// Runners that have been woken or spawned, and not polled since.
    on_their_way: usize,
    has_unsent_answers: bool,
    /// What the answers of the last full turn took to send.
    send_time: Duration,
    is_closed: bool,
}

impl Runners {
    pub fn new(peer: Arc<Peer>) -> Arc<Self> {
        Arc::new(Self { peer, state: Mutex::default() })
    }

    /// Moves `calls` to the end of the queue.
    #[inline]
    pub fn add(self: &Arc<Self>, calls: &mut VecDeque<Running>) {
        let mut state = self.state.lock();
        if state.calls.is_empty() {
            std::mem::swap(&mut state.calls, calls);
        } else {
            state.calls.append(calls);
        }
        if state.on_their_way == 0 {
            self.summon(state);
        }
    }

    #[inline]
    fn summon(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        state.on_their_way += 1;
        let idle = state.idle.pop();
        drop(state);
        match idle {
            Some(runner) => runner.wake(),
            None => drop(tokio::spawn(Runner(Arc::clone(self)))),
        }
    }

    /// Has each runner end once no call is left.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        let idle = std::mem::take(&mut state.idle);
        state.on_their_way += idle.len();
        drop(state);
        idle.into_iter().for_each(Waker::wake);
    }
}

/// Handlers never get its waker, so it is polled exactly once for each time that it is counted
/// as on its way.
struct Runner(Arc<Runners>);

impl Future for Runner {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let runners = &self.0;
        let peer = &runners.peer;
        let start = now();
        let mut time = start;
        let mut calls_left = CALLS_PER_TURN;
        let mut state = runners.state.lock();
        state.on_their_way -= 1;
        while !state.calls.is_empty() {
            let others_wait = state.calls.len() > 1 || state.has_unsent_answers;
            let is_unguarded = others_wait && state.on_their_way == 0;
            if is_unguarded || calls_left == 0 {
                return self.stand_by(context, state, is_unguarded);
            }
            let Some(call) = state.calls.pop_front() else { break };
            drop(state);
            let is_answered = call.start(peer, time).is_ready();
            state = runners.state.lock();
            state.has_unsent_answers |= is_answered;
            if !state.calls.is_empty() {
                time = now();
                let turn = TIME_PER_TURN.max(SENDS_PER_TURN * state.send_time);
                calls_left = if time >= start + turn { 0 } else { calls_left - 1 };
            }
        }
        let is_closed = state.is_closed;
        if !is_closed {
            state.idle.push(context.waker().clone());
        }
        let has_answers = std::mem::take(&mut state.has_unsent_answers);
        drop(state);
        if has_answers {
            peer.shared.flush();
        }
        if is_closed { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Runner {
    /// Sends the answers so far, and goes to the back of the runtime's queue. Only a task that has
    /// woken itself is sure to be where other workers can take it; the one that it summons is next
    /// on this thread.
    fn stand_by(
        &self,
        context: &Context<'_>,
        mut state: MutexGuard<'_, State>,
        summons_another: bool,
    ) -> Poll<()> {
        let has_answers = std::mem::take(&mut state.has_unsent_answers);
        state.on_their_way += 1;
        if summons_another {
            self.0.summon(state);
        } else {
            drop(state);
        }
        if has_answers {
            let start = now();
            self.0.peer.shared.flush();
            self.0.state.lock().send_time = now() - start;
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}
