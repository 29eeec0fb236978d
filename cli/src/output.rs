//! Writing to the user. Unlike `println!`, none of this panics when a pipe closes.

use std::io;

/// Writes a line of results to standard output, and gives an `io::Result`.
macro_rules! say {
    ($($format:tt)*) => {{
        use std::io::Write as _;
        let line = format!($($format)*) + "\n";
        $crate::output::Stdout.write_all(line.as_bytes())
    }};
}

/// Writes a line to standard error, where a failure has nowhere to be reported.
macro_rules! complain {
    ($($format:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($format)*);
    }};
}

/// Standard output, unbuffered. Rust's own takes a descriptor that cannot be written for one that
/// discards, and so would report success.
pub struct Stdout;

impl io::Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(io::stdout(), bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts each further line of a message, such as its advice.
const CONTINUATION: &str = "\n  ";

/// Spells out whatever would start a line, steer a terminal or reorder the text around it.
fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control()
            || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            escaped.extend(letter.escape_default());
        } else {
            escaped.push(letter);
        }
    }
    escaped
}

/// A message that may have users' names in it, fit for a log.
pub fn on_one_line(message: &str) -> String {
    escape_controls(&message.replace(CONTINUATION, "; "))
}

/// The same for a terminal: its indented lines stay lines.
pub fn printable(message: &str) -> String {
    let lines: Vec<_> = message.split(CONTINUATION).map(escape_controls).collect();
    lines.join(CONTINUATION)
}

/// Whether the reader of standard output has gone, as `head` does.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// How a command prints its results.
#[derive(Clone, Copy)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    pub fn from_flag(json: bool) -> Self {
        if json { Self::Json } else { Self::Text }
    }
}

pub fn say_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    say!("{}", serde_json::to_string_pretty(value)?)?;
    Ok(())
}

/// Prints rows with their columns aligned.
pub fn say_table<const COLUMNS: usize>(
    heading: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> io::Result<()> {
    say_rows(&Vec::from_iter(std::iter::once(heading.map(String::from)).chain(rows)), |_| false)
}

/// The same with no heading, and with some columns aligned to the right.
pub fn say_rows<const COLUMNS: usize>(
    rows: &[[String; COLUMNS]],
    is_right: impl Fn(usize) -> bool,
) -> io::Result<()> {
    // A format's width has 16 bits.
    let widths: [_; COLUMNS] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(u16::MAX.into())
    });
    for row in rows {
        // No line ends in padding.
        let used = row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let cells = row.iter().zip(widths).take(used).enumerate().map(|(column, (cell, width))| {
            if is_right(column) {
                format!("{cell:>width$}")
            } else if column + 1 == used {
                cell.clone()
            } else {
                format!("{cell:width$}")
            }
        });
        say!("{}", cells.collect::<Vec<_>>().join("  "))?;
    }
    Ok(())
}

/// A size as Hadoop abbreviates it: `6`, `1 K`, `2.6 M`.
pub fn short_size(bytes: u64) -> String {
    let mut units = ["K", "M", "G", "T", "P", "E"]
        .into_iter()
        .zip(1..)
        .map(|(unit, power)| (unit, 1_u64 << (10 * power)));
    // From 1023.95 on, one decimal would round to 1024.0.
    match units.find(|&(_, scale)| (bytes as f64 / scale as f64) < 1023.95) {
        Some((unit, scale)) if bytes >= 1024 && bytes.is_multiple_of(scale) => {
            format!("{} {unit}", bytes / scale)
        }
        Some((unit, scale)) if bytes >= 1024 => {
            format!("{:.1} {unit}", bytes as f64 / scale as f64)
        }
        _ => bytes.to_string(),
    }
}

pub fn mebibytes_per_second(bytes: u64, time: std::time::Duration) -> f64 {
    bytes as f64 / f64::from(1 << 20) / time.as_secs_f64()
}

#[test]
fn sizes_are_abbreviated_as_in_hadoop() {
    assert_eq!(
        [0, 1023, 1024, 2_688_895, (1 << 20) - 1, u64::MAX].map(short_size),
        ["0", "1023", "1 K", "2.6 M", "1.0 M", "16.0 E"]
    );
}
