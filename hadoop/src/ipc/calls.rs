//! The calls of a client that has been let in. They run side by side in the connection's task, and
//! answers that are ready together leave in one write.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use prost::Message;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;
use verbline_protocol::RequestId;

use super::frames::{Frame, Frames, PING, put_answer};
use super::{Call, Peer, Service};
use crate::messages::ipc::{MethodHeader, RequestHeader};
use crate::{Exception, Outcome, classes};

/// Clients close an idle connection sooner, or keep it busy.
const IDLE_TIME: Duration = Duration::from_secs(10 * 60);
/// Up to this, a request needs no leave to take its memory.
const SMALL_REQUEST: usize = 1 << 10;
/// No further call is looked at until so many bytes of answers have been sent.
const MOST_UNSENT: usize = 64 << 10;

type Answer = (RequestHeader, Outcome<Vec<u8>>);

impl Call {
    /// A client that sends no id of its own gets a new one with each call, so nothing is taken for a
    /// retry.
    pub(crate) fn parse(header: &RequestHeader, mut body: Bytes) -> Outcome<Self> {
        let method = MethodHeader::decode_length_delimited(&mut body)?.method;
        let client = Uuid::from_slice(&header.client_id).unwrap_or_else(|_| Uuid::new_v4());
        let request = RequestId { client, call: header.call_id.cast_unsigned().into() };
        Ok(Self { method, request, arguments: body })
    }
}

async fn carry_out<S: Service>(service: &S, peer: &Peer<S::Identity>, frame: Frame) -> Answer {
    let Frame { header, body } = frame;
    let outcome = async {
        let busy = || {
            let text = "it has as many requests in hand as ipc.limits.buffered-bytes has room for";
            Exception::new(classes::RETRIABLE, text)
        };
        let memory = (body.len() > SMALL_REQUEST).then(|| service.gate().take_memory(body.len()));
        let _memory = memory.map(|memory| memory.ok_or_else(busy)).transpose()?;
        service.check_standing(&peer.identity)?;
        service.call(peer, Call::parse(&header, body)?).await
    };
    let outcome = outcome.await;
    (header, outcome)
}

/// A namenode takes no change over a connection that is older than its lead. So one that sends its
/// client elsewhere also closes the connection, which the client would otherwise use again.
fn ends_connection(outcome: &Outcome<Vec<u8>>) -> bool {
    let classes = [classes::STANDBY, classes::INVALID_TOKEN];
    outcome.as_ref().is_err_and(|exception| classes.contains(&exception.class))
}

pub(super) async fn serve<S: Service>(
    service: &S,
    frames: &mut Frames,
    peer: &Peer<S::Identity>,
    stopping: &CancellationToken,
) -> io::Result<()> {
    let most_calls = service.gate().limits().calls_in_flight;
    let mut running = FuturesUnordered::new();
    let mut unsent = Vec::new();
    let mut is_open = true;
    let mut last_frame = Instant::now();
    let mut idle_check = std::pin::pin!(sleep_until(last_frame + IDLE_TIME));
    let mut stopped = std::pin::pin!(stopping.cancelled());
    let mut ended = Ok(());
    while is_open || !running.is_empty() {
        tokio::select! {
            biased;
            () = &mut stopped, if is_open => is_open = false,
            frame = frames.next(), if is_open && running.len() < most_calls => {
                last_frame = Instant::now();
                match frame {
                    Ok(Some(frame)) if frame.header.call_id == PING => {}
                    Ok(Some(frame)) => running.push(carry_out(service, peer, frame)),
                    end => {
                        is_open = false;
                        ended = end.map(drop);
                    }
                }
            }
            Some(first) = running.next() => {
                let mut ready = Some(first);
                while let Some((header, outcome)) = ready.take() {
                    is_open &= !ends_connection(&outcome);
                    put_answer(&mut unsent, header, outcome);
                    if unsent.len() < MOST_UNSENT {
                        ready = running.next().now_or_never().flatten();
                    }
                }
                if let Err(error) = frames.send(&std::mem::take(&mut unsent)).await {
                    // A change that has begun must still reach the audit log.
                    running.for_each(async |_| ()).await;
                    return Err(error);
                }
            }
            () = &mut idle_check, if running.is_empty() => {
                is_open &= last_frame.elapsed() < IDLE_TIME;
                idle_check.as_mut().reset(last_frame + IDLE_TIME);
            }
        }
    }
    ended
}
