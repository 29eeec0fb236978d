//! Text as editors really save it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::problem;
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
    names.map_err(|error| problem(folder, None, format_args!("cannot be read: {error}")))
}

/// With no byte order mark, and with `\n` for every kind of line end.
pub(super) fn read(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes))
        .map_err(|error| problem(path, None, format_args!("cannot be read: {error}")))?;
    if bytes.len() as u64 > MAX_SIZE {
        return Err(problem(path, None, "is larger than 1 MiB, which no config file should be"));
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let text =
            char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>().ok();
        text.filter(|text| odd.is_empty() && !text.contains('\0'))
            .ok_or_else(|| problem(path, None, "is neither UTF-8 nor UTF-16; save it as UTF-8"))
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, ..] => utf16(u16::from_be_bytes)?,
        _ if declares_latin1(&bytes) => bytes.iter().copied().map(char::from).collect(),
        _ => str::from_utf8(&bytes).map(String::from).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
            problem(path, line, "this is not UTF-8; save the file as UTF-8")
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// Windows-1252 differs only in punctuation, which no setting has.
fn declares_latin1(bytes: &[u8]) -> bool {
    let declaration =
        bytes.strip_prefix(b"<?xml").and_then(|rest| rest.split(|&byte| byte == b'>').next());
    let declaration = String::from_utf8_lossy(declaration.unwrap_or_default()).to_lowercase();
    declaration.split(['"', '\'']).any(|name| {
        ["iso-8859-1", "iso8859-1", "latin1", "latin-1", "windows-1252", "cp1252"].contains(&name)
    })
}
