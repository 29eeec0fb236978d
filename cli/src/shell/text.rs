//! `-text`: a file's bytes, decompressed. As in Hadoop, its first bytes or its name say how.

use std::pin::Pin;

use anyhow::{Result, bail};
use async_compression::tokio::bufread::{BzDecoder, GzipDecoder, ZlibDecoder};
use tokio::io::{AsyncBufRead, BufReader};

use super::content::print;
use super::location::Item;
use super::{Shell, about};

const BUFFER_SIZE: usize = 64 << 10;

async fn decoded(Item { location, status }: &Item) -> Result<Pin<Box<dyn AsyncBufRead>>> {
    let reader = location.open().await?;
    let start = reader.read_at(0, 4).await.map_err(|error| location.error(error))?;
    let extension = status.name.rsplit_once('.').map(|(_, extension)| extension);
    let unsupported =
        |format| about(location, format_args!("{format} is not supported; -cat gives its bytes"));
    Ok(match (&start[..], extension) {
        ([], _) => Box::pin(reader),
        ([0x1f, 0x8b, ..], _) | (_, Some("gz")) => {
            let mut decoder = GzipDecoder::new(reader);
            decoder.multiple_members(true);
            Box::pin(BufReader::with_capacity(BUFFER_SIZE, decoder))
        }
        ([b'S', b'E', b'Q', 1..=6], _) => bail!(unsupported("a SequenceFile")),
        (b"Obj\x01", _) => bail!(unsupported("Avro")),
        (_, Some("bz2")) => {
            let mut decoder = BzDecoder::new(reader);
            decoder.multiple_members(true);
            Box::pin(BufReader::with_capacity(BUFFER_SIZE, decoder))
        }
        (_, Some("deflate")) => {
            let mut decoder = ZlibDecoder::new(reader);
            decoder.multiple_members(true);
            Box::pin(BufReader::with_capacity(BUFFER_SIZE, decoder))
        }
        (_, Some(codec @ ("snappy" | "lz4" | "lzo" | "xz" | "zst"))) => bail!(unsupported(codec)),
        _ => Box::pin(reader),
    })
}

impl Shell<'_> {
    pub(super) async fn text(&self) -> Result<()> {
        self.for_each(self.invocation.operands, false, async |item| {
            print(&item.location, decoded(item).await?).await.map(drop)
        })
        .await
    }
}
