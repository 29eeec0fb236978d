//! Small key-value pairs that ride with a call, such as a trace id.

use std::sync::Arc;

use crate::wire::{Reader, put_text};

/// The pairs in their wire form: each key and value behind a 16-bit length.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Metadata(Option<Arc<[u8]>>);

impl Metadata {
    /// Keeps a request's first frame within the smallest receive buffer.
    pub const MAX_BYTES: usize = 1024;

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

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn from_wire(bytes: &[u8]) -> Self {
        Self((!bytes.is_empty()).then(|| bytes.into()))
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut reader = Reader::new(self.bytes());
        std::iter::from_fn(move || {
            let mut text = || str::from_utf8(reader.counted().ok()?).ok();
            Some((text()?, text()?))
        })
    }
}
