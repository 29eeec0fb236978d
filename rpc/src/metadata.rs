//! Small key-value pairs that ride with a call, such as a trace id.

use std::sync::Arc;

use crate::memory::Size;
use crate::wire::{Reader, put_text};
use crate::{Error, ErrorKind};

/// The pairs in their wire form: each key and value behind a 16-bit length.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Metadata(Option<Arc<[u8]>>);

impl Metadata {
    /// Twice what gRPC allows by default.
    pub const MAX_BYTES: usize = 16 << 10;

    /// With `key` set to `value`. The result may be over [`Self::MAX_BYTES`]; calls check that.
    pub fn with(&self, key: &str, value: &str) -> Self {
        let mut bytes = Vec::new();
        for (key, value) in self.pairs().filter(|(old, _)| *old != key).chain([(key, value)]) {
            put_text(&mut bytes, key, usize::MAX);
            put_text(&mut bytes, value, usize::MAX);
        }
        Self(Some(bytes.into()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.pairs().find(|(found, _)| *found == key).map(|(_, value)| value)
    }

    /// Puts the pairs at the end of a request's body, and returns their length.
    #[inline]
    pub fn append_to(&self, body: &mut Vec<u8>) -> Result<u16, Error> {
        let Some(bytes) = &self.0 else { return Ok(0) };
        if bytes.len() > Self::MAX_BYTES {
            return Err(too_large());
        }
        body.extend_from_slice(bytes);
        Ok(bytes.len() as u16)
    }

    pub fn from_wire(bytes: &[u8]) -> Self {
        Self((!bytes.is_empty()).then(|| bytes.into()))
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut reader = Reader::new(self.0.as_deref().unwrap_or_default());
        std::iter::from_fn(move || {
            let mut text = || str::from_utf8(reader.counted().ok()?).ok();
            Some((text()?, text()?))
        })
    }
}

#[cold]
fn too_large() -> Error {
    Error::new(
        ErrorKind::TooLarge,
        format_args!("its metadata is over {}", Size(Metadata::MAX_BYTES)),
    )
}
