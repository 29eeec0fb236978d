//! In a program of its own, because it replaces the allocator.

use verbline_rpc::{Endpoint, Transport};

const CALLS: u64 = 1000;

#[verbline_rpc::service(name = "adder")]
trait Adder {
    async fn add(&self, left: u64, right: u64) -> u64;
}

struct Sums;

impl Adder for Sums {
    async fn add(&self, left: u64, right: u64) -> u64 {
        left + right
    }
}

/// Both ends run on this thread, whose allocations are what is counted.
fn check(transport: Transport) -> Result<(), Box<dyn std::error::Error>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let endpoint = Endpoint::builder().transport(transport).build()?;
    let server =
        runtime.block_on(endpoint.server().add(AdderServer::new(Sums)).bind("127.0.0.1:0"))?;
    let client = AdderClient::new(runtime.block_on(endpoint.connect(server.local_addr()))?);
    let call_often = || {
        runtime.block_on(async {
            for number in 0..CALLS {
                assert_eq!(client.add(number, 1).await, Ok(number + 1));
            }
        })
    };
    call_often();
    let count = allocation_counter::measure(call_often).count_total;
    // The reply's channel, the handler's task and its cancellation; and now and then a new chunk.
    assert!((3 * CALLS..3 * CALLS + CALLS / 10).contains(&count), "{count}");
    Ok(())
}

#[test]
fn a_call_over_tcp_allocates_three_times() -> Result<(), Box<dyn std::error::Error>> {
    check(Transport::Tcp)
}

#[test]
#[ignore = "needs an RDMA device: run integration/test"]
fn a_call_over_rdma_allocates_three_times() -> Result<(), Box<dyn std::error::Error>> {
    check(Transport::Rdma)
}
