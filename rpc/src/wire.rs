//! Reading and writing the hand-laid parts of the protocol. Integers are little-endian.

/// Bytes from a peer that do not follow the protocol's layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Malformed(pub &'static str);

/// A cursor that checks every length against the bytes that are really there.
pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed("a field is cut short"))
    }

    #[inline]
    pub fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.0.split_first_chunk().ok_or(Malformed("a field is cut short"))?;
        self.0 = rest;
        Ok(*array)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_le_bytes)
    }

    /// Bytes behind a 16-bit length.
    pub fn counted(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.u16()?;
        self.bytes(length.into())
    }

    /// One line of a peer's text, made safe to print.
    pub fn line(&mut self) -> Result<String, Malformed> {
        self.counted().map(|bytes| printable(bytes, false))
    }

    /// Lines of a peer's text, made safe to print. Later lines are indented, so none can pass
    /// for a log entry.
    pub fn paragraph(&mut self) -> Result<String, Malformed> {
        let text = printable(self.counted()?, true);
        Ok(text.split('\n').map(str::trim_start).collect::<Vec<_>>().join("\n  "))
    }

    /// Checks that nothing is left.
    pub fn end(&self) -> Result<(), Malformed> {
        if self.0.is_empty() { Ok(()) } else { Err(Malformed("a message has bytes to spare")) }
    }
}

pub(crate) fn printable(bytes: &[u8], keep_newlines: bool) -> String {
    let unprintable = |letter: char| letter.is_control() && !(keep_newlines && letter == '\n');
    String::from_utf8_lossy(bytes).replace(unprintable, "\u{fffd}")
}

/// Writes `text` behind a 16-bit length, cut to at most `limit` bytes.
pub(crate) fn put_text(out: &mut Vec<u8>, text: &str, limit: usize) {
    let mut length = text.len().min(limit).min(u16::MAX.into());
    while !text.is_char_boundary(length) {
        length -= 1;
    }
    out.extend((length as u16).to_le_bytes());
    out.extend(&text.as_bytes()[..length]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peers_text_cannot_forge_a_log_line_or_drive_a_terminal() {
        let mut bytes = Vec::new();
        put_text(&mut bytes, "down\nERROR forged\x1b[2J", 100);
        assert_eq!(Reader::new(&bytes).paragraph().unwrap(), "down\n  ERROR forged\u{fffd}[2J");
        assert_eq!(Reader::new(&bytes).line().unwrap(), "down\u{fffd}ERROR forged\u{fffd}[2J");
    }

    #[test]
    fn long_text_is_cut_between_letters() {
        let mut bytes = Vec::new();
        put_text(&mut bytes, "aéé", 4);
        assert_eq!(Reader::new(&bytes).line().unwrap(), "aé");
    }
}
