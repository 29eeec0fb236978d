//! Reads a config file as text, whatever encoding and line ends its editor gave it.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use quick_xml::Reader;

use crate::Error;

const MAX_SIZE: u64 = 1 << 20;

/// Finds the line of an offset.
pub(super) struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    pub fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}

pub(super) fn names_in(folder: &Path) -> Result<Vec<String>, Error> {
    let names = folder.read_dir().and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    });
    names.map_err(|error| Error::in_file(folder, None, format_args!("cannot be read: {error}")))
}

/// The text has no byte order mark, and `\n` for every kind of line end.
pub(super) fn read(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::in_file(path, None, format_args!("cannot be read: {error}")))?;
    if bytes.len() as u64 > MAX_SIZE {
        return Err(Error::in_file(
            path,
            None,
            "is larger than 1 MiB, which no config file should be",
        ));
    }
    let (text, is_damaged) = decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let is_unreadable =
        |letter| letter == '\0' || is_damaged && letter == char::REPLACEMENT_CHARACTER;
    if let Some(offset) = text.find(is_unreadable) {
        let line = Lines::of(&text).at(offset);
        return Err(Error::in_file(path, line, "this is not UTF-8 text; save the file as UTF-8"));
    }
    Ok(text)
}

/// The words of a list of hosts, each with its line. A `#` starts a comment.
pub(super) fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines()).flat_map(|(line, content)| {
        let before_comment = content.split('#').next().unwrap_or_default();
        before_comment.split_whitespace().map(move |word| (line, word))
    })
}

/// By the byte order mark, or else XML's declaration, or else as UTF-8. Also says whether any
/// bytes had to be replaced.
fn decode(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let mut reader = Reader::from_reader(bytes);
    // This reads the declaration, if there is one. Any error is for the parser to report.
    let _ = reader.read_event();
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    let (text, _, is_damaged) = reader.decoder().encoding().output_encoding().decode(bytes);
    (text, is_damaged)
}
