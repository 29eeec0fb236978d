//! The connections to the other members, and what each has last said of itself. Nothing that is
//! stored or answered depends on that; it is for people, and for choosing a successor.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::Mutex;
use verbline_protocol::{ErrorKind, FsError, FsResult, GroupClient, GroupView};
use verbline_rpc::{Connection, Connectivity, Endpoint};

use crate::log_entry::Member;

pub(super) struct MemberContacts {
    pub endpoint: Endpoint,
    /// This and `statuses` are by address.
    connections: Mutex<BTreeMap<String, Connection>>,
    statuses: Mutex<BTreeMap<String, FsResult<MemberStatus>>>,
}

#[derive(Clone)]
pub(super) struct MemberStatus {
    pub view: GroupView,
    /// How many of the edits that this member had applied when it asked, the other had not.
    pub lag: u64,
}

impl MemberContacts {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, connections: Mutex::default(), statuses: Mutex::default() }
    }

    /// A connection that has failed is replaced at once. Heartbeats pace the tries already, and a
    /// back-off would keep a member that is back waiting.
    pub fn connect(&self, address: &str) -> Connection {
        let mut connections = self.connections.lock();
        let usable = connections.get(address);
        if let Some(usable) =
            usable.filter(|known| !matches!(known.state(), Connectivity::Failing(_)))
        {
            return usable.clone();
        }
        let new = self.endpoint.connect_lazy(address);
        connections.insert(address.to_owned(), new.clone());
        new
    }

    pub fn keep_only(&self, addresses: &BTreeSet<String>) {
        self.connections.lock().retain(|address, _| addresses.contains(address));
        self.statuses.lock().retain(|address, _| addresses.contains(address));
    }

    /// Asks the member at `address` for its view, and keeps the answer. `last_edit` is this
    /// member's.
    pub async fn probe(
        &self,
        address: &str,
        last_edit: u64,
        limit: Duration,
    ) -> FsResult<MemberStatus> {
        let view = GroupClient::new(self.connect(address)).with_timeout(limit).view().await;
        let status = view
            .map_err(FsError::from)
            .map(|view| MemberStatus { lag: last_edit.saturating_sub(view.last_edit), view });
        self.statuses.lock().insert(address.to_owned(), status.clone());
        status
    }

    /// What `member` has last said of itself, or why that is not known.
    pub fn status_of(&self, member: &Member) -> FsResult<MemberStatus> {
        let unasked = || Err(ErrorKind::Unavailable.because("it has not answered yet"));
        let status = self.statuses.lock().get(&member.address).cloned().unwrap_or_else(unasked)?;
        if status.view.id != member.id {
            return Err(
                ErrorKind::Unavailable.because("the namenode there has another name folder")
            );
        }
        Ok(status)
    }
}
