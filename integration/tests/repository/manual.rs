//! The manual's links lead somewhere, and the files that it names exist.

use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::root;

fn pages() -> Vec<PathBuf> {
    let folders = [root().to_owned(), root().join("docs")];
    let entries = folders.iter().flat_map(|folder| std::fs::read_dir(folder).unwrap());
    let files = entries.map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|ending| ending == "md")).collect()
}

fn events_of(page: &Path) -> Vec<Event<'static>> {
    let text = std::fs::read_to_string(page).unwrap();
    Parser::new_ext(&text, Options::ENABLE_TABLES).map(Event::into_static).collect()
}

/// The anchors of a page's headings, as GitHub makes them.
fn anchors_of(page: &Path) -> Vec<String> {
    let mut anchors = Vec::new();
    let mut heading = String::new();
    for event in events_of(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => {
                heading.retain(|letter| letter.is_alphanumeric() || " -_".contains(letter));
                anchors.push(heading.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    target.exists() && (anchor.is_empty() || anchors_of(&target).iter().any(|own| own == anchor))
}

/// Whether a code span names a source file, or something below one of the repository's folders.
fn is_repository_path(code: &str) -> bool {
    let is_plain = code.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter));
    let first_folder = code.split_once('/').map(|(first, _)| first);
    let is_in_folder = first_folder.is_some_and(|first| {
        !["", ".", "..", "target"].contains(&first) && root().join(first).is_dir()
    });
    is_plain && (is_in_folder || code.ends_with(".rs"))
}

#[test]
fn every_link_leads_somewhere_and_every_file_that_is_named_exists() {
    let mut checked = 0;
    let mut broken = Vec::new();
    for page in pages() {
        for event in events_of(&page) {
            let (name, exists) = match &event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. })
                    if !dest_url.contains("://") =>
                {
                    (dest_url, leads_somewhere(&page, dest_url))
                }
                Event::Code(code) if is_repository_path(code) => {
                    (code, root().join(code.as_ref()).exists())
                }
                _ => continue,
            };
            checked += 1;
            if !exists {
                broken.push(format!("{}: {name}", page.display()));
            }
        }
    }
    assert!(checked > 0);
    assert!(broken.is_empty(), "name files from the repository's root:\n{}", broken.join("\n"));
}
