//! A sequence of values that crosses a connection one by one.

use std::fmt::{self, Display};
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{BoxStream, Stream, StreamExt};
use parking_lot::Mutex;

use crate::region::{Destination, PATIENCE};
use crate::{Error, ErrorKind, Region};

/// A stream of values, as an argument, a reply, or anywhere inside one. One end makes it from any
/// [`Stream`], and the other reads `Result<T, Error>` from it.
///
/// - Items arrive in order. The source is polled only while the reader keeps up: it runs ahead by
///   at most 8 MiB and one item.
/// - Dropping the reader drops the source at the other end.
/// - `None` means that the source ended and all of its items have been read. Anything else that
///   ends the stream is an `Err`, which is its last item.
/// - The call's deadline covers the call up to its reply, and not the streams after that. If the
///   call fails or is dropped before its reply, its streams fail too.
///
/// ```
/// use futures_util::{StreamExt, stream};
/// use verbline_rpc::{Endpoint, Streaming};
///
/// #[verbline_rpc::service(name = "numbers")]
/// trait Numbers {
///     async fn count(&self, end: u64) -> Streaming<u64>;
/// }
///
/// struct Counter;
///
/// impl Numbers for Counter {
///     async fn count(&self, end: u64) -> Streaming<u64> {
///         Streaming::new(stream::iter(0..end))
///     }
/// }
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let endpoint = Endpoint::builder().build()?;
/// let server = endpoint.server().add(NumbersServer::new(Counter)).in_memory()?;
/// let mut numbers = NumbersClient::new(server.connect_in_memory()).count(3).await?;
/// while let Some(number) = numbers.next().await {
///     println!("{}", number?);
/// }
/// # Ok(())
/// # }
/// ```
#[must_use = "a stream does nothing unless it is read or sent"]
pub struct Streaming<T> {
    /// Sending takes the items through a shared reference, as serde gives no other.
    items: Mutex<Option<Items<T>>>,
    /// During [`Self::next_into`], and after one that was dropped while its item was arriving.
    landing: Option<Box<Landing>>,
}

/// Where the next item's large values go.
struct Landing {
    region: Region,
    destination: Destination,
}

pub(crate) enum Items<T> {
    Local(BoxStream<'static, Result<T, Error>>),
    Received(Box<dyn ReceivedItems<T>>),
}

pub(crate) trait ReceivedItems<T>: Send {
    fn poll_next(
        &mut self,
        context: &mut Context<'_>,
        destination: Option<&Destination>,
    ) -> Poll<Option<Result<T, Error>>>;
}

impl<T> Items<T> {
    #[inline]
    pub fn poll_next(
        &mut self,
        context: &mut Context<'_>,
        destination: Option<&Destination>,
    ) -> Poll<Option<Result<T, Error>>> {
        match (self, destination) {
            (Self::Received(items), _) => items.poll_next(context, destination),
            (Self::Local(items), None) => items.as_mut().poll_next(context),
            (Self::Local(_), Some(_)) => Poll::Ready(Some(Err(Error::new(
                ErrorKind::Other,
                "only a stream that has come from a peer can be received into a region",
            )))),
        }
    }
}

impl<T> Streaming<T> {
    /// Wraps a source of items.
    pub fn new(source: impl Stream<Item = T> + Send + 'static) -> Self
    where
        T: 'static,
    {
        Self::from_items(Items::Local(Box::pin(source.map(Ok))))
    }

    /// Wraps a source that can fail. Its first error ends the stream, and the reader gets that
    /// error's text as [`ErrorKind::SourceFailed`]. For an error that the reader can match on,
    /// use [`Self::new`] with items that are `Result`s.
    pub fn try_new<E: Display>(source: impl Stream<Item = Result<T, E>> + Send + 'static) -> Self {
        let failed =
            |error| Error::new(ErrorKind::SourceFailed, format_args!("its source failed: {error}"));
        Self::from_items(Items::Local(Box::pin(source.map(move |item| item.map_err(failed)))))
    }

    /// The next item, with its [`Bulk`](crate::Bulk) values in `region`, laid out as for
    /// [`Connection::with_destination`](crate::Connection::with_destination). It first waits for
    /// the region as [`Region::write`] does.
    ///
    /// Dropping the future loses no item. One that has begun to arrive holds its bytes of `region`
    /// until it is read, so go on with the same region, one that does not overlap it, or `next`.
    ///
    /// While a stream is read only in this way, large items wait at the sender until they are asked
    /// for, and are not copied. Those that `next` has let run ahead, or that a server has had no
    /// room to keep, are copied into `region`.
    pub async fn next_into(&mut self, region: &Region) -> Option<Result<T, Error>> {
        self.items.get_mut().as_ref()?;
        self.landing.take_if(|landing| !landing.region.is_same_as(region));
        if self.landing.is_none() {
            match region.as_destination(PATIENCE).await {
                Ok(destination) => {
                    self.landing = Some(Box::new(Landing { region: region.clone(), destination }))
                }
                Err(error) => return Some(Err(error)),
            }
        }
        let guard = LandingGuard(self);
        let next = poll_fn(|context| guard.0.poll_item(context)).await;
        guard.0.landing = None;
        next
    }

    #[inline]
    fn poll_item(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<T, Error>>> {
        let slot = self.items.get_mut();
        let Some(items) = slot else { return Poll::Ready(None) };
        let next =
            items.poll_next(context, self.landing.as_ref().map(|landing| &landing.destination));
        if matches!(&next, Poll::Ready(None | Some(Err(_)))) {
            *slot = None;
        }
        next
    }

    pub(crate) fn from_items(items: Items<T>) -> Self {
        Self { items: Mutex::new(Some(items)), landing: None }
    }

    /// `None` if the stream has been sent, or read to its end.
    pub(crate) fn take_items(&self) -> Option<Items<T>> {
        self.items.lock().take()
    }
}

/// Lets go of the region if [`Streaming::next_into`] is dropped before an item has begun to arrive.
struct LandingGuard<'a, T>(&'a mut Streaming<T>);

impl<T> Drop for LandingGuard<'_, T> {
    fn drop(&mut self) {
        self.0.landing.take_if(|landing| landing.destination.give_up_if_unused());
    }
}

impl<T> Stream for Streaming<T> {
    type Item = Result<T, Error>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let stream = self.get_mut();
        stream.landing = None;
        stream.poll_item(context)
    }
}

impl<T> fmt::Debug for Streaming<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Streaming").finish_non_exhaustive()
    }
}
