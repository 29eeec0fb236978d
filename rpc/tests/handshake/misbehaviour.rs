//! Whole conversations, damaged at random, against a real server and a real client.

use std::cell::Cell;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use verbline_rpc::Bulk;

use crate::fixture::*;

thread_local! {
    static PANICS: Cell<usize> = const { Cell::new(0) };
}

/// Tokio catches a task's panic, so they are counted where they happen.
fn count_panics() {
    static HOOK: std::sync::Once = std::sync::Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            report(panic);
        }));
    });
}

fn damage(mut bytes: Vec<u8>, random: &mut fastrand::Rng) -> Vec<u8> {
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..bytes.len());
        let length = random.usize(1..40);
        let end = bytes.len().min(at + length);
        match random.u8(..5) {
            0 => bytes.truncate(at + 1),
            1 => bytes[at..end.min(at + 4)].fill(0xff),
            2 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            3 => bytes[at] = random.u8(..20),
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
    }
    bytes
}

fn fragment(id: u64, offset: u32, data: &[u8]) -> Vec<u8> {
    frame(4, &[&id.to_le_bytes()[..], &[0; 6], &offset.to_le_bytes(), data].concat())
}

#[tokio::test]
async fn no_damaged_conversation_harms_a_server() {
    count_panics();
    let (endpoint, server) = serve(builder()).await;
    let steady = builder().build().unwrap().connect(server.local_addr()).await.unwrap();
    let conversation = [
        client_handshake(),
        request(1, "verbline.ping", 14, &[1, 4]),
        hold(2),
        fragment(1, 4, &argument("payload", BULK, b"cd")),
        frame(6, &[]),
        fragment(1, 2, b"ab"),
        frame(5, &2_u64.to_le_bytes()),
        produce(3, &[9]),
    ]
    .concat();
    let mut intact = send(&server, &conversation).await;
    logged("produced").await;
    intact.shutdown().await.unwrap();
    assert!(last_words(intact).await.contains("abcd"));

    for seed in 0..1500 {
        let mut stream =
            send(&server, &damage(conversation.clone(), &mut fastrand::Rng::with_seed(seed))).await;
        let _ = stream.shutdown().await;
        last_words(stream).await;
        assert_eq!(
            (steady.ping(Bulk::new()).await, PANICS.get()),
            (Ok(Bulk::new()), 0),
            "seed {seed}"
        );
    }
    until(|| endpoint.stats().connections.len() == 1).await;
}

#[tokio::test]
async fn no_damaged_conversation_harms_a_client() {
    count_panics();
    let reply =
        frame(2, &[&0_u64.to_le_bytes()[..], &14_u32.to_le_bytes(), &[0, 0, 1, 4]].concat());
    let answers =
        [frame(6, &[]), reply, fragment(0, 2, &body(b"abcd", &[BULK])), frame(8, &[])].concat();
    let endpoint = builder().build().unwrap();
    for seed in 0..1000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (opening, answers) = match seed {
            0 => (opening(), answers.clone()),
            _ if seed % 2 == 0 => (damage(opening(), random), Vec::new()),
            _ => (opening(), damage(answers.clone(), random)),
        };
        let counted = endpoint.clone();
        let calls_before = endpoint.stats().traffic.calls;
        let address = fake_server(async move |mut stream| {
            let _ = stream.write_all(&opening).await;
            until(|| answers.is_empty() || counted.stats().traffic.calls > calls_before).await;
            let _ = stream.write_all(&answers).await;
            let _ = stream.shutdown().await;
            last_words(stream).await;
        });
        let result = endpoint
            .connect_lazy(address.await)
            .with_timeout(Duration::from_secs(60))
            .ping(Bulk::new())
            .await;
        assert!(seed > 0 || result.as_ref().is_ok_and(|value| **value == *b"abcd"), "{result:?}");
        assert!(
            !result.is_err_and(|error| error.kind() == verbline_rpc::ErrorKind::DeadlineExceeded)
                && PANICS.get() == 0,
            "seed {seed}"
        );
    }
    until(|| endpoint.stats().connections.is_empty()).await;
}
