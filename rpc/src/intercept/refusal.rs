//! The typed error with which an interceptor refuses a call.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::{self, COMPACT, Form, Payload, Shape};
use crate::{Error, ErrorKind, Limits};

impl Error {
    /// A refusal, for an interceptor to return. The caller gets the kind [`ErrorKind::Refused`],
    /// the text of `reason`, and `reason` itself from [`Self::refusal`].
    ///
    /// A reason that takes over 892 bytes, or that a plain service could not send, crosses only
    /// as text, which then says so.
    pub fn refused(reason: impl Serialize + Display) -> Self {
        let error = Self::new(ErrorKind::Refused, &reason);
        let limit = Self::MAX_REASON - Shape::BYTES;
        match codec::encode::<_, COMPACT>(&reason, Form::Reply, limit, &mut Vec::new()) {
            Ok(mut encoded) => error.with_reason(std::mem::take(&mut encoded.body)),
            Err(cause) => error.fact(format_args!("its value is left out: {}", cause.headline())),
        }
    }

    /// The reason that an interceptor has given to [`Self::refused`], if that was a `T`.
    pub fn refusal<T: Serialize + DeserializeOwned>(&self) -> Option<T> {
        let encoded = Payload::new(self.reason().to_vec(), Vec::new(), 0);
        codec::decode::<T, COMPACT>(encoded, &mut [], Form::Reply, Limits::default().nesting).ok()
    }
}
