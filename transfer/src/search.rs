//! Asks a cluster's namenodes which of them leads, and learns of more from their answers.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};
use verbline_protocol::{Failure, GroupClient, GroupView, Role};
use verbline_rpc::{Connection, Endpoint};

/// Between two questions to one member.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a search goes on once a member has said that it does not lead.
const ELECTION_WAIT: Duration = Duration::from_secs(3);
/// More than a group can have. Beyond this, the addresses that were named longest ago are dropped.
const MOST_LEARNT: usize = 16;

/// The addresses of the namenodes: those in the settings, and those that their answers have named.
pub(crate) struct Members {
    pub endpoint: Endpoint,
    given: Vec<String>,
    learnt: Mutex<Vec<String>>,
}

/// What each address has said last. `None` until it has answered or failed.
#[derive(Default)]
struct Answers(BTreeMap<String, Option<Result<GroupView, Failure>>>);

async fn ask(connection: Connection, delay: Duration) -> (Connection, Result<GroupView, Failure>) {
    if !delay.is_zero() {
        sleep(delay).await;
    }
    let view = GroupClient::new(connection.clone()).view().await;
    (connection, view.map_err(Failure::from))
}

impl Members {
    pub fn new(endpoint: Endpoint, given: Vec<String>) -> Self {
        Self { endpoint, given, learnt: Mutex::default() }
    }

    pub fn addresses(&self) -> Vec<String> {
        [&self.given[..], &self.learnt.lock()].concat()
    }

    pub fn is_single_namenode(&self) -> bool {
        self.given.len() + self.learnt.lock().len() == 1
    }

    pub fn learn(&self, view: &GroupView) {
        if view.members.len() == 1 {
            return;
        }
        let mut learnt = self.learnt.lock();
        for member in view.members.iter().take(MOST_LEARNT) {
            if !self.given.contains(&member.address) {
                learnt.retain(|address| *address != member.address);
                learnt.push(member.address.clone());
            }
        }
        let excess = learnt.len().saturating_sub(MOST_LEARNT);
        learnt.drain(..excess);
    }

    /// Asks all members until one says that it leads. The connection that it returns was opened
    /// after that lead began, as far as this end can tell.
    pub async fn find_leader(&self) -> Result<(Connection, GroupView), Failure> {
        let mut answers = Answers::default();
        let mut questions = FuturesUnordered::new();
        let mut deadline = None;
        loop {
            for address in self.addresses() {
                if let Entry::Vacant(unasked) = answers.0.entry(address) {
                    questions.push(ask(self.endpoint.connect_lazy(unasked.key()), Duration::ZERO));
                    unasked.insert(None);
                }
            }
            let next = match deadline.filter(|_| !answers.may_be_connecting_to_leader()) {
                Some(deadline) => timeout_at(deadline, questions.next()).await.ok().flatten(),
                None => questions.next().await,
            };
            let Some((connection, answer)) = next else { return Err(answers.into_failure()) };
            let address = connection.address().to_owned();
            if let Ok(view) = &answer {
                self.learn(view);
                if view.role == Role::Active {
                    // A member that has answered before did not lead when this connection was made.
                    let is_new = answers.0.get(&address).is_some_and(Option::is_none);
                    let connection =
                        if is_new { connection } else { self.endpoint.connect_lazy(&address) };
                    return Ok((connection, view.clone()));
                }
                deadline.get_or_insert(Instant::now() + ELECTION_WAIT);
                questions.push(ask(connection, POLL_INTERVAL));
            }
            answers.0.insert(address, Some(answer));
        }
    }

    /// Ends once a member leads in a term after `term`, or all that answer have long been without a
    /// leader.
    pub async fn await_end_of_lead(self: Arc<Self>, term: u64) {
        let first_question = |address| ask(self.endpoint.connect_lazy(address), Duration::ZERO);
        let mut questions: FuturesUnordered<_> =
            self.addresses().into_iter().map(first_question).collect();
        let mut leaderless_since = None;
        while let Some((connection, answer)) = questions.next().await {
            match answer {
                Ok(view) if view.role == Role::Active && view.term > term => return,
                Ok(view) if view.has_leader => leaderless_since = None,
                Ok(_) => {
                    let since = leaderless_since.get_or_insert(Instant::now());
                    if since.elapsed() > ELECTION_WAIT {
                        return;
                    }
                }
                Err(_) => {}
            }
            questions.push(ask(connection, 2 * POLL_INTERVAL));
        }
        std::future::pending().await
    }
}

impl Answers {
    /// Whether a member knows of a leader while another has yet to answer. The search then outlasts
    /// its deadline: a handshake may take longer than an election, and has a limit of its own.
    fn may_be_connecting_to_leader(&self) -> bool {
        let mut views = self.0.values().flatten().flatten();
        self.0.values().any(Option::is_none) && views.any(|view| view.has_leader)
    }

    /// A member's own failure if it is the only one, or if all have failed for good. Otherwise a
    /// silence that lists what each has said.
    fn into_failure(self) -> Failure {
        let failures: Vec<_> =
            self.0.values().flatten().filter_map(|answer| answer.as_ref().err()).collect();
        let is_final = failures.iter().all(|failure| !failure.verdict.is_transient());
        if failures.len() == self.0.len()
            && (is_final || self.0.len() == 1)
            && let Some(&first) = failures.first()
        {
            return first.clone();
        }
        let mut text = String::from("no namenode is active");
        for (address, answer) in self.0 {
            let reason = match answer {
                Some(Ok(view)) => view.refusal.unwrap_or_default(),
                Some(Err(failure)) => failure.cause.to_string(),
                None => "it does not answer".into(),
            };
            text += &format!("\n  {address}: {reason}");
        }
        Failure::silence(text)
    }
}
