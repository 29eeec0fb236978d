//! Reads from Python, beside `bench io` and the other clients that Python has.

use std::path::Path;

use crate::systems::{Build, MEBIBYTES, System, hdfs, verbline};
use crate::{ROUNDS, VERBLINE, field, record};

const LOAD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/python_load.py");

/// The first run on a cluster also makes the files.
fn measure(name: &str, system: &System, environment: &str, client: &str, port: u16) {
    let address = &system.host.address;
    let script =
        format!("{environment} \"$CLIENTS_PYTHON\" '{LOAD}' {client} {address}:{port} {MEBIBYTES}");
    let figures = system.host.run_quietly(&script);
    record("python read", name, field(&figures, "read_mib_per_s"));
    record("python files", name, field(&figures, "files_per_s"));
}

pub async fn compare(peers: &Path) {
    let build = Build::current();
    let own = verbline(&build, false);
    let _own_daemons = own.launch().await;
    let other = hdfs(peers);
    let _other_daemons = other.launch().await;
    let token = format!("TOKEN=$('{}/verbline' token $(id -un))", build.folder.display());
    for _ in 0..ROUNDS {
        measure(VERBLINE, &own, "", "verbline", 8020);
        record("python read", "bench io", field(&own.host.run_quietly(&own.io), "read_mib_per_s"));
        own.host.run("sync").await;
        measure("fsspec's WebHDFS", &own, &token, "webhdfs", 9870);
        measure("hdfs-native and HDFS", &other, "", "hdfs-native", 8020);
    }
}
