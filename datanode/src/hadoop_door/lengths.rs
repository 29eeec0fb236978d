//! The one method of Hadoop's IPC that a datanode has: a reader asks how long a block is that is
//! being written. It proves its ticket for that block when it connects.

use std::net::IpAddr;

use prost::Message;
use verbline_hadoop::ipc::{Call, Peer, Service};
use verbline_hadoop::messages::Number;
use verbline_hadoop::messages::transfer::GetVisibleLength;
use verbline_hadoop::{Exception, Gate, Outcome, Ticket, classes};
use verbline_protocol::{Addressee, ErrorKind, ReplicaState};

use super::HadoopDoor;
use crate::guard::Caller;

impl Service for HadoopDoor {
    /// `None` under `ipc.auth=none`.
    type Identity = Option<Ticket>;

    fn gate(&self) -> &Gate {
        &self.gate
    }

    fn believe(&self, _: String) -> Option<Ticket> {
        None
    }

    fn find_token(&self, identifier: &[u8]) -> Outcome<(Option<Ticket>, [u8; 32])> {
        let (ticket, password) = Ticket::to_be_proved(identifier, &self.gate)?;
        Ok((Some(ticket), password))
    }

    fn check_standing(&self, ticket: &Option<Ticket>) -> Outcome<()> {
        Ok(ticket.iter().try_for_each(|ticket| ticket.check_holder(&self.gate))?)
    }

    fn note_stranger(&self, address: IpAddr) {
        tracing::warn!("a Hadoop client at {address} has proved no block token");
    }

    async fn call(&self, peer: &Peer<Option<Ticket>>, call: Call) -> Outcome<Vec<u8>> {
        if call.method != "getReplicaVisibleLength" {
            return Err(Exception::no_such_method(&call.method));
        }
        let asked = call.arguments::<GetVisibleLength>()?.block;
        let block = asked.to_own();
        let caller = Caller {
            user: peer.identity.as_ref().and_then(Ticket::user),
            to: Addressee { cluster: asked.cluster()?, datanode: self.replicas.store.id },
            token: peer.identity.as_ref().map(|ticket| &ticket.token),
        };
        // If every datanode says that it has none, the client takes the block for empty. So one
        // that is unsure must fail in another way.
        let replica =
            self.replicas.visible_replica(caller, block.id, block.stamp)?.ok_or_else(|| {
                let text = format_args!("the write of {} has not come here", block.id);
                Exception::new(classes::REPLICA_NOT_FOUND, text)
            })?;
        if !matches!(replica.state, ReplicaState::Writing | ReplicaState::Finalized) {
            let text = format_args!("its replica of {} may lack bytes that were flushed", block.id);
            return Err(ErrorKind::Unavailable.because(text).into());
        }
        Ok(Number { value: replica.block.length }.encode_to_vec())
    }
}
