//! Parses XML into a tree of elements that know their lines. No entity is ever fetched or defined.

use std::path::Path;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::text::Lines;
use crate::Error;

const MAX_NESTING: usize = 16;
/// Of one element. The check for one that is repeated takes quadratic time.
const MAX_ATTRIBUTES: usize = 64;

#[derive(Default)]
pub(super) struct Element {
    /// In lower case, and without its namespace.
    pub name: String,
    pub line: usize,
    attributes: Vec<(String, String)>,
    text: String,
    pub children: Vec<Self>,
}

impl Element {
    fn start(tag: &BytesStart<'_>, line: usize) -> Result<Self, quick_xml::Error> {
        let lower = |name: &[u8]| String::from_utf8_lossy(name).to_lowercase();
        let attributes = tag.attributes().map(|attribute| {
            let attribute = attribute?;
            Ok((
                lower(attribute.key.as_ref()),
                unescape(&String::from_utf8_lossy(&attribute.value))?.into_owned(),
            ))
        });
        Ok(Self {
            name: lower(tag.local_name().as_ref()),
            line,
            attributes: attributes.collect::<Result<_, quick_xml::Error>>()?,
            ..Self::default()
        })
    }

    /// The text and the line of the last child of this name, or else of the attribute.
    pub fn field(&self, name: &str) -> Option<(&str, usize)> {
        if let Some(child) = self.children.iter().rfind(|child| child.name == name) {
            return Some((&child.text, child.line));
        }
        let (_, value) = self.attributes.iter().find(|(key, _)| key == name)?;
        Some((value, self.line))
    }
}

/// Returns the element that holds the whole document.
pub(super) fn parse(path: &Path, text: &str) -> Result<Element, Error> {
    let lines = Lines::of(text);
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut current = Element::default();
    // The ancestors of `current`, outermost first.
    let mut open = Vec::new();
    loop {
        let line = lines.at(reader.buffer_position() as usize);
        let malformed = |cause: &dyn std::fmt::Display| {
            Error::in_file(path, line, format_args!("this is not well-formed XML: {cause}"))
        };
        match reader.read_event().map_err(|error| malformed(&error))? {
            Event::Start(_) if open.len() == MAX_NESTING => {
                return Err(Error::in_file(
                    path,
                    line,
                    format_args!("elements nest more than {MAX_NESTING} deep"),
                ));
            }
            Event::Start(tag) if tag.attributes().nth(MAX_ATTRIBUTES).is_some() => {
                return Err(Error::in_file(
                    path,
                    line,
                    format_args!("an element has more than {MAX_ATTRIBUTES} attributes"),
                ));
            }
            Event::Start(tag) => open.push(std::mem::replace(
                &mut current,
                Element::start(&tag, line).map_err(|error| malformed(&error))?,
            )),
            Event::End(_) => {
                let ended = std::mem::replace(&mut current, open.pop().unwrap_or_default());
                current.children.push(ended);
            }
            Event::Text(text) => current.text += &String::from_utf8_lossy(&text),
            Event::CData(text) => current.text += &String::from_utf8_lossy(&text),
            Event::GeneralRef(name) => {
                let entity = format!("&{};", String::from_utf8_lossy(&name));
                current.text += &unescape(&entity).map_err(|_| {
                    Error::in_file(
                        path,
                        line,
                        format_args!(
                            "the entity {entity} is not supported; use a ${{variable}} or \
                             xi:include"
                        ),
                    )
                })?;
            }
            Event::Eof if open.is_empty() => return Ok(current),
            Event::Eof => {
                return Err(Error::in_file(
                    path,
                    current.line,
                    format_args!("<{}> is never closed", current.name),
                ));
            }
            _ => {}
        }
    }
}
