//! Hadoop's site files. Includes are local files only.

use std::path::Path;

use super::limits::check_limits;
use super::text;
use super::xml_tree::{Element, parse};
use crate::value::Value;
use crate::{Config, Error, Source};

const MAX_INCLUDE_DEPTH: usize = 8;
const MAX_INCLUDES: usize = 64;
/// The bytes of all that one file includes.
const MAX_INCLUDED: usize = 2 << 20;
const PROPERTY_FIELDS: [&str; 6] = ["name", "value", "final", "description", "source", "tag"];

pub(super) fn read(config: &mut Config, path: &Path, text: &str) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(path);
    SiteReader { config, folder, includes: 0, included_bytes: 0, settings: 0 }
        .read_document(path, text, 0)
}

/// Reads one site file and all that it includes, which share its limits.
struct SiteReader<'a> {
    config: &'a mut Config,
    folder: &'a Path,
    includes: usize,
    included_bytes: usize,
    settings: usize,
}

impl SiteReader<'_> {
    fn read_document(&mut self, path: &Path, text: &str, depth: usize) -> Result<(), Error> {
        let document = parse(path, text)?;
        if !document.children.iter().any(|root| root.name == "configuration" || depth > 0) {
            return Err(Error::in_file(path, None, "has no <configuration> element"));
        }
        self.read_children(path, &document, depth)
    }

    fn note_ignored(&mut self, path: &Path, element: &Element, what: &str) {
        self.config.add_note(format!(
            "{}: <{}> {what}, and is ignored",
            Source::file(path, element.line),
            element.name
        ));
    }

    fn read_children(&mut self, path: &Path, parent: &Element, depth: usize) -> Result<(), Error> {
        for element in &parent.children {
            match element.name.as_str() {
                "configuration" => self.read_children(path, element, depth)?,
                "property" => self.read_property(path, element)?,
                "include" => self.read_include(path, element, depth)?,
                _ => self.note_ignored(path, element, "is no <property>"),
            }
        }
        Ok(())
    }

    fn read_property(&mut self, path: &Path, property: &Element) -> Result<(), Error> {
        if let Some(second) = property.children.iter().filter(|child| child.name == "name").nth(1) {
            return Err(Error::in_file(
                path,
                second.line,
                "a <property> has a second <name>; each key needs its own",
            ));
        }
        for child in &property.children {
            if !PROPERTY_FIELDS.contains(&child.name.as_str()) {
                self.note_ignored(path, child, "does not belong in a <property>");
            }
        }
        let is_final = property
            .field("final")
            .is_some_and(|(text, _)| text.trim().eq_ignore_ascii_case("true"));
        let name = property.field("name").filter(|(name, _)| !name.trim().is_empty());
        match (name, property.field("value")) {
            (Some((name, _)), Some((value, line))) if !value.is_empty() => {
                self.settings += 1;
                check_limits(name.trim(), self.settings)
                    .map_err(|excess| Error::in_file(path, property.line, excess))?;
                let value = Value::new(value.to_owned(), Source::file(path, line));
                self.config.put(name, Value { is_final, ..value });
            }
            (None, Some(_)) => self.note_ignored(path, property, "has no <name>"),
            _ => {}
        }
        Ok(())
    }

    fn read_include(&mut self, path: &Path, include: &Element, depth: usize) -> Result<(), Error> {
        let refuse = |why: &dyn std::fmt::Display| Error::in_file(path, include.line, why);
        let (href, _) = include.field("href").ok_or_else(|| refuse(&"the include has no href"))?;
        let target = self.folder.join(crate::parse::folder(href).map_err(|_| {
            refuse(&format_args!("{href:?} is not a local file, and only those can be included"))
        })?);
        self.includes += 1;
        if depth == MAX_INCLUDE_DEPTH || self.includes > MAX_INCLUDES {
            return Err(refuse(&format_args!(
                "includes go more than {MAX_INCLUDE_DEPTH} deep, or there are over \
                 {MAX_INCLUDES}; does a file include itself?"
            )));
        }
        let fallback = include.children.iter().find(|child| child.name == "fallback");
        match (target.try_exists(), fallback) {
            (Ok(false), Some(fallback)) => self.read_children(path, fallback, depth),
            (Ok(false), None) => {
                Err(refuse(&format_args!("the included file {} does not exist", target.display())))
            }
            // Opening a named pipe would wait for ever.
            (Ok(true), _) if !target.is_file() => {
                Err(refuse(&format_args!("{} is not a regular file", target.display())))
            }
            _ => {
                let text = text::read(&target)?;
                self.included_bytes += text.len();
                if self.included_bytes > MAX_INCLUDED {
                    return Err(refuse(&"the included files hold more than 2 MiB in all"));
                }
                self.read_document(&target, &text, depth + 1)
            }
        }
    }
}
