//! `-text`: a file's bytes, decompressed. As in Hadoop, its first bytes or its name say how.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Result, bail};
use async_compression::tokio::bufread::{BzDecoder, GzipDecoder, ZlibDecoder};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, BufReader};

use super::content::print;
use super::context::Shell;
use super::errors::about;
use super::location::Item;
use crate::output::Stdout;

const BUFFER_SIZE: usize = 64 << 10;

/// Consumes a run of zero bytes, and returns whether anything follows it.
async fn skip_zeros(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<bool> {
    loop {
        let bytes = reader.fill_buf().await?;
        let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
        if zeros == 0 {
            return Ok(!bytes.is_empty());
        }
        reader.consume(zeros);
    }
}

/// Decodes one member at a time, since zeros may follow a member: tapes and `dd` pad a file so.
async fn print_gzip(
    name: impl Display,
    mut reader: impl AsyncBufRead + Unpin,
    out: &mut impl Write,
) -> Result<()> {
    loop {
        let member = BufReader::with_capacity(BUFFER_SIZE, GzipDecoder::new(&mut reader));
        print(&name, member, out).await?;
        let has_more = skip_zeros(&mut reader).await.map_err(|error| about(&name, error))?;
        if !has_more {
            return Ok(());
        }
    }
}

async fn print_decoded(Item { location, status }: &Item) -> Result<()> {
    let reader = location.open().await?;
    let start = reader.read_at(0, 4).await.map_err(|error| location.error(error))?;
    let extension = status.name.rsplit_once('.').map(|(_, extension)| extension);
    let unsupported =
        |format| about(location, format_args!("{format} is not supported; -cat gives its bytes"));
    let decoded: Box<dyn AsyncBufRead + Unpin> = match (&start[..], extension) {
        ([], _) => Box::new(reader),
        ([0x1f, 0x8b, ..], _) | (_, Some("gz")) => {
            return print_gzip(location, reader, &mut Stdout).await;
        }
        ([b'S', b'E', b'Q', 1..=6], _) => bail!(unsupported("a SequenceFile")),
        (b"Obj\x01", _) => bail!(unsupported("Avro")),
        (_, Some("bz2")) => {
            let mut decoder = BzDecoder::new(reader);
            decoder.multiple_members(true);
            Box::new(BufReader::with_capacity(BUFFER_SIZE, decoder))
        }
        (_, Some("deflate")) => {
            let mut decoder = ZlibDecoder::new(reader);
            decoder.multiple_members(true);
            Box::new(BufReader::with_capacity(BUFFER_SIZE, decoder))
        }
        (_, Some(codec @ ("snappy" | "lz4" | "lzo" | "xz" | "zst"))) => bail!(unsupported(codec)),
        _ => Box::new(reader),
    };
    print(location, decoded, &mut Stdout).await?;
    Ok(())
}

impl Shell<'_> {
    pub(super) async fn text(&self) -> Result<()> {
        self.for_each(self.invocation.operands, print_decoded).await
    }
}

#[tokio::test]
async fn zeros_may_follow_a_gzip_member_but_nothing_else_may() -> Result<()> {
    use async_compression::tokio::bufread::GzipEncoder;
    use tokio::io::AsyncReadExt;

    let mut member = Vec::new();
    GzipEncoder::new(&b"hello\n"[..]).read_to_end(&mut member).await?;
    let decode = async |parts: &[&[u8]]| {
        let file = parts.concat();
        let mut out = Vec::new();
        // A small buffer, so that the padding takes several reads.
        print_gzip("file", BufReader::with_capacity(7, &file[..]), &mut out).await?;
        anyhow::Ok(out)
    };
    assert_eq!(decode(&[&member]).await?, b"hello\n");
    assert_eq!(decode(&[&member, &member, &[0; 512]]).await?, b"hello\nhello\n");
    assert!(decode(&[&member, &[0; 512], b"this is not gzip"]).await.is_err());
    assert!(decode(&[&member[..member.len() - 1]]).await.is_err());
    Ok(())
}
