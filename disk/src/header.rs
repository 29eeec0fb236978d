//! The start of every file: a magic, a format version, and one checksummed message.

use std::io::{self, Read};
use std::path::Path;

use prost::Message;

use crate::{DiskError, During};

/// Magic, version, the message's length, and the CRC32C of those and the message. Every version
/// keeps this layout, so that a newer file can be told from a damaged one.
const FIXED_SIZE: usize = 20;
const MAX_MESSAGE: usize = 4096 - FIXED_SIZE;

/// One kind of file.
#[derive(Debug, Clone, Copy)]
pub struct FileFormat {
    /// The first eight bytes.
    pub magic: [u8; 8],
    /// The version that is written, and the newest that is read.
    pub version: u32,
}

fn checksum_of(start: &[u8], body: &[u8]) -> u32 {
    crc32c::crc32c_append(crc32c::crc32c(start), body)
}

impl FileFormat {
    /// The header that holds `message`.
    pub fn encode(self, message: &impl Message) -> Vec<u8> {
        let body = message.encode_to_vec();
        let mut header = self.magic.to_vec();
        header.extend(self.version.to_le_bytes());
        header.extend((body.len() as u32).to_le_bytes());
        let checksum = checksum_of(&header, &body);
        header.extend(checksum.to_le_bytes());
        header.extend(body);
        header
    }

    /// Reads a header from the start of the file at `path`, and returns its message and length.
    pub fn decode<M: Message + Default>(
        self,
        input: &mut impl Read,
        path: &Path,
    ) -> Result<(M, u64), DiskError> {
        let mut read = |length: usize| {
            let mut bytes = vec![0; length];
            match input.read_exact(&mut bytes) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    Err(DiskError::damaged(path, 0, "its header is cut short"))
                }
                result => result.during("read", path).map(|()| bytes),
            }
        };
        let fixed = read(FIXED_SIZE)?;
        if !fixed.starts_with(&self.magic) {
            return Err(DiskError::damaged(
                path,
                0,
                format_args!("it does not start with {}", self.magic.escape_ascii()),
            ));
        }
        let field = |index: usize| u32::from_le_bytes(fixed.as_chunks().0[index]);
        // The magic takes the place of the first two fields.
        let version = field(2);
        let length = field(3) as usize;
        let checksum = field(4);
        let body = read(length.min(MAX_MESSAGE))?;
        if version == 0 || checksum_of(&fixed[..FIXED_SIZE - 4], &body) != checksum {
            return Err(DiskError::damaged(path, 8, "its header fails its checksum"));
        }
        if version > self.version {
            return Err(DiskError::TooNew {
                path: path.to_owned(),
                found: version,
                known: self.version,
            });
        }
        let message = M::decode(&body[..]).map_err(|error| DiskError::damaged(path, 8, error))?;
        Ok((message, (FIXED_SIZE + length) as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: FileFormat = FileFormat { magic: *b"VRBLTEST", version: 1 };

    #[test]
    fn every_flipped_or_missing_byte_of_a_header_is_damage() {
        let bytes = FORMAT.encode(&"value".to_owned());
        let decode = |mut bytes: &[u8]| FORMAT.decode::<String>(&mut bytes, Path::new("file"));
        assert_eq!(decode(&bytes).unwrap(), ("value".into(), bytes.len() as u64));
        for index in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[index] ^= 1;
            for bytes in [&flipped, &bytes[..index]] {
                assert!(matches!(decode(bytes), Err(DiskError::Damaged { .. })), "byte {index}");
            }
        }
    }

    #[test]
    fn a_newer_version_is_refused_with_both_numbers() {
        let bytes = FileFormat { version: 7, ..FORMAT }.encode(&());
        let error = FORMAT.decode::<()>(&mut &bytes[..], Path::new("file")).unwrap_err();
        assert!(
            error
                .to_string()
                .starts_with("file has format version 7, but this release knows only up to 1")
        );
    }
}
