//! The calls of a client that has been let in. They run side by side in the connection's task, and
//! answers that are ready together leave in one write.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::frames::{Frame, FramedSocket, PING_CALL_ID, put_answer};
use super::service::{Call, Peer, Service};
use crate::messages::ipc::RequestHeader;
use crate::{Exception, Outcome, classes};

/// Clients close an idle connection sooner, or keep it busy.
const IDLE_TIME: Duration = Duration::from_secs(10 * 60);
/// A request of up to so many bytes is not counted against the budget of memory.
const SMALL_REQUEST: usize = 1 << 10;
/// Answers that are ready are gathered into one write until it has so many bytes.
const MOST_UNSENT: usize = 64 << 10;

struct Answer {
    request: RequestHeader,
    outcome: Outcome<Vec<u8>>,
}

async fn answer<S: Service>(service: &S, peer: &Peer<S::Identity>, frame: Frame) -> Answer {
    let Frame { header, body } = frame;
    let outcome = run_call(service, peer, &header, body).await;
    Answer { request: header, outcome }
}

async fn run_call<S: Service>(
    service: &S,
    peer: &Peer<S::Identity>,
    header: &RequestHeader,
    body: Bytes,
) -> Outcome<Vec<u8>> {
    let busy = || {
        let text = "it has as many requests in hand as ipc.limits.buffered-bytes has room for";
        Exception::new(classes::RETRIABLE, text)
    };
    let _reservation = if body.len() > SMALL_REQUEST {
        Some(service.gate().memory.try_reserve(body.len()).ok_or_else(busy)?)
    } else {
        None
    };
    service.check_standing(&peer.identity)?;
    service.call(peer, Call::parse(header, body)?).await
}

/// A namenode takes no change over a connection that was made before it became the leader. So a
/// standby that refuses a call also closes the connection, which the client would otherwise use
/// again. A connection whose token has ended is of no more use either.
fn ends_connection(outcome: &Outcome<Vec<u8>>) -> bool {
    let classes = [classes::STANDBY, classes::INVALID_TOKEN];
    outcome.as_ref().is_err_and(|exception| classes.contains(&exception.class))
}

/// Answers calls until the client closes or stays idle, an answer ends the connection, or the
/// daemon is `stopping`.
///
/// Each of those only stops the reading of frames. A call that has been read always runs to its
/// end, even if its answer cannot be sent, since [`Service::call`] must not be cancelled.
pub(super) async fn serve<S: Service>(
    service: &S,
    frames: &mut FramedSocket,
    peer: &Peer<S::Identity>,
    stopping: &CancellationToken,
) -> io::Result<()> {
    let most_calls = service.gate().limits().calls_in_flight;
    let mut running = FuturesUnordered::new();
    let mut unsent = Vec::new();
    let mut is_reading = true;
    let mut last_frame = Instant::now();
    let mut idle_check = std::pin::pin!(sleep_until(last_frame + IDLE_TIME));
    let mut stopped = std::pin::pin!(stopping.cancelled());
    let mut ended = Ok(());
    while is_reading || !running.is_empty() {
        debug_assert!(unsent.is_empty(), "no answer is held back across a wait");
        tokio::select! {
            biased;
            () = &mut stopped, if is_reading => is_reading = false,
            frame = frames.next(), if is_reading && running.len() < most_calls => {
                last_frame = Instant::now();
                match frame {
                    Ok(Some(frame)) if frame.header.call_id == PING_CALL_ID => {}
                    Ok(Some(frame)) => running.push(answer(service, peer, frame)),
                    end => {
                        is_reading = false;
                        ended = end.map(drop);
                    }
                }
            }
            Some(first) = running.next() => {
                let mut ready = Some(first);
                while let Some(Answer { request, outcome }) = ready.take() {
                    is_reading &= !ends_connection(&outcome);
                    put_answer(&mut unsent, request, outcome);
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
                is_reading &= last_frame.elapsed() < IDLE_TIME;
                idle_check.as_mut().reset(last_frame + IDLE_TIME);
            }
        }
    }
    ended
}
