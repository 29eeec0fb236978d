//! What differs between the two ends of a connection.

use super::exchange::Exchange;
use super::frame::Head;
use super::ids::CallId;
use super::streams::Streams;
use crate::Error;
use crate::codec::Payload;

/// The client's or the server's account of calls.
pub(crate) trait Role: Send + 'static {
    /// A request or a reply has begun. The role passes it to the inbox, unless it is refused.
    fn on_head(
        &mut self,
        exchange: &mut Exchange,
        streams: &mut Streams,
        head: &Head<'_>,
    ) -> Result<(), Error>;

    /// The last piece of a request or a reply has come.
    fn on_payload(
        &mut self,
        exchange: &mut Exchange,
        streams: &mut Streams,
        id: CallId,
        payload: Payload,
    );

    /// The peer has cancelled the call, or failed it with `error`.
    fn on_ended_by_peer(
        &mut self,
        exchange: &mut Exchange,
        streams: &mut Streams,
        id: CallId,
        error: Option<Error>,
    );

    fn on_goodbye(&mut self, exchange: &mut Exchange);

    /// Does what is due, and asks for its next timeout. An error ends the connection.
    fn on_timeout(&mut self, exchange: &mut Exchange, streams: &mut Streams) -> Result<(), Error>;

    /// The connection has ended with `cause`.
    fn on_closed(&mut self, exchange: &mut Exchange, cause: &Error);

    fn calls_in_flight(&self) -> usize;

    /// Whether a message that was just queued is unlikely to be followed by others soon. It is then
    /// sent at once, and not left for the driver to gather.
    fn is_alone(&self) -> bool;

    /// Whether the connection closes once its work is done.
    fn is_winding_down(&self) -> bool;

    /// While winding down, takes the next step. True once there is nothing more to do.
    fn wind_down(&mut self, exchange: &mut Exchange, streams: &Streams) -> bool;
}
