//! The connections to the other members, and what each has last said of itself. Nothing that is
//! stored or answered depends on that; it is for people, and for choosing a successor.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::Mutex;
use verbline_protocol::{ErrorKind, FsError, FsResult, GroupClient, GroupView};
use verbline_rpc::{Connection, Connectivity, Endpoint};

use crate::entry::Member;

pub(super) struct Contacts {
    pub endpoint: Endpoint,
    /// These are by address.
    connections: Mutex<BTreeMap<String, Connection>>,
    words: Mutex<BTreeMap<String, FsResult<Word>>>,
}

#[derive(Clone)]
pub(super) struct Word {
    pub view: GroupView,
    /// How many of the edits that this member had applied when it asked, the other had not.
    pub lag: u64,
}

impl Contacts {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, connections: Mutex::default(), words: Mutex::default() }
    }

    /// The heartbeats pace the tries to connect, so no back-off keeps a member that is back waiting.
    pub fn connection(&self, address: &str) -> Connection {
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
        self.words.lock().retain(|address, _| addresses.contains(address));
    }

    /// `last_edit` is this member's own.
    pub async fn ask(&self, address: &str, last_edit: u64, limit: Duration) -> FsResult<Word> {
        let view = GroupClient::new(self.connection(address)).with_timeout(limit).view().await;
        let word = view
            .map_err(FsError::from)
            .map(|view| Word { lag: last_edit.saturating_sub(view.last_edit), view });
        self.words.lock().insert(address.to_owned(), word.clone());
        word
    }

    /// Or why there is none.
    pub fn word_of(&self, member: &Member) -> FsResult<Word> {
        let unasked = || Err(ErrorKind::Unavailable.because("it has not answered yet"));
        let word = self.words.lock().get(&member.address).cloned().unwrap_or_else(unasked)?;
        if word.view.id != member.id {
            return Err(
                ErrorKind::Unavailable.because("the namenode there has another name folder")
            );
        }
        Ok(word)
    }
}
