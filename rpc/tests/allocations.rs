//! In a program of its own, because it replaces the allocator.

use futures_util::{FutureExt, StreamExt, stream};
use verbline_rpc::{Endpoint, Streaming, Transport};

const CALLS: u64 = 1000;
const STREAMS: usize = 100;
/// Enough for a window to grow.
const ITEMS: usize = 2000;

#[verbline_rpc::service(name = "adder")]
trait Adder {
    async fn add(&self, left: u64, right: u64) -> u64;
    #[rpc(inline)]
    async fn add_inline(&self, left: u64, right: u64) -> u64;
    /// Gives `count` numbers, and then stays open.
    async fn watch(&self, count: u64) -> Streaming<u64>;
}

struct Sums;

impl Adder for Sums {
    async fn add(&self, left: u64, right: u64) -> u64 {
        left + right
    }

    async fn add_inline(&self, left: u64, right: u64) -> u64 {
        left + right
    }

    async fn watch(&self, count: u64) -> Streaming<u64> {
        Streaming::new(stream::iter(0..count).chain(stream::pending()))
    }
}

/// Both ends run on this thread, whose allocations are what is counted.
fn check(transport: Transport) -> Result<(), Box<dyn std::error::Error>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let endpoint = Endpoint::builder().transport(transport).build()?;
    let server =
        runtime.block_on(endpoint.server().add(AdderServer::new(Sums)).bind("127.0.0.1:0"))?;
    let client = AdderClient::new(runtime.block_on(endpoint.connect(server.local_addr()))?);
    let call_often = |is_inline| {
        runtime.block_on(async {
            for number in 0..CALLS {
                let sum = match is_inline {
                    true => client.add_inline(number, 1).await,
                    false => client.add(number, 1).await,
                };
                assert_eq!(sum, Ok(number + 1));
            }
        })
    };
    call_often(false);
    // The handler's future, and no task.
    for is_inline in [false, true] {
        let count = allocation_counter::measure(|| call_often(is_inline)).count_total;
        assert!((CALLS..CALLS + CALLS / 10).contains(&count), "{count}");
    }

    let mut idle = Vec::with_capacity(2 * STREAMS);
    let mut open_streams = || {
        runtime.block_on(async {
            for _ in 0..STREAMS {
                let mut numbers = client.watch(ITEMS as u64).await.expect("the call works");
                assert_eq!(numbers.by_ref().take(ITEMS).count().await, ITEMS);
                assert!(numbers.next().now_or_never().is_none());
                idle.push(numbers);
            }
        })
    };
    open_streams();
    let each = allocation_counter::measure(open_streams).bytes_current / STREAMS as i64;
    assert!(each < 2500, "an idle stream holds {each} bytes, at both ends together");
    Ok(())
}

#[test]
fn over_tcp_a_call_allocates_once_and_an_idle_stream_holds_no_buffer()
-> Result<(), Box<dyn std::error::Error>> {
    check(Transport::Tcp)
}

#[test]
#[ignore = "needs an RDMA device: run integration/test"]
fn over_rdma_a_call_allocates_once_and_an_idle_stream_holds_no_buffer()
-> Result<(), Box<dyn std::error::Error>> {
    check(Transport::Rdma)
}
