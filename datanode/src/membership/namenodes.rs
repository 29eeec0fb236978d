//! What the links to a group's namenodes share: the addresses, which namenodes have a link or have
//! refused this datanode, and the epoch before which no order counts.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use tokio::sync::watch;
use verbline_protocol::{MembershipClient, Registration};

pub(crate) struct KnownNamenodes {
    /// The addresses in the settings.
    given: Vec<String>,
    /// Those that the leader has named.
    pub(super) learnt: watch::Sender<Vec<String>>,
    /// The latest epoch that orders have come from. It is locked while orders are accepted.
    pub(super) epoch: Mutex<u64>,
    /// One entry for each [`LinkPermit`], by the namenode's id, since two addresses may lead to
    /// one. It is `Some` from the registration until the stop is announced.
    linked: Mutex<BTreeMap<u64, Option<Registered>>>,
    /// The addresses whose last answer was a refusal for good.
    refusing: Mutex<BTreeSet<String>>,
}

/// A namenode that has taken this datanode's registration.
pub(super) struct Registered {
    pub namenode: MembershipClient,
    pub registration: Registration,
}

/// The sole right to register with one namenode. A second link would undo the first's registration.
pub(super) struct LinkPermit<'a> {
    namenodes: &'a KnownNamenodes,
    id: u64,
}

impl KnownNamenodes {
    pub fn new(given: Vec<String>) -> Self {
        Self {
            given,
            learnt: watch::Sender::default(),
            epoch: Mutex::new(0),
            linked: Mutex::default(),
            refusing: Mutex::default(),
        }
    }

    pub(super) fn addresses(&self) -> BTreeSet<String> {
        self.given.iter().chain(&*self.learnt.borrow()).cloned().collect()
    }

    /// Notes whether the one at `address` refuses this datanode for good. Returns whether all do.
    pub(super) fn note_refusal(&self, address: &str, refuses: bool) -> bool {
        let mut refusing = self.refusing.lock();
        if refuses {
            refusing.insert(address.to_owned());
        } else {
            refusing.remove(address);
        }
        self.addresses().is_subset(&refusing)
    }

    /// `None` if another link leads to the namenode with this `id`.
    pub(super) fn try_link(&self, id: u64) -> Option<LinkPermit<'_>> {
        let mut linked = self.linked.lock();
        let Entry::Vacant(unlinked) = linked.entry(id) else { return None };
        unlinked.insert(None);
        Some(LinkPermit { namenodes: self, id })
    }

    /// Gives each registration once, so that no namenode is told of the stop twice.
    pub(super) fn take_registrations(&self) -> Vec<Registered> {
        self.linked.lock().values_mut().filter_map(Option::take).collect()
    }
}

impl LinkPermit<'_> {
    pub fn note_registered(&self, registered: Registered) {
        self.namenodes.linked.lock().insert(self.id, Some(registered));
    }
}

impl Drop for LinkPermit<'_> {
    fn drop(&mut self) {
        self.namenodes.linked.lock().remove(&self.id);
    }
}
