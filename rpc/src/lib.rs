//! Typed RPC over RDMA (InfiniBand and RoCE) or TCP, on tokio.
//!
//! A service is a trait. [`#[service]`](service) generates its client and its server, and an
//! [`Endpoint`] connects them: it picks a live port, proves the path, and otherwise says what
//! is wrong. libibverbs is loaded at run time, so one binary runs with or without RDMA.
//!
//! ```
//! use verbline_rpc::{Bulk, Endpoint};
//!
//! #[verbline_rpc::service(name = "echo")]
//! trait Echo {
//!     async fn echo(&self, value: Bulk) -> Bulk;
//! }
//!
//! struct Mirror;
//!
//! impl Echo for Mirror {
//!     async fn echo(&self, value: Bulk) -> Bulk {
//!         value
//!     }
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let endpoint = Endpoint::builder().build()?;
//! let server = endpoint.server().add(EchoServer::new(Mirror)).bind("127.0.0.1:0").await?;
//!
//! let echo = EchoClient::new(endpoint.connect(server.local_addr()).await?);
//! assert_eq!(echo.echo("hello".into()).await?, "hello".into());
//! server.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! Whatever crosses the network needs serde's traits:
//!
//! ```compile_fail,E0277
//! struct Plain;
//!
//! #[verbline_rpc::service]
//! trait Store {
//!     async fn put(&self, value: Plain);
//! }
//! ```
// The API is stable, so each type must be able to grow, and each function must say how it fails.
#![warn(clippy::exhaustive_enums, clippy::exhaustive_structs, missing_debug_implementations)]
#![warn(clippy::missing_errors_doc, clippy::missing_panics_doc)]

// The layers, from the bottom up. A module imports only from its own layer and those before it.
//
// 1. Basics       wire, error, secret, account, blocking, per_process, sockets
// 2. Choices      fabric (which ports to use, as plain data), seal, settings, info, notices, stats
// 3. Hardware     verbs (libibverbs), memory, bulk, bulk_mut, region, host (the open devices)
// 4. Values       streaming, codec, metadata, signature, intercept
// 5. Protocol     machine (one connection, with no I/O), transport (which does its I/O)
// 6. Connecting   endpoint_core (what an endpoint's connections share), handshake
// 7. The ends     client and server, neither of which imports the other
// 8. Front door   endpoint, builder, doctor, in_memory, network
//
// To add an option, follow `ack_timeout` through these files:
//
// 1. `settings.rs`: a field and a default in `Settings`, and a range in `Settings::check`.
// 2. `builder.rs`: a method of `EndpointBuilder`.
// 3. Its use. Layers 6 to 8 read `EndpointCore::settings`, and pass values to the lower ones as
//    arguments. One for queue pairs goes from `handshake/attempt.rs`, by `transport/rdma/setup.rs`
//    and `verbs/queues.rs`, to `verbs/queue_pair.rs`.
// 4. Its key, in `conf/src/keys.rs`; `conf/src/endpoint.rs` hands that to the builder.
mod account;
mod blocking;
mod builder;
mod bulk;
mod bulk_mut;
mod client;
mod codec;
mod doctor;
mod endpoint;
mod endpoint_core;
mod error;
mod fabric;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod handshake;
mod host;
mod in_memory;
mod info;
mod intercept;
mod machine;
mod memory;
mod metadata;
#[doc(hidden)]
pub mod network;
mod notices;
mod per_process;
mod region;
#[cfg(test)]
mod samples;
mod seal;
mod secret;
mod server;
mod settings;
mod signature;
mod sockets;
mod stats;
mod streaming;
mod transport;
mod verbs;
mod wire;

pub use account::Account;
pub use builder::EndpointBuilder;
pub use bulk::Bulk;
pub use bulk_mut::BulkMut;
pub use client::{ClientBuilder, Connection, Connectivity, Outgoing};
pub use doctor::{Check, CheckStatus, Checkup};
pub use endpoint::Endpoint;
pub use error::{CallError, Error, ErrorKind};
pub use fabric::{DeviceFilter, LinkLayer, PairReport, PortReport, PortState, Rate};
pub use info::{ConnectionInfo, Path, Rail, RdmaPath};
pub use intercept::{Call, Next, Reply};
#[doc(hidden)]
pub use per_process::PerProcess;
pub use region::{Region, RegionMut};
pub use seal::Sealing;
pub use secret::Secret;
pub use server::{Context, Incoming, ServedCall, Server, ServerBuilder, Service};
pub use settings::{Limits, Transport};
pub use stats::{ConnectionState, ConnectionStats, RailTraffic, Stats, Traffic};
pub use streaming::Streaming;
pub use verbline_rpc_macros::service;

/// What generated code needs. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use serde;
    use serde::Serialize;
    use serde::de::DeserializeOwned;

    pub use crate::codec::Shape;
    pub use crate::machine::Method;
    pub use crate::server::{Answering, Request};
    pub use crate::signature::Signature;
    use crate::{Connection, Error};

    /// Splits a `Result`, however it is spelt, into its two types.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` is taken for a `Result`, but is not one",
        note = "if it is only named like one, mark the method `#[rpc(infallible)]`"
    )]
    pub trait Fallible {
        type Ok;
        type Err;

        fn is_err(&self) -> bool;
    }

    impl<T, E> Fallible for Result<T, E> {
        type Ok = T;
        type Err = E;

        fn is_err(&self) -> bool {
            self.is_err()
        }
    }

    pub const MAX_METHOD_NAME: usize = crate::machine::frame::MAX_METHOD_NAME;

    pub fn call<A, R, const IS_EVOLVABLE: bool>(
        connection: &Connection,
        method: &'static Signature,
        arguments: A,
        is_error: impl Fn(&R) -> bool + Send + 'static,
    ) -> impl Future<Output = Result<R, Error>>
    where
        A: Serialize,
        R: Serialize + DeserializeOwned + Send + 'static,
    {
        connection.call::<A, R, IS_EVOLVABLE>(method, arguments, is_error)
    }

    pub fn send_one_way<A: Serialize, const IS_EVOLVABLE: bool>(
        connection: &Connection,
        method: &'static Signature,
        arguments: A,
    ) -> impl Future<Output = Result<(), Error>> {
        connection.send_one_way::<A, IS_EVOLVABLE>(method, arguments)
    }
}
