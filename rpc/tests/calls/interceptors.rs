//! Code around calls, at both ends.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tower::limit::ConcurrencyLimitLayer;
use tower::timeout::TimeoutLayer;
use verbline_rpc::{
    Bulk, Call, CallError, Connection, Context, Endpoint, Error, ErrorKind, Incoming, Next, Reply,
    Server, ServerBuilder,
};

use crate::fixture::*;

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{0} is not a token")]
struct BadToken(String);

struct User(String);

#[verbline_rpc::service(name = "mirror")]
trait Mirror {
    #[rpc(inline)]
    async fn user(&self, context: &Context) -> (Option<String>, Option<String>);
}

impl Mirror for () {
    async fn user(&self, context: &Context) -> (Option<String>, Option<String>) {
        let user = context.extension::<User>().map(|user| user.0.clone());
        (user, context.metadata("via").map(Into::into))
    }
}

async fn authorise(mut call: Call<Incoming>, next: Next) -> Result<Reply, Error> {
    let token = call.metadata("token").unwrap_or("nothing").to_owned();
    let user = token.strip_prefix("of ").ok_or_else(|| Error::refused(BadToken(token.clone())))?;
    call.set_extension(User(user.into()));
    next.run(call).await
}

async fn start(
    setup: Setup,
    change: impl FnOnce(ServerBuilder) -> ServerBuilder,
) -> (Server, Arc<Handler>, Connection) {
    let handler = Handler::new();
    let server = services(&setup.builder().build().unwrap(), &handler).add(MirrorServer::new(()));
    let server = change(server).bind(own_address()).await.unwrap();
    let connection = setup.builder().build().unwrap().connect(server.local_addr()).await.unwrap();
    (server, handler, connection.with_timeout(PATIENCE))
}

type Log = Arc<Mutex<Vec<String>>>;

/// Logs the call and its end, and adds its name to the metadata.
fn recorder<End: Send + 'static>(
    name: &'static str,
    log: &Log,
) -> impl Fn(Call<End>, Next) -> BoxFuture<'static, Result<Reply, Error>> + use<End> {
    let log = Arc::clone(log);
    move |mut call, next| {
        let log = Arc::clone(&log);
        Box::pin(async move {
            log.lock().push(format!("{name} {}", call.method()));
            let via = format!("{}{name}", call.metadata("via").unwrap_or_default());
            call.set_metadata("via", &via);
            let reply = next.run(call).await?;
            log.lock().push(format!("{name} {}", reply.is_service_error()));
            Ok(reply)
        })
    }
}

pub async fn they_wrap_the_call_in_order_and_see_method_peer_and_metadata(setup: Setup) {
    let log = Log::default();
    let name_peer = |mut call: Call<Incoming>, next: Next| {
        call.set_extension(User(call.peer().peer_addr.to_string()));
        next.run(call)
    };
    let (server, _, plain) = start(setup, |server| {
        server.intercept(recorder("c", &log)).intercept(recorder("d", &log)).intercept(name_peer)
    })
    .await;
    let address = server.local_addr();
    let connection = plain
        .with_interceptor(recorder("a", &log))
        .with_interceptor(recorder("b", &log))
        .with_interceptor(move |call, next| async move {
            assert_eq!(call.peer(), address.to_string());
            next.run(call).await.inspect(|reply| assert_eq!(reply.peer_addr(), address))
        });

    let own_address = plain.info().await.unwrap().local_addr.to_string();
    let seen = MirrorClient::new(connection.clone()).user().await;
    assert_eq!(seen, Ok((Some(own_address), Some("abcd".into()))));
    log.lock().clear();
    assert_eq!(SubjectClient::new(connection).halve(1).await, Err(CallError::Service(Odd(1))));
    let calls = ["a test.halve", "b test.halve", "c test.halve", "d test.halve"];
    assert_eq!(*log.lock(), [calls, ["d true", "c true", "b true", "a true"]].concat());
}

pub async fn a_refusal_is_typed_and_says_whether_the_call_ran(setup: Setup) {
    let regret = async |call: Call<Incoming>, next: Next| {
        assert_ne!(call.metadata("mood"), Some("panic"));
        let regrets = call.metadata("mood") == Some("regret");
        let reply = next.run(call).await;
        if regrets { Err(Error::refused("x".repeat(1000))) } else { reply }
    };
    let (_server, handler, stranger) =
        start(setup, |server| server.intercept(authorise).intercept(regret)).await;
    let refused = SubjectClient::new(stranger.clone()).keep(random_bulk(100_000)).await;
    let error = refused.clone().unwrap_err();
    assert_fails(refused, ErrorKind::Refused, false, &["test.keep", "nothing is not a token"]);
    assert_eq!((error.refusal(), error.refusal::<u8>()), (Some(BadToken("nothing".into())), None));
    assert_fails(stranger.ping(Bulk::new()).await, ErrorKind::Refused, false, &[]);
    assert!(handler.kept.lock().is_empty());

    let member = stranger.with_metadata("token", "of ann");
    assert_eq!(MirrorClient::new(member.clone()).user().await.unwrap().0.as_deref(), Some("ann"));
    let in_mood = async |mood| member.with_metadata("mood", mood).ping(Bulk::new()).await;
    assert_fails(in_mood("regret").await, ErrorKind::Refused, true, &["its value is left out"]);
    assert_fails(in_mood("panic").await, ErrorKind::HandlerPanicked, true, &[]);

    let shy = member.with_interceptor(|_, _| async { Err(Error::refused(BadToken("it".into()))) });
    assert_fails(shy.ping(Bulk::new()).await, ErrorKind::Refused, false, &["it is not a token"]);
}

pub async fn towers_layers_fit_at_both_ends(setup: Setup) {
    let (_server, handler, connection) =
        start(setup, |server| server.layer(ConcurrencyLimitLayer::new(1))).await;
    let client = SubjectClient::new(connection.clone());
    let hasty = connection.with_layer(TimeoutLayer::new(Duration::from_millis(50)));
    let behind = async {
        until(|| handler.started() == 1).await;
        assert_fails(hasty.ping(Bulk::new()).await, ErrorKind::Refused, true, &["timed out"]);
        handler.gate.add_permits(1);
    };
    assert_eq!(tokio::join!(client.hold(1), behind).0, Ok(1));
    let patient = SubjectClient::new(connection.with_layer(TimeoutLayer::new(PATIENCE)));
    assert_fails(patient.blow_up().await, ErrorKind::HandlerPanicked, true, &[]);
}

#[tokio::test(start_paused = true)]
async fn the_deadline_holds_for_an_interceptor_that_hangs() {
    let server = Endpoint::builder().build().unwrap().server().in_memory().unwrap();
    let stuck = server.connect_in_memory().with_interceptor(|_, _| std::future::pending());
    assert_fails(
        stuck.ping(Bulk::new()).await,
        ErrorKind::DeadlineExceeded,
        true,
        &["interceptors"],
    );
}
