//! A role for tests and fuzzing: it admits what a server could, and keeps what arrives.

use std::task::Context;

use super::exchange::Exchange;
use super::{Activity, CallId, Heading, Outbox, Role};
use crate::codec::Payload;
use crate::{Error, Limits};

pub(crate) struct Collector(pub Vec<(CallId, Payload)>);

impl Collector {
    pub fn exchange() -> Exchange<Self> {
        Exchange::new(Self(Vec::new()), false)
    }

    pub fn delivered(exchange: &Exchange<Self>) -> &[(CallId, Payload)] {
        &exchange.role.0
    }
}

impl Role for Collector {
    type Ticket = ();

    fn admit(
        &mut self,
        _: &mut Outbox,
        _: CallId,
        _: &Heading<'_>,
        length: u64,
    ) -> Result<Option<()>, Error> {
        Ok((length <= Limits::default().message_size as u64).then_some(()))
    }

    fn deliver(&mut self, _: &mut Outbox, id: CallId, (): (), payload: Payload) {
        self.0.push((id, payload));
    }

    fn ended_by_peer(&mut self, _: &mut Outbox, _: CallId, _: Option<()>, _: Option<Error>) {}

    fn peer_said_goodbye(&mut self) {}

    fn poll_work(&mut self, _: &mut Context<'_>, _: &mut Outbox) -> Activity {
        Activity::Finished
    }
}
