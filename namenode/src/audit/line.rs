//! One line of the audit log, in HDFS's format.

use std::fmt::Write;
use std::net::IpAddr;

use jiff::Timestamp;
use verbline_protocol::{Door, FileStatus, Origin};

/// A stranger's name or path is cut to this many characters. No valid one has more.
const LONGEST_TEXT: usize = 8192;

/// What a call has asked for.
#[derive(Clone, Copy)]
pub(crate) struct AuditEvent<'a> {
    /// HDFS's name for it.
    pub command: &'a str,
    pub source: Option<&'a str>,
    pub destination: Option<&'a str>,
    /// Of what it has made or changed.
    pub status: Option<&'a FileStatus>,
}

impl<'a> AuditEvent<'a> {
    pub fn named(command: &'a str) -> Self {
        Self { command, source: None, destination: None, status: None }
    }

    pub fn on(command: &'a str, source: &'a str) -> Self {
        Self { source: Some(source), ..Self::named(command) }
    }
}

pub(crate) struct AuditLine<'a> {
    pub time_ms: u64,
    pub is_allowed: bool,
    /// `None` for a stranger.
    pub user: Option<&'a str>,
    pub origin: Origin,
    pub event: AuditEvent<'a>,
}

/// The texts of the latest time and address, which many lines share.
#[derive(Default)]
pub(super) struct CachedTexts {
    time: Option<(u64, String)>,
    address: Option<(IpAddr, String)>,
}

fn text_of<T: Copy + PartialEq>(
    latest: &mut Option<(T, String)>,
    value: T,
    format: impl FnOnce(T) -> String,
) -> &str {
    latest.take_if(|(known, _)| *known != value);
    &latest.get_or_insert_with(|| (value, format(value))).1
}

fn format_time(time_ms: u64) -> String {
    let time = Timestamp::from_millisecond(time_ms as i64).unwrap_or(Timestamp::MAX);
    time.strftime("%Y-%m-%d %H:%M:%S,%3f").to_string()
}

/// Users' text can start neither a field nor a line.
fn append_text(out: &mut String, text: Option<&str>) {
    let text = text.unwrap_or("null");
    let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'\\';
    if text.len() <= LONGEST_TEXT && text.bytes().all(is_plain) {
        out.push_str(text);
        return;
    }
    for character in text.chars().take(LONGEST_TEXT) {
        match character {
            '\\' | '\t' | '\n' | '\r' => out.extend(character.escape_default()),
            ' ' => out.push(' '),
            other if other.is_control() || other.is_whitespace() => {
                let _ = write!(out, "\\u{:04X}", u32::from(other));
            }
            other => out.push(other),
        }
    }
}

impl AuditLine<'_> {
    pub(super) fn append_to(&self, out: &mut String, cached: &mut CachedTexts) {
        let Origin { door, address, has_token, .. } = self.origin;
        out.push_str(text_of(&mut cached.time, self.time_ms, format_time));
        out.push_str(" INFO FSNamesystem.audit: allowed=");
        out.push_str(if self.is_allowed { "true\tugi=" } else { "false\tugi=" });
        append_text(out, self.user);
        if self.user.is_some() {
            out.push_str(if has_token { " (auth:TOKEN)" } else { " (auth:SIMPLE)" });
        }
        out.push_str("\tip=/");
        out.push_str(text_of(&mut cached.address, address, |address| address.to_string()));
        out.extend(["\tcmd=", self.event.command, "\tsrc="]);
        append_text(out, self.event.source);
        out.push_str("\tdst=");
        append_text(out, self.event.destination);
        out.push_str("\tperm=");
        let attributes = self.event.status.map(|status| {
            format!("{}:{}:{}", status.owner, status.group, &status.permissions()[1..])
        });
        append_text(out, attributes.as_deref());
        out.push_str(match door {
            Door::Rpc => "\tproto=rpc\n",
            Door::Hadoop => "\tproto=hdfs\n",
            Door::WebHdfs => "\tproto=webhdfs\n",
        });
    }
}

#[cfg(test)]
pub(super) fn sample(event: AuditEvent<'_>) -> AuditLine<'_> {
    let origin = Origin {
        door: Door::WebHdfs,
        address: [192, 0, 2, 1].into(),
        has_token: true,
        token_issued_ms: None,
    };
    AuditLine { time_ms: 86_400_007, is_allowed: false, user: Some("bob"), origin, event }
}

#[test]
fn a_line_has_hdfss_format_and_no_path_adds_a_field_or_a_line() {
    let event = AuditEvent::on("open", "/é y=1\n\tsrc=\\n\r\u{85}\u{2028}\u{1b}");
    let mut text = String::new();
    sample(event).append_to(&mut text, &mut CachedTexts::default());
    let expected = [
        "1970-01-02 00:00:00,007 INFO FSNamesystem.audit: allowed=false",
        "ugi=bob (auth:TOKEN)",
        "ip=/192.0.2.1",
        "cmd=open",
        r"src=/é y=1\n\tsrc=\\n\r\u0085\u2028\u001B",
        "dst=null",
        "perm=null",
        "proto=webhdfs\n",
    ];
    assert_eq!(text, expected.join("\t"));
}
