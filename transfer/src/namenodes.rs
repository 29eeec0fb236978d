//! Sends each call to the namenode that leads, and finds that again when the lead moves.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use verbline_protocol::{ErrorKind, Failure, FilesClient, FsError, GroupClient, Verdict};
use verbline_rpc::{CallError, Connection, Endpoint};

use crate::search::Members;

/// A call that takes this long has the other members asked whether the lead has ended. A leader
/// that is frozen or cut off would not say so.
const SLOW_CALL: Duration = Duration::from_millis(500);
/// How often a leader that is in use is asked who the members are.
const REFRESH: Duration = Duration::from_secs(30);

type Search = Shared<BoxFuture<'static, Result<Arc<Leader>, Failure>>>;

/// The namenodes of one cluster. No connection is made until it is needed.
pub struct Namenodes {
    members: Arc<Members>,
    /// All calls share it. It is replaced when it fails, or when its leader does.
    search: Mutex<Search>,
}

/// The member that has last said that it leads.
pub struct Leader {
    /// It was opened after the lead began, as a change requires.
    pub files: FilesClient,
    /// For leases, on a connection that other calls cannot fill. It is made when first needed.
    pub renewals: FilesClient,
    /// Completes once the other members say that it leads no more. It runs only while calls wait.
    end_of_lead: Shared<BoxFuture<'static, ()>>,
    refreshed: Mutex<Instant>,
}

impl Leader {
    /// For its other services.
    pub fn connection(&self) -> Connection {
        self.files.connection().clone()
    }
}

fn new_search(members: &Arc<Members>) -> Search {
    let members = Arc::clone(members);
    let search = async move {
        let (connection, view) = members.find_leader().await?;
        let address = connection.address().to_owned();
        Ok(Arc::new(Leader {
            renewals: FilesClient::new(members.endpoint.connect_lazy(&address)),
            files: FilesClient::new(connection),
            end_of_lead: members.await_end_of_lead(view.term).boxed().shared(),
            refreshed: Mutex::new(Instant::now()),
        }))
    };
    search.boxed().shared()
}

impl Namenodes {
    /// Any one of the members' `addresses` is enough, while that member answers.
    pub fn new(endpoint: Endpoint, addresses: impl IntoIterator<Item = impl ToString>) -> Self {
        let addresses = addresses.into_iter().map(|address| address.to_string()).collect();
        let members = Arc::new(Members::new(endpoint, addresses));
        Self { search: Mutex::new(new_search(&members)), members }
    }

    /// Those that it was given, and then those that it has learnt.
    pub fn addresses(&self) -> Vec<String> {
        self.members.addresses()
    }

    /// The known leader, or else the outcome of a search, which dials the members. That waits a few
    /// seconds for an election, and not at all for members that refuse to connect.
    pub async fn leader(&self) -> Result<Arc<Leader>, Failure> {
        let search = {
            let search = self.search.lock();
            if let Some(Ok(leader)) = search.peek() {
                return Ok(Arc::clone(leader));
            }
            search.clone()
        };
        let found = search.await;
        if found.is_err() {
            self.start_afresh_if(Result::is_err);
        }
        found
    }

    fn start_afresh_if(&self, is_outdated: impl FnOnce(&Result<Arc<Leader>, Failure>) -> bool) {
        let mut search = self.search.lock();
        if search.peek().is_some_and(is_outdated) {
            *search = new_search(&self.members);
        }
    }

    /// One try. If it fails in a way that may pass, the call may or may not have taken effect.
    pub async fn call<T, F>(&self, call: impl FnOnce(Arc<Leader>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, CallError<FsError>>>,
    {
        let leader = self.leader().await?;
        self.refresh_if_due(&leader);
        let outcome = tokio::select! {
            biased;
            outcome = call(Arc::clone(&leader)) => outcome,
            () = self.await_end_of_lead(&leader) => {
                let cause = ErrorKind::NotLeader.because("the namenode has lost the lead");
                Err(CallError::Service(cause))
            }
        };
        outcome.map_err(|error| {
            let has_moved =
                matches!(&error, CallError::Service(cause) if cause.kind() == ErrorKind::NotLeader);
            let failure = Failure::from(error);
            if has_moved || matches!(failure.verdict, Verdict::Disconnected | Verdict::Silent) {
                self.start_afresh_if(|found| {
                    found.as_ref().is_ok_and(|found| Arc::ptr_eq(found, &leader))
                });
            }
            failure
        })
    }

    async fn await_end_of_lead(&self, leader: &Leader) {
        if self.members.is_single_namenode() {
            return std::future::pending().await;
        }
        sleep(SLOW_CALL).await;
        leader.end_of_lead.clone().await;
    }

    /// Asks the leader who the members are, in the background. The group may have grown, and once
    /// its leader has gone it may be too late to ask.
    fn refresh_if_due(&self, leader: &Leader) {
        let now = Instant::now();
        let mut refreshed = leader.refreshed.lock();
        if now < *refreshed + REFRESH {
            return;
        }
        *refreshed = now;
        let members = Arc::clone(&self.members);
        let group = GroupClient::new(leader.connection());
        tokio::spawn(async move {
            if let Ok(view) = group.view().await {
                members.learn(&view);
            }
        });
    }
}
