//! Mistakes on the command line, which need no cluster.
//!
//! Cargo builds the binary for a test run only because this package has such a test, and the
//! cluster tests rely on that.

use std::process::Command;

#[test]
fn each_mistake_is_named_and_fails() {
    for (arguments, complaint) in [
        ("devices -D ipc.transport=roce", "use auto, rdma or tcp"),
        ("devices -D ipc.rdma.mtu=1500", "ipc.rdma.mtu is 1500, but must be 256"),
        ("devices -D ipc.rdma.device=mlx5_0:0", "ports count from 1"),
        (
            "devices -D ipc.limits.calls-in-flight=0",
            "ipc.limits.calls-in-flight is 0, but must be from 1",
        ),
        ("devices -D ipc.transport", "KEY=VALUE"),
        ("namenode -D ipc.auth=none -D dfs.namenode.name.dir= -format", "must name a folder"),
        ("namenode -force", "usage: verbline namenode"),
        ("dfsadmin -wait many", "needs a number"),
        ("demo /no/such/file", "is not a regular file"),
        ("bench rpc localhost:1 --calls 0", "--calls"),
    ] {
        let output = Command::new(env!("CARGO_BIN_EXE_verbline"))
            .args(arguments.split(' '))
            .output()
            .unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && stderr.contains(complaint),
            "{arguments}: {stderr}"
        );
    }
}
