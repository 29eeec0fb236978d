//! Tokens as Hadoop carries them: in base64 with commas between them, or in a token file.
//!
//! Hadoop's clients pick a token by its kind and its service, which differ for each protocol. So
//! one token is listed several times, under different labels. Labels are not signed.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::writable::{put_counted, put_number, take_counted, take_number};
use crate::{Identifier, Malformed, Token};

const FILE_MAGIC: &[u8] = b"HDTS";
/// Version 1 is a protocol buffer, which Verbline does not write.
const FILE_VERSION: u8 = 0;

/// The scheme of the URLs for which Hadoop's clients use a token.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    /// `hdfs://`
    Hdfs,
    /// `webhdfs://`
    WebHdfs,
    /// `swebhdfs://`
    SecureWebHdfs,
}

impl TokenKind {
    const ALL: [Self; 3] = [Self::Hdfs, Self::WebHdfs, Self::SecureWebHdfs];

    fn name(self) -> &'static str {
        match self {
            Self::Hdfs => "HDFS_DELEGATION_TOKEN",
            Self::WebHdfs => "WEBHDFS delegation",
            Self::SecureWebHdfs => "SWEBHDFS delegation",
        }
    }
}

/// What Hadoop's clients pick a token by.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Label {
    /// The protocol.
    pub kind: TokenKind,
    /// The namenode's `host:port` for that.
    pub service: String,
}

/// One or more of Verbline's tokens, each with its label. It is never empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TokenList(Vec<(Label, Token)>);

fn put_entry(out: &mut Vec<u8>, (label, token): &(Label, Token)) {
    put_counted(out, token.identifier.encode());
    put_counted(out, token.password);
    put_counted(out, label.kind.name());
    put_counted(out, &label.service);
}

fn take_entry(input: &mut &[u8]) -> Result<(Label, Token), Malformed> {
    let mut field = || take_counted(input).ok_or(Malformed::Damaged);
    let [identifier, password, kind, service] = [field()?, field()?, field()?, field()?];
    let kind = TokenKind::ALL.into_iter().find(|known| known.name().as_bytes() == kind);
    let label = Label {
        kind: kind.ok_or(Malformed::Foreign)?,
        service: String::from_utf8_lossy(service).into(),
    };
    let token = Token {
        identifier: Identifier::decode(identifier)?,
        password: password.try_into().map_err(|_| Malformed::Foreign)?,
    };
    Ok((label, token))
}

impl TokenList {
    /// `token` under the `first` label, and under each of the `others`.
    pub fn new(token: &Token, first: Label, others: impl IntoIterator<Item = Label>) -> Self {
        let labels = std::iter::once(first).chain(others);
        Self(labels.map(|label| (label, token.clone())).collect())
    }

    /// Skips other services' tokens, but fails at a damaged one.
    fn from_entries(
        entries: impl Iterator<Item = Result<(Label, Token), Malformed>>,
    ) -> Result<Self, Malformed> {
        let own = entries.filter(|entry| *entry != Err(Malformed::Foreign));
        let own: Vec<_> = own.collect::<Result<_, _>>()?;
        if own.is_empty() { Err(Malformed::Foreign) } else { Ok(Self(own)) }
    }

    /// As in `HADOOP_TOKEN`.
    pub fn to_text(&self) -> String {
        let encode = |entry| {
            let mut bytes = Vec::new();
            put_entry(&mut bytes, entry);
            URL_SAFE_NO_PAD.encode(bytes)
        };
        self.0.iter().map(encode).collect::<Vec<_>>().join(",")
    }

    /// Blanks, line breaks and padding do not count, so it survives an editor or a mail.
    pub fn from_text(text: &str) -> Result<Self, Malformed> {
        let text = text.replace(|c: char| c.is_whitespace() || "=\u{feff}".contains(c), "");
        let decode = |part| {
            let bytes = URL_SAFE_NO_PAD.decode(part).map_err(|_| Malformed::Damaged)?;
            let mut input = &bytes[..];
            let entry = take_entry(&mut input);
            if input.is_empty() { entry } else { Err(Malformed::Damaged) }
        };
        Self::from_entries(text.split(',').map(decode))
    }

    /// As in the file that `HADOOP_TOKEN_FILE_LOCATION` names.
    pub fn to_file(&self) -> Vec<u8> {
        let mut out = [FILE_MAGIC, &[FILE_VERSION]].concat();
        put_number(&mut out, self.0.len() as u64);
        for entry in &self.0 {
            let alias = &entry.0.service;
            put_counted(&mut out, alias);
            put_entry(&mut out, entry);
        }
        let secret_keys = 0;
        put_number(&mut out, secret_keys);
        out
    }

    /// From Hadoop's token file, or from a file with the text.
    pub fn from_file(bytes: &[u8]) -> Result<Self, Malformed> {
        let Some(mut input) = bytes.strip_prefix(FILE_MAGIC) else {
            return Self::from_text(str::from_utf8(bytes).map_err(|_| Malformed::Damaged)?);
        };
        if *input.split_off_first().ok_or(Malformed::Damaged)? != FILE_VERSION {
            return Err(Malformed::Foreign);
        }
        let count = take_number(&mut input).ok_or(Malformed::Damaged)?;
        Self::from_entries((0..count).map(|_| {
            let _alias = take_counted(&mut input).ok_or(Malformed::Damaged)?;
            take_entry(&mut input)
        }))
    }

    /// Each token, once for each of its labels.
    pub fn tokens(&self) -> impl Iterator<Item = &Token> {
        self.0.iter().map(|(_, token)| token)
    }

    /// The one that is labelled with one of `services`, or else the first.
    pub fn choose(mut self, services: &[String]) -> Token {
        debug_assert!(!self.0.is_empty(), "no constructor makes an empty list");
        let index = self.0.iter().position(|(label, _)| services.contains(&label.service));
        self.0.swap_remove(index.unwrap_or(0)).1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token(user: &str) -> Token {
        let identifier = Identifier { user: user.into(), issued_ms: 1000, expires_ms: 1 << 40 };
        Token { identifier, password: [7; 32] }
    }

    fn list(user: &str, service: &str) -> TokenList {
        let label = |kind| Label { kind, service: service.into() };
        TokenList::new(&token(user), label(TokenKind::Hdfs), [label(TokenKind::WebHdfs)])
    }

    #[test]
    fn a_file_has_hadoops_layout() {
        let label = Label { kind: TokenKind::Hdfs, service: "h:1".into() };
        let expected = [
            &b"HDTS\x00\x01\x03h:1"[..],
            b"\x13\x00\x03bob\x00\x00\x8e\x03\xe8\x8a\x01\x00\x00\x00\x00\x00\x00\x00",
            b"\x20",
            &[7; 32],
            b"\x15HDFS_DELEGATION_TOKEN\x03h:1\x00",
        ];
        assert_eq!(TokenList::new(&token("bob"), label, []).to_file(), expected.concat());
    }

    #[test]
    fn a_list_survives_being_saved_and_pasted_and_no_part_of_one_panics() {
        let list = list(&"zoë".repeat(50), "h:1");
        let text = list.to_text();
        let wrapped = format!("\u{feff} {}\r\n{}==\r\n", &text[..76], &text[76..]);
        for bytes in [list.to_file(), text.into(), wrapped.into()] {
            assert_eq!(TokenList::from_file(&bytes).as_ref(), Ok(&list));
            for length in 0..bytes.len() - 8 {
                assert_ne!(TokenList::from_file(&bytes[..length]).as_ref(), Ok(&list));
            }
        }
    }

    #[test]
    fn other_services_tokens_are_passed_over_and_the_clusters_own_is_chosen() {
        let mut yarn = Vec::new();
        for field in ["id", "password", "YARN_AM_RM_TOKEN", "h:2"] {
            put_counted(&mut yarn, field);
        }
        let yarn = URL_SAFE_NO_PAD.encode(yarn);
        assert_eq!(TokenList::from_text(&yarn), Err(Malformed::Foreign));
        let text = [yarn, list("ann", "a:1").to_text(), list("bob", "b:1").to_text()].join(",");
        let choose = |service: &str| TokenList::from_text(&text).unwrap().choose(&[service.into()]);
        assert_eq!([choose("b:1"), choose("c:1")], [token("bob"), token("ann")]);
    }
}
