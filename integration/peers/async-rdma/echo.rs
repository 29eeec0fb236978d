//! async-rdma's `send` and `receive`. It builds only with its own lock file, so this is compiled as
//! an example inside a copy of that crate. It has no calls: any reply ends any caller's wait.

mod load;

use std::alloc::Layout;
use std::sync::Arc;

use async_rdma::{LocalMrReadAccess, LocalMrWriteAccess, RdmaBuilder};
use load::{announce, task, Task, SIZE};

#[tokio::main]
async fn main() {
    let builder = RdmaBuilder::default().set_dev(&std::env::var("PEER_DEVICE").unwrap());
    // Its default queues overflow with 64 callers.
    let builder = builder.set_qp_max_send_wr(256).set_qp_max_recv_wr(256).set_cq_size(1024);
    match task() {
        Task::Serve(address) => {
            let listening = tokio::spawn(builder.listen(address));
            // It binds inside `listen`, and says nothing when it has.
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
            announce(address);
            let rdma = Arc::new(listening.await.unwrap().unwrap());
            while let Ok(request) = rdma.receive().await {
                let rdma = Arc::clone(&rdma);
                tokio::spawn(async move { rdma.send(&request).await });
            }
        }
        Task::Call(address, load) => {
            let rdma = Arc::new(builder.connect(address).await.unwrap());
            let new_caller = |_| {
                let mut request = rdma.alloc_local_mr(Layout::new::<[u8; SIZE]>()).unwrap();
                request.as_mut_slice().fill(7);
                (Arc::clone(&rdma), request)
            };
            load.run(new_caller, |(rdma, request)| async move {
                rdma.send(&request).await.unwrap();
                assert_eq!(rdma.receive().await.unwrap().as_slice()[..], [7; SIZE]);
                (rdma, request)
            })
            .await;
            // Its destructors wait for ever.
            std::process::exit(0);
        }
        Task::Stream(..) => panic!("async-rdma has no streams"),
    }
}
