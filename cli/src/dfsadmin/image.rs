//! `dfsadmin -fetchImage`: a backup of the namespace.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use verbline_client::Client;

/// The file appears whole and synced, with mode 600.
pub async fn fetch(client: &Client, folder: &Path) -> Result<PathBuf> {
    let cannot_write = || format!("cannot write in {}", folder.display());
    let mut file = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;
    let mut image = client.fetch_image().await?;
    while let Some(piece) = image.pieces.next().await {
        file.write_all(&piece??).with_context(cannot_write)?;
    }
    file.as_file().sync_all().with_context(cannot_write)?;
    verbline_namenode::check_image(file.path())?;
    let path = folder.join(format!("fsimage_{:019}", image.last_edit));
    file.persist(&path).with_context(cannot_write)?;
    File::open(folder).and_then(|folder| folder.sync_all()).with_context(cannot_write)?;
    Ok(path)
}
