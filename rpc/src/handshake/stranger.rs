//! Recognises the programs that people reach, or are reached by, through a wrong port.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::fabric::Side;
use crate::sockets::Socket;
use crate::{Error, ErrorKind};

/// Enough of a stranger's first words to tell who it is.
const SAMPLE: u64 = 512;
const SAMPLE_TIME: Duration = Duration::from_millis(100);

const HTTP_ANSWER: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
    This is a Verbline RPC port. It does not speak HTTP.\n";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ForeignProtocol {
    Hadoop,
    Http,
    Ssh,
    Tls,
}

fn recognise(sample: &[u8]) -> Option<ForeignProtocol> {
    let text = String::from_utf8_lossy(sample).to_ascii_lowercase();
    if text.starts_with("hrpc") || text.contains("org.apache.hadoop") {
        Some(ForeignProtocol::Hadoop)
    } else if text.starts_with("ssh-") {
        Some(ForeignProtocol::Ssh)
    } else if text.contains("http/1.") || text.contains("http/2") || text.contains("<html") {
        Some(ForeignProtocol::Http)
    } else {
        matches!(sample, [0x15 | 0x16, 3, ..]).then_some(ForeignProtocol::Tls)
    }
}

/// The diagnosis for a peer whose `first` bytes are not the magic.
pub(super) async fn diagnose(stream: &mut Box<dyn Socket>, peer: Side, first: &[u8]) -> Error {
    let mut sample = first.to_vec();
    // Whatever has arrived by then will do.
    let _ = tokio::time::timeout(SAMPLE_TIME, (&mut *stream).take(SAMPLE).read_to_end(&mut sample))
        .await;
    let protocol = recognise(&sample);
    if (protocol, peer) == (Some(ForeignProtocol::Http), Side::Client) {
        // A courtesy to someone with a browser.
        let _ = stream.write_all(HTTP_ANSWER).await;
    }
    let what = match protocol {
        Some(ForeignProtocol::Hadoop) => {
            format!("a Hadoop {peer}, whose protocol (hrpc) is not spoken here")
        }
        Some(ForeignProtocol::Http) => format!("an HTTP {peer}"),
        Some(ForeignProtocol::Ssh) => format!("an SSH {peer}"),
        Some(ForeignProtocol::Tls) => format!("a TLS {peer}"),
        None => format!(
            "some other program, which began with \"{}\"",
            sample[..sample.len().min(24)].escape_ascii()
        ),
    };
    let error =
        Error::new(ErrorKind::NotVerbline, format_args!("the peer is not Verbline but {what}"));
    match (peer, protocol) {
        (Side::Server, Some(ForeignProtocol::Hadoop)) => {
            error.advice("stop the Hadoop daemon, or give Verbline another port")
        }
        (Side::Server, _) => {
            error.advice("check the port: it must be the RPC port of a Verbline server")
        }
        (Side::Client, Some(ForeignProtocol::Hadoop)) => {
            error.advice("give Hadoop's client the address of a namenode")
        }
        (Side::Client, _) => error,
    }
}

pub(super) fn closed_without_a_word(peer: Side) -> Error {
    match peer {
        Side::Client => {
            Error::new(ErrorKind::ConnectionLost, "the client closed the connection without a word")
        }
        Side::Server => Error::new(
            ErrorKind::ConnectionLost,
            "the server closed the connection without a word: it is stopping, or it is not Verbline",
        ),
    }
}
