//! Decides which pairs of ports a client tries, when, and which of them it uses. A state machine
//! with no I/O and no clock.
//!
//! The *plan* is the rails that the connection would have if every pair that may still work did.
//! At first only the plan is tried. If some of it fails or stalls, a few more pairs are tried
//! beside it, and soon after that all the others. The search ends when the whole plan has worked.
//!
//! The caller asks [`Search::next_action`] until that says to use some pairs or to give up. It runs
//! each attempt that it is told to start, reports the peer's steps with [`Search::on_progress`],
//! and the end, once, with [`Search::on_ended`]. The pairs to use have all worked, and share no
//! port. An index is always one into the search's `choices`.

use std::time::{Duration, Instant};

use super::ranking::{Choice, Confidence};
use super::{Candidate, Pair};
use crate::{Error, ErrorKind};

/// The most attempts in one handshake.
pub(crate) const MAX_ATTEMPTS: usize = 1024;
pub(crate) const MOST_AT_ONCE: usize = 64;
/// How many pairs are tried beside the plan, before all are.
pub(crate) const SECOND_WAVE: usize = 4;
/// How many of those may be unanswered by the server. So a slow host is given pairs as fast as it
/// can make their queues, and the likelier ones do not wait behind the others.
const MOST_UNJOINED: usize = 4;
/// How long a doubtful pair may stall while another works. A card sends a lost packet twice more
/// in this time.
const GRACE: Duration = Duration::from_millis(600);
/// A card that has no room for more queues fails alone, but a host that has none fails them all.
const MOST_RESOURCE_FAILURES: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    /// Up to this many pairs, with no port in two of them.
    Rails(usize),
    /// To learn which pairs work. The search uses none.
    EveryPair,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum SearchAction {
    /// Try the choice at this index, until then at most.
    Start(usize, Instant),
    /// Ask again when an attempt has ended, or else at this time if there is one.
    Wait(Option<Instant>),
    /// The indexes of the choices to use, best first.
    Use(Vec<usize>),
    GiveUp,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum ChoiceState {
    Untried,
    /// With the time of its last step.
    Running(Instant),
    /// It is still running, but is no longer waited for.
    Outrun,
    Worked,
    Failed(Error),
}

impl ChoiceState {
    fn is_running(&self) -> bool {
        matches!(self, Self::Running(_) | Self::Outrun)
    }

    /// Whether it is waited for, and has taken no step for `limit`.
    fn has_stalled(&self, limit: Duration, now: Instant) -> bool {
        matches!(*self, Self::Running(since) if now >= since + limit)
    }
}

pub(crate) struct Search<'a> {
    pub(super) clients: &'a [Candidate],
    pub(super) servers: &'a [Candidate],
    pub(super) choices: Vec<Choice>,
    pub(super) states: Vec<ChoiceState>,
    /// The indexes of the choices, in the order in which they were started.
    pub(super) started: Vec<usize>,
    goal: Goal,
    /// The attempts that the server has yet to join, with their starts.
    unjoined: Vec<(usize, Instant)>,
    deadline: Instant,
    /// An eighth of the search's time, by which its other times are measured.
    pub(super) head_start: Duration,
    most_at_once: usize,
    /// Attempts that have failed for want of memory or of a permit.
    resource_failures: usize,
    /// When pairs beside the plan were first allowed.
    widened_at: Option<Instant>,
    /// No attempt but the first starts after this.
    last_start: Instant,
}

impl<'a> Search<'a> {
    pub fn new(
        (clients, servers): (&'a [Candidate], &'a [Candidate]),
        choices: Vec<Choice>,
        goal: Goal,
        most_at_once: usize,
        (now, deadline): (Instant, Instant),
    ) -> Self {
        debug_assert!(!choices.is_empty(), "ranking gives a choice or an error");
        let head_start = deadline.saturating_duration_since(now) / 8;
        Self {
            clients,
            servers,
            states: vec![ChoiceState::Untried; choices.len()],
            choices,
            started: Vec::new(),
            unjoined: Vec::new(),
            goal,
            deadline,
            head_start,
            most_at_once,
            resource_failures: 0,
            widened_at: None,
            last_start: deadline - head_start,
        }
    }

    pub fn goal(&self) -> Goal {
        self.goal
    }

    pub fn has_several_pairs(&self) -> bool {
        self.choices.iter().any(|choice| choice.ports != self.choices[0].ports)
    }

    /// The indexes of a choice's candidates in the client's and the server's list.
    pub fn candidates_of(&self, index: usize) -> [u8; 2] {
        [self.choices[index].client, self.choices[index].server]
    }

    pub fn pair(&self, index: usize) -> Pair {
        let Choice { client, server, .. } = self.choices[index];
        Pair {
            client: self.clients[usize::from(client)].clone(),
            server: self.servers[usize::from(server)].clone(),
        }
    }

    pub fn next_action(&mut self, now: Instant) -> SearchAction {
        // A device that hangs must not hold up the others.
        self.unjoined.retain(|&(_, start)| now < start + self.head_start);
        if self.goal == Goal::EveryPair {
            let may_start =
                self.may_start(now) && self.running() < self.most_at_once && !self.is_backed_up();
            return match self.most_urgent(|_| may_start) {
                Some(index) => self.start_beside_plan(index, now),
                None if self.running() > 0 => SearchAction::Wait(self.next_change(now)),
                None => SearchAction::GiveUp,
            };
        }
        self.stop_waiting_for_the_stalled(now);
        let mut plan = self.plan(now);
        if plan.is_empty() {
            return SearchAction::GiveUp;
        }
        if plan.iter().all(|&index| self.has_worked(index)) {
            plan.sort_unstable();
            return SearchAction::Use(plan);
        }
        if plan.iter().any(|&index| self.states[index].has_stalled(self.head_start, now)) {
            self.widened_at.get_or_insert(now);
        }
        if self.running() < self.most_at_once {
            if let Some(&index) =
                plan.iter().find(|&&index| self.states[index] == ChoiceState::Untried)
            {
                return self.start_in_plan(index, now);
            }
            if let Some(index) = self.next_beside_the_plan(now) {
                return self.start_beside_plan(index, now);
            }
        }
        SearchAction::Wait(self.next_change(now))
    }

    /// The peer has reported a step of the attempt.
    pub fn on_progress(&mut self, index: usize, now: Instant) {
        self.unjoined.retain(|&(other, _)| other != index);
        if let Some(ChoiceState::Running(since)) = self.states.get_mut(index) {
            *since = now;
        }
    }

    pub fn on_ended(&mut self, index: usize, outcome: Result<(), Error>, now: Instant) {
        debug_assert!(self.states[index].is_running(), "an attempt ends once, after its start");
        self.on_progress(index, now);
        self.states[index] = match outcome {
            Ok(()) => {
                if self.goal != Goal::EveryPair {
                    self.last_start = self.last_start.min(now + 2 * self.head_start);
                }
                ChoiceState::Worked
            }
            Err(cause) if is_out_of_resources(&cause) && self.running() > 1 => {
                // That says nothing about the pair. It waits for another attempt to end.
                self.most_at_once = self.running() - 1;
                self.started.retain(|&other| other != index);
                ChoiceState::Untried
            }
            Err(cause) => {
                self.resource_failures += usize::from(is_out_of_resources(&cause));
                self.widened_at.get_or_insert(now);
                ChoiceState::Failed(cause)
            }
        };
    }

    pub(super) fn has_worked(&self, index: usize) -> bool {
        self.states[index] == ChoiceState::Worked
    }

    fn running(&self) -> usize {
        self.states.iter().filter(|state| state.is_running()).count()
    }

    pub fn rails(&self) -> usize {
        match self.goal {
            Goal::Rails(rails) => rails,
            Goal::EveryPair => 1,
        }
    }

    fn is_backed_up(&self) -> bool {
        self.unjoined.len() >= MOST_UNJOINED
    }

    fn may_start(&self, now: Instant) -> bool {
        let is_in_time = self.started.is_empty() || now < self.last_start;
        is_in_time
            && self.resource_failures < MOST_RESOURCE_FAILURES
            && self.started.len() < MAX_ATTEMPTS
    }

    fn plan(&self, now: Instant) -> Vec<usize> {
        let has_success = self.states.contains(&ChoiceState::Worked);
        let is_unlikely = |index: usize| {
            self.choices[index].confidence == Confidence::Unlikely && !self.has_worked(index)
        };
        let mut hopeful: Vec<_> = (0..self.choices.len())
            .filter(|&index| match self.states[index] {
                ChoiceState::Untried => self.may_start(now),
                ChoiceState::Running(_) | ChoiceState::Worked => true,
                ChoiceState::Outrun | ChoiceState::Failed(_) => false,
            })
            .collect();
        // An unlikely pair is in the plan only for want of any other.
        if has_success || !hopeful.iter().all(|&index| is_unlikely(index)) {
            hopeful.retain(|&index| !is_unlikely(index));
        }
        hopeful.sort_by_key(|&index| (self.choices[index].class, !self.has_worked(index)));
        self.disjoint(hopeful)
    }

    /// The first of `indexes` that share no port, as many as there may be rails.
    fn disjoint(&self, indexes: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut rails = Vec::new();
        for index in indexes {
            if rails.len() < self.rails() && self.is_apart_from(index, &rails) {
                rails.push(index);
            }
        }
        rails
    }

    pub(super) fn is_apart_from(&self, index: usize, others: &[usize]) -> bool {
        others.iter().all(|&other| !self.choices[index].shares_a_port_with(&self.choices[other]))
    }

    /// How long a stalled attempt is waited for once another has worked.
    fn patience(&self, index: usize) -> Duration {
        let longest = 5 * self.head_start;
        if self.choices[index].confidence >= Confidence::Likely {
            longest
        } else {
            GRACE.min(longest)
        }
    }

    fn stop_waiting_for_the_stalled(&mut self, now: Instant) {
        if !self.states.contains(&ChoiceState::Worked) {
            return;
        }
        for index in 0..self.states.len() {
            if self.states[index].has_stalled(self.patience(index), now) {
                self.states[index] = ChoiceState::Outrun;
            }
        }
    }

    fn next_beside_the_plan(&self, now: Instant) -> Option<usize> {
        let is_second_wave = now < self.widened_at? + self.head_start;
        if !self.may_start(now)
            || self.is_backed_up()
            || (is_second_wave && self.running() >= self.rails() + SECOND_WAVE)
        {
            return None;
        }
        let working =
            self.disjoint((0..self.choices.len()).filter(|&index| self.has_worked(index)));
        let running: Vec<_> = (self.choices.iter().zip(&self.states))
            .filter(|(_, state)| matches!(state, ChoiceState::Running(_)))
            .map(|(choice, _)| choice.ports)
            .collect();
        self.most_urgent(|index| {
            let choice = &self.choices[index];
            // A host that is only slow would be slowed further by other GIDs of the same ports.
            if is_second_wave && running.contains(&choice.ports) {
                return false;
            }
            let Some(&worst) = working.last() else { return true };
            let adds_a_rail = working.len() < self.rails() && self.is_apart_from(index, &working);
            let is_better = choice.class < self.choices[worst].class;
            choice.confidence > Confidence::Unlikely && (adds_a_rail || is_better)
        })
    }

    fn most_urgent(&self, is_wanted: impl Fn(usize) -> bool) -> Option<usize> {
        (0..self.choices.len())
            .filter(|&index| self.states[index] == ChoiceState::Untried && is_wanted(index))
            .min_by_key(|&index| self.choices[index].urgency())
    }

    fn mark_started(&mut self, index: usize, now: Instant) {
        debug_assert_eq!(self.states[index], ChoiceState::Untried, "a choice is started twice");
        self.states[index] = ChoiceState::Running(now);
        self.started.push(index);
        self.unjoined.push((index, now));
    }

    fn start_in_plan(&mut self, index: usize, now: Instant) -> SearchAction {
        self.mark_started(index, now);
        SearchAction::Start(index, self.deadline)
    }

    /// Such an attempt has less time while others wait to start.
    fn start_beside_plan(&mut self, index: usize, now: Instant) -> SearchAction {
        self.mark_started(index, now);
        let untried = self.states.iter().filter(|state| **state == ChoiceState::Untried).count();
        let others_wait = self.running() + untried > self.most_at_once;
        // The kernel takes a second to give up on an address.
        let short = self.deadline.min(now + self.head_start * 12 / 5);
        SearchAction::Start(index, if others_wait { short } else { self.deadline })
    }

    /// The next moment at which [`Self::next_action`] may say something else by itself.
    fn next_change(&self, now: Instant) -> Option<Instant> {
        let of_attempts = self.states.iter().enumerate().flat_map(|(index, state)| match state {
            ChoiceState::Running(since) => {
                vec![*since + self.head_start, *since + self.patience(index)]
            }
            _ => Vec::new(),
        });
        let of_waves = self.widened_at.map(|time| time + self.head_start);
        of_attempts.chain(of_waves).chain([self.last_start]).filter(|&time| time > now).min()
    }
}

pub(super) fn is_out_of_resources(cause: &Error) -> bool {
    matches!(cause.kind(), ErrorKind::LockedMemory | ErrorKind::Overloaded)
}
