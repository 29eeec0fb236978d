//! The `#[service]` attribute. Use it through `verbline-rpc`, which re-exports it.

mod generate;
mod options;
mod parse;

use proc_macro::TokenStream;

/// Turns a trait into a service.
///
/// For a trait `Store`, it generates:
///
/// - `StoreServer<T>`, which wraps an implementation for `ServerBuilder::add`;
/// - `StoreClient`, a cheap-to-clone handle with the same methods, and with `new`,
///   `connection`, `with_timeout`, `with_metadata` and `with_destination`.
///
/// Each method is `async fn name(&self, …)`, optionally with `&Context` as its first argument.
/// Arguments and replies are owned types that implement serde's `Serialize` and `Deserialize`.
/// If the return type's name ends in `Result`, the client returns `Result<T, CallError<E>>`;
/// otherwise it returns `Result<T, Error>`. Dropping a client's future cancels its call, which
/// may or may not have run by then.
///
/// A `Streaming<T>` may stand anywhere in the arguments or the reply.
///
/// # Options
///
/// | On | Option | Effect |
/// |---|---|---|
/// | The trait | `evolvable` | Fields and arguments go by name, so they can be added and removed, and every serde type works |
/// | The trait | `crate = "path"` | Where `verbline_rpc` is, if it is not a direct dependency under any name |
/// | The trait | `failure = "path"` | A `fn(&E) -> bool`. Errors for which it is false are ordinary answers to the server's observer and interceptors |
/// | A method | `fallible`, `infallible` | Whether its return type is a `Result`, whatever it is called |
/// | A method | `idempotent` | `Connection::with_retries` may repeat it although it may have run |
/// | A method | `one_way` | Its caller waits only until it is on its way; see `Connection::flush` |
/// | A method | `inline` | See below |
/// | An evolvable argument | `default` | It has its type's default if the caller lacks it |
/// | Any | `name = "…"` | Its name on the wire |
///
/// # Inline methods
///
/// A handler runs apart from its connection's task, so a slow one holds up no other call.
/// `#[rpc(inline)]` on a method saves that hop: the connection's task polls the handler once, and
/// makes a task only if it has to wait. Use it for a handler that answers within microseconds,
/// since the connection does nothing else meanwhile. It changes nothing on the wire, and a panic
/// still fails only that call.
///
/// # Names and compatibility
///
/// A method is known by its service's name and its own, which default to those in the source.
/// `#[service(name = "store")]` on the trait and `#[rpc(name = "get")]` on a method pin them.
///
/// A call gives the value that was sent, or an error. Unless the service is `evolvable`, it fails
/// as `BadMessage` if the two ends differ in the names, order or types of arguments, fields or
/// variants. `#[rpc(name = "…")]` on an argument, and `#[serde(rename = "…")]` on a field or
/// variant, keep an old name.
#[proc_macro_attribute]
pub fn service(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    match parse::service(arguments.into(), item.clone()) {
        Ok(service) => generate::service(&service),
        Err(error) => {
            [error.into_compile_error(), parse::without_options(item)].into_iter().collect()
        }
    }
    .into()
}
