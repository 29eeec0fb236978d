//! How a [`Streaming`] passes through serde.
//!
//! It poses as a newtype with a name that only the codec looks at. In bincode it takes no bytes,
//! and stands for the message's next stream. Its items have the encoding of its call.

use std::fmt;
use std::marker::PhantomData;
use std::task::{Context, Poll, ready};

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, Visitor};
use serde::ser::{self, Serialize, Serializer};

use super::batch::{BatchBuilder, BatchUnpacker, FillOutcome, Source};
use super::errors;
use super::evolvable::parcels;
use super::handover::{self, Parcel, STREAM};
use super::payload::BatchReader;
use super::placing::{place_attachments, place_small_values};
use super::value::{COMPACT, EVOLVABLE, decode_item, encode_item};
use crate::region::Destination;
use crate::streaming::{Items, ReceivedItems};
use crate::{Error, ErrorKind, Streaming};

const ONLY_IN_CALLS: &str = "a `Streaming` can only be part of a call's arguments or reply";

impl<T: Serialize + 'static> Serialize for Streaming<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(STREAM, &Offered(self))
    }
}

struct Offered<'a, T>(&'a Streaming<T>);

impl<T: Serialize + 'static> Serialize for Offered<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !handover::is_wanted() {
            return Err(ser::Error::custom(ONLY_IN_CALLS));
        }
        let spent =
            || ser::Error::custom("a stream in it has been sent before, or read to its end");
        let items = self.0.take_items().ok_or_else(spent)?;
        // Of the two encodings, only the evolvable one calls itself human-readable.
        let source: Box<dyn Source> = if serializer.is_human_readable() {
            Box::new(ItemEncoder::<T, EVOLVABLE>(items))
        } else {
            Box::new(ItemEncoder::<T, COMPACT>(items))
        };
        handover::offer(|| Parcel::Source(source));
        serializer.serialize_unit()
    }
}

struct ItemEncoder<T, const IS_EVOLVABLE: bool>(Items<T>);

impl<T: Serialize, const IS_EVOLVABLE: bool> Source for ItemEncoder<T, IS_EVOLVABLE> {
    fn fill(&mut self, context: &mut Context<'_>, batch: &mut BatchBuilder) -> FillOutcome {
        loop {
            let pushed = match self.0.poll_next(context, None) {
                Poll::Pending => return FillOutcome::Pending,
                Poll::Ready(None) => return FillOutcome::Ended(Ok(())),
                Poll::Ready(Some(Ok(item))) => batch.push(|out, attachments, limit| {
                    encode_item::<T, IS_EVOLVABLE>(&item, out, attachments, limit)
                }),
                Poll::Ready(Some(Err(error))) => return FillOutcome::Ended(Err(passed_on(error))),
            };
            match pushed {
                Ok(()) if batch.is_full() => return FillOutcome::Full,
                Ok(()) => {}
                Err(error) => {
                    return FillOutcome::Ended(Err(error.within("an item cannot be sent")));
                }
            }
        }
    }
}

/// A stream that is passed on fails as its source does. A lost connection further up must not
/// look like a loss of the reader's own.
fn passed_on(error: Error) -> Error {
    match error.kind() {
        ErrorKind::SourceFailed => error,
        _ => Error::new(ErrorKind::SourceFailed, format_args!("its source failed: {error}")),
    }
}

impl<'de, T: Serialize + DeserializeOwned + 'static> Deserialize<'de> for Streaming<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() && parcels::is_running() {
            return parcels::read_stream(deserializer).map(ItemDecoder::<T, EVOLVABLE>::start);
        }
        deserializer.deserialize_newtype_struct(STREAM, StreamVisitor(PhantomData))
    }
}

struct StreamVisitor<T>(PhantomData<T>);

impl<T: Serialize + DeserializeOwned + 'static> Visitor<'_> for StreamVisitor<T> {
    type Value = Streaming<T>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a stream, which only a call's arguments or reply can hold")
    }

    /// How the codec says that it has the stream's reader.
    fn visit_unit<E: de::Error>(self) -> Result<Streaming<T>, E> {
        let Some(Parcel::Reader(batches)) = handover::take() else {
            return Err(E::custom(ONLY_IN_CALLS));
        };
        Ok(ItemDecoder::<T, COMPACT>::start(batches))
    }
}

struct ItemDecoder<T, const IS_EVOLVABLE: bool> {
    batches: Box<dyn BatchReader>,
    nesting: usize,
    /// The batch that is being read. It is dropped before the wait for the next.
    batch: Option<BatchUnpacker>,
    item: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned + 'static, const IS_EVOLVABLE: bool>
    ItemDecoder<T, IS_EVOLVABLE>
{
    fn start(batches: Box<dyn BatchReader>) -> Streaming<T> {
        let nesting = batches.nesting();
        let decoder = Self { batches, nesting, batch: None, item: PhantomData };
        Streaming::from_items(Items::Received(Box::new(decoder)))
    }
}

impl<T: Serialize + DeserializeOwned, const IS_EVOLVABLE: bool> ReceivedItems<T>
    for ItemDecoder<T, IS_EVOLVABLE>
{
    fn poll_next(
        &mut self,
        context: &mut Context<'_>,
        destination: Option<&Destination>,
    ) -> Poll<Option<Result<T, Error>>> {
        let Self { batches, nesting, batch, .. } = self;
        batch.take_if(|unpacker| unpacker.is_empty());
        let unpacker = match batch {
            Some(unpacker) => unpacker,
            None => match ready!(batches.poll_batch(context, destination)) {
                Some(Ok(payload)) => batch.insert(BatchUnpacker::new(payload)),
                Some(Err(error)) => return Poll::Ready(Some(Err(batches.describe(error)))),
                None => return Poll::Ready(None),
            },
        };
        let Some((body, attachments)) = unpacker.next() else {
            return Poll::Ready(Some(Err(bad_item(&**batches, errors::cut_short()))));
        };
        let decode =
            |attachments: &mut [_]| decode_item::<T, IS_EVOLVABLE>(body, attachments, *nesting);
        let item = match destination {
            None => decode(attachments),
            Some(destination) => place_attachments(attachments, destination).and_then(|copied| {
                batches.count_copied(copied);
                place_small_values(destination, || decode(attachments))
            }),
        };
        Poll::Ready(Some(item.map_err(|error| bad_item(&**batches, error))))
    }
}

#[cold]
fn bad_item(batches: &dyn BatchReader, error: Error) -> Error {
    batches.describe(error.within("an item"))
}
