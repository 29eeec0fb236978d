//! The log of the process. Each event is one line, whatever names it has in it.

use std::fmt;
use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::writer::BoxMakeWriter;

use crate::output::on_one_line;

/// Every message and field, of events and of spans, passes through this.
struct OneLine;

impl<'writer> FormatFields<'writer> for OneLine {
    fn format_fields<R: RecordFields>(&self, mut out: Writer<'writer>, fields: R) -> fmt::Result {
        let mut text = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut text), fields)?;
        out.write_str(&on_one_line(&text))
    }
}

/// Where the log goes, and for whom.
pub enum Log {
    /// Standard error, with only warnings and no times.
    Command,
    /// Standard error.
    ForegroundServer,
    DetachedServer(Box<dyn io::Write + Send>),
}

pub fn start(log: Log) {
    let is_server = !matches!(log, Log::Command);
    let level = if is_server { LevelFilter::INFO } else { LevelFilter::WARN };
    let wanted = std::env::var("VERBLINE_LOG").unwrap_or_default();
    // The namenode logs Raft's events in its own words. `VERBLINE_LOG` can turn openraft's on.
    let filter = EnvFilter::builder().parse_lossy(if wanted.is_empty() {
        format!("openraft=off,{level}")
    } else {
        format!("openraft=off,{wanted}")
    });
    let has_colour = !matches!(log, Log::DetachedServer(_)) && io::stderr().is_terminal();
    let writer = match log {
        Log::DetachedServer(file) => BoxMakeWriter::new(std::sync::Mutex::new(file)),
        Log::Command | Log::ForegroundServer => BoxMakeWriter::new(io::stderr),
    };
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(writer)
        .with_ansi(has_colour)
        .log_internal_errors(false)
        .fmt_fields(OneLine);
    if is_server { logger.init() } else { logger.without_time().init() }
}

#[test]
fn no_message_field_or_span_starts_a_line() -> anyhow::Result<()> {
    let log = tempfile::NamedTempFile::new()?;
    start(Log::DetachedServer(Box::new(log.reopen()?)));
    let name = "a\nb\rc\u{2028}d\u{85}e\u{b}f";
    tracing::error_span!("call", %name)
        .in_scope(|| tracing::error!(%name, "cannot read {name}\n  try: again"));
    let text = std::fs::read_to_string(log.path())?;
    assert_eq!(text.matches(r"a\nb\rc\u{2028}d").count(), 3, "{text}");
    assert!(text.contains("f; try: again"), "{text}");
    assert_eq!(text.matches(char::is_control).count(), 1, "{text}");
    Ok(())
}
