//! Files that are open for reading or writing, and the description of a file.

use std::io::SeekFrom;

use bytes::Bytes;
use futures_util::TryFutureExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use tokio::io::{AsyncSeekExt, AsyncWriteExt};
use verbline_client::{FileReader, FileStatus, FileWriter};

use crate::errors::from_io;
use crate::process_bound::ProcessBound;
use crate::runtime::wait;

/// The dictionary that fsspec's `info` gives, but with only the last part of the path as `name`.
pub fn to_info<'py>(py: Python<'py>, status: &FileStatus) -> PyResult<Bound<'py, PyDict>> {
    let info = PyDict::new(py);
    info.set_item("name", &status.name)?;
    info.set_item("type", if status.is_directory { "directory" } else { "file" })?;
    info.set_item("size", status.length)?;
    info.set_item("mtime", status.modified_ms as f64 / 1e3)?;
    info.set_item("mode", status.mode)?;
    info.set_item("owner", &status.owner)?;
    info.set_item("group", &status.group)?;
    info.set_item("ino", status.inode)?;
    info.set_item("replication", status.replication)?;
    info.set_item("block_size", status.block_size)?;
    info.set_item("is_being_written", status.is_being_written)?;
    Ok(info)
}

#[pyclass(module = "verbline._native")]
pub struct Reader(pub ProcessBound<FileReader>);

/// Bytes in the buffer that has received them. They stay at their address for as long as this
/// lives.
///
/// The stable ABI has no buffers before Python 3.11, so the package copies from the address.
#[pyclass(frozen, module = "verbline._native")]
pub struct Piece(ProcessBound<Bytes>);

#[pymethods]
impl Piece {
    #[getter]
    fn address(&self) -> PyResult<usize> {
        Ok(self.0.get()?.as_ptr().expose_provenance())
    }

    fn __len__(&self) -> PyResult<usize> {
        Ok(self.0.get()?.len())
    }
}

#[pymethods]
impl Reader {
    fn info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        to_info(py, self.0.get()?.status())
    }

    fn read_piece(&mut self, py: Python<'_>, offset: u64, wanted: usize) -> PyResult<Piece> {
        let reader = self.0.get_mut()?;
        let read = async {
            reader.seek(SeekFrom::Start(offset)).await?;
            reader.next_piece(wanted).await
        };
        Ok(Piece(ProcessBound::new(wait(py, read.map_err(from_io))?)))
    }

    fn read_rest<'py>(&self, py: Python<'py>, offset: u64) -> PyResult<Bound<'py, PyBytes>> {
        let reader = self.0.get()?;
        let length = reader.status().length.saturating_sub(offset).try_into()?;
        PyBytes::new_with(py, length, |buffer| wait(py, reader.read_into(offset, buffer)).map(drop))
    }
}

#[pyclass(module = "verbline._native")]
pub struct Writer(pub ProcessBound<FileWriter>);

#[pymethods]
impl Writer {
    fn write(&mut self, py: Python<'_>, data: &[u8]) -> PyResult<()> {
        wait(py, self.0.get_mut()?.write_all(data).map_err(from_io))
    }

    fn hflush(&mut self, py: Python<'_>) -> PyResult<()> {
        wait(py, self.0.get_mut()?.hflush())
    }

    fn hsync(&mut self, py: Python<'_>) -> PyResult<()> {
        wait(py, self.0.get_mut()?.hsync())
    }

    fn close(&mut self, py: Python<'_>) -> PyResult<()> {
        wait(py, self.0.get_mut()?.shutdown().map_err(from_io))
    }
}
