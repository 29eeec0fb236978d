//! `verbline.toml`: the same keys, as tables or as quoted dotted keys.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::limits::check_limits;
use super::text::Lines;
use crate::value::Value;
use crate::{Config, Error, Source};

struct Entry {
    key: String,
    /// Of its value in the file, in bytes.
    offset: usize,
    /// `None` if the value has a form that no setting takes.
    text: Option<String>,
}

pub(super) fn read(config: &mut Config, path: &Path, text: &str) -> Result<(), Error> {
    let lines = Lines::of(text);
    let table = DeTable::parse(text).map_err(|error| {
        let line = error.span().map(|span| lines.at(span.start));
        let shown = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default().trim();
        Error::in_file(path, line, format_args!("{shown:?} is not valid TOML: {}", error.message()))
    })?;
    let mut entries = Vec::new();
    flatten(table.get_ref(), "", "", &mut entries)
        .map_err(|(offset, excess)| Error::in_file(path, lines.at(offset), excess))?;
    entries.sort_by_key(|entry| entry.offset);
    for Entry { key, offset, text } in entries {
        let line = lines.at(offset);
        let text = text.ok_or_else(|| {
            Error::in_file(
                path,
                line,
                format_args!("{key} must be text, a number, true, false, or a list of those"),
            )
        })?;
        config.put(&key, Value::new(text, Source::file(path, line)));
    }
    Ok(())
}

/// Turns nested tables into dotted keys, between `prefix` and `host`, which is empty or `@name`.
/// Fails with an offset and the limit that is passed there. The parser bounds the depth.
fn flatten(
    table: &DeTable<'_>,
    prefix: &str,
    host: &str,
    entries: &mut Vec<Entry>,
) -> Result<(), (usize, String)> {
    for (name, value) in table {
        let offset = value.span().start;
        let name = name.get_ref();
        let key = format!("{prefix}{name}{host}");
        check_limits(&key, entries.len() + 1).map_err(|excess| (offset, excess))?;
        match value.get_ref() {
            DeValue::Table(inner) if prefix == "host." && host.is_empty() => {
                flatten(inner, "", &format!("@{name}"), entries)?;
            }
            DeValue::Table(inner) => flatten(inner, &format!("{prefix}{name}."), host, entries)?,
            other => entries.push(Entry { key, offset, text: as_text(other) }),
        }
    }
    Ok(())
}

fn as_text(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        // With its `0x` or `0o`, so that no key takes it in another base.
        DeValue::Integer(number) => Some(number.to_string()),
        DeValue::Float(number) => Some(number.to_string()),
        DeValue::Boolean(switch) => Some(switch.to_string()),
        DeValue::Array(items) => Some(
            items.iter().map(|item| as_text(item.get_ref())).collect::<Option<Vec<_>>>()?.join(","),
        ),
        DeValue::Datetime(_) | DeValue::Table(_) => None,
    }
}
