//! What frames refer to. The order of each kind keeps the parts of one call together.

use std::ops::RangeInclusive;

/// Chosen by the client, and never used twice on a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CallId(pub u64);

/// One of the streams that a request or a reply opens. Each direction numbers its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StreamId {
    pub call: CallId,
    /// Which of the message's streams it is, from 1.
    pub number: u8,
}

/// A request, a reply, or one batch of a stream's items.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MessageId {
    pub call: CallId,
    /// The stream's number, or 0 for the call's own message.
    pub stream: u8,
    /// Counts a stream's batches, and wraps around.
    pub sequence: u32,
}

impl CallId {
    /// The request or the reply.
    pub fn message(self) -> MessageId {
        MessageId { call: self, stream: 0, sequence: 0 }
    }

    pub fn stream(self, number: u8) -> StreamId {
        StreamId { call: self, number }
    }

    /// The streams of a message that opens `count` of them.
    pub fn streams(self, count: u8) -> impl Iterator<Item = StreamId> {
        (0..count).map(move |index| self.stream(index + 1))
    }

    pub fn all_streams(self) -> RangeInclusive<StreamId> {
        self.stream(1)..=self.stream(u8::MAX)
    }
}

impl StreamId {
    pub fn batch(self, sequence: u32) -> MessageId {
        MessageId { call: self.call, stream: self.number, sequence }
    }

    pub fn all_batches(self) -> RangeInclusive<MessageId> {
        self.batch(0)..=self.batch(u32::MAX)
    }
}

impl MessageId {
    /// The stream that this is a batch of, if any.
    pub fn stream_id(self) -> Option<StreamId> {
        (self.stream > 0).then(|| self.call.stream(self.stream))
    }

    /// The range of just this message.
    pub fn as_range(self) -> RangeInclusive<Self> {
        self..=self
    }
}
