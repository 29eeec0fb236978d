//! The buffer that the evolvable encoder writes to, with the limit on a message's size.

use std::io::{self, Write};

use rmp::encode::ValueWriteError;

use super::failure::Failure;

/// Its only error is that the limit has been reached.
pub(super) struct BoundedOutput<'a> {
    pub bytes: &'a mut Vec<u8>,
    pub limit: usize,
}

impl Write for BoundedOutput<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.bytes.len() + bytes.len() > self.limit {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.bytes.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl From<io::Error> for Failure {
    fn from(_: io::Error) -> Self {
        Self::TooLarge
    }
}

impl From<ValueWriteError> for Failure {
    fn from(_: ValueWriteError) -> Self {
        Self::TooLarge
    }
}
