//! The namenode: a replicated namespace, and the map of which datanodes hold its blocks.
//! This crate promises no stable API.

// The layers, from the bottom up. A module imports only from those that are listed before it.
//
// 1. Basics: `error`, `id_table`, `audit` (the audit log), `environment` (the disk and the clock).
// 2. What is journalled: `host_lists`, `edit` (one change), `log_entry` (Raft's entries).
// 3. Configuration: `settings`, `host_files`.
// 4. `namespace`: files and directories. It plans edits and applies them, with no I/O.
// 5. What is built on it: `storage` (the journal and images), `cluster` (datanodes, replicas and
//    repair), `leases`, `users`.
// 6. `core`: all of that under one lock, and the rule that an answer waits for its commit.
// 7. Background work: `upkeep`, `recovery` (of leases); and `group`, which runs Raft.
// 8. `caller`, and `api`: the operations, with permissions, retries and the audit log.
// 9. The doors, which authenticate and translate: `rpc_door`, `hadoop_door`.
// 10. What the crate exports: `preparing` (a name folder), `daemon` (a running namenode).
//
// To add an operation that changes the namespace, follow `rename` through these files:
//
// 1. `edit.rs`: its message, and a variant of `Action` with a new tag.
// 2. `namespace/plan.rs`, or `namespace/writing.rs` for an open file: check it, and make the edit.
// 3. `namespace/apply.rs`: carry the edit out. If that keeps a new kind of state, add it to
//    `Snapshot` in `namespace/mod.rs`, and to images in `namespace/items.rs` and `image.rs`.
// 4. `api/changes.rs`, or `api/writing.rs`: the method, with its line in the audit log. If it makes
//    a name, also `check_new_names` in `api/arguments.rs`.
// 5. The trait `Files` in `protocol/src/files.rs`, and `rpc_door/files.rs`.
// 6. `client/src/operations.rs`: the method of `Client`.
// 7. For `hdfs://`: the request in `hadoop/src/messages/files.rs`, `hadoop_door/changes.rs`, and
//    the table in `hadoop_door/mod.rs`. Take it out of `hadoop_door/unsupported.rs`.
// 8. For WebHDFS: `web/src/webhdfs/changes.rs`, and the tables in `web/src/webhdfs/mod.rs`.
// 9. Once for each release, raise the journal's version in `storage/formats.rs`, the image's too
//    for new state, and the wire's in `rpc/src/handshake/greeting.rs`.
//
// `core/following.rs` needs a change only if the edit concerns datanodes in another way than by
// freeing or changing blocks, and `namespace/delete_check.rs` only if it changes who may delete
// something. An operation that only reads needs `namespace/query.rs`, `api/queries.rs` and a door.

mod api;
mod audit;
mod caller;
mod cluster;
mod core;
mod daemon;
mod edit;
mod environment;
mod error;
mod group;
mod hadoop_door;
mod host_files;
mod host_lists;
mod id_table;
mod leases;
mod log_entry;
mod namespace;
mod preparing;
mod recovery;
mod rpc_door;
mod settings;
mod storage;
mod upkeep;
mod users;

pub use crate::daemon::Namenode;
pub use crate::environment::Host;
pub use crate::error::Error;
pub use crate::preparing::{
    bootstrap_standby, check_image, check_no_other_runs, format, format_on, import_checkpoint,
    is_formatted,
};
