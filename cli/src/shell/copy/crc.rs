//! The checksums that `-get -crc` writes beside a copy, in the form of Hadoop's local file system.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use anyhow::Result;
use tempfile::NamedTempFile;

use super::local_paths::local_error;

const MAGIC: &[u8] = b"crc\0";
const CHUNK: u32 = 512;

pub(super) fn write_beside(path: &Path, replaces: bool) -> Result<()> {
    let mut name = std::ffi::OsString::from(".");
    name.extend([path.file_name().unwrap_or_default(), ".crc".as_ref()]);
    let target = path.with_file_name(name);
    let sums = write_unnamed(path).map_err(|error| local_error(path, error))?;
    let named = if replaces { sums.persist(&target) } else { sums.persist_noclobber(&target) };
    named.map(drop).map_err(|failure| local_error(&target, failure.error))
}

fn write_unnamed(path: &Path) -> io::Result<NamedTempFile> {
    let path = std::path::absolute(path)?;
    let file = File::open(&path)?;
    let sums = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    sums.as_file().set_permissions(file.metadata()?.permissions())?;
    let mut input = BufReader::new(file);
    let mut output = BufWriter::new(sums);
    output.write_all(&[MAGIC, &CHUNK.to_be_bytes()].concat())?;
    let mut chunk = Vec::new();
    while input.by_ref().take(CHUNK.into()).read_to_end(&mut chunk)? > 0 {
        output.write_all(&crc32fast::hash(&chunk).to_be_bytes())?;
        chunk.clear();
    }
    Ok(output.into_inner()?)
}
