//! Splits a path as it was typed into the routes that its braces give, and those into steps.

use std::collections::BTreeSet;

use anyhow::Result;

use super::pattern::{Pattern, alternatives};

/// One name of a path.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    /// It may be `..`, but is never empty or `.`.
    Name(String),
    Wildcard(Pattern),
}

/// A path as it was typed.
#[derive(Debug, PartialEq)]
pub enum Operand {
    /// The names of a path that has no braces or wildcards.
    Plain(Vec<String>),
    Glob(Glob),
}

#[derive(Debug, PartialEq)]
pub struct Glob {
    /// One for each way of choosing among its braces.
    pub(super) routes: BTreeSet<Vec<Step>>,
    pub(super) typed_length: usize,
}

fn is_non_entry(name: &str) -> bool {
    matches!(name, "" | "." | "..")
}

/// How many names of a path are empty, `.` or `..`: in all, and at its end.
fn non_entries(path: &str) -> (usize, usize) {
    let names = || path.split('/').map(|name| is_non_entry(&name.replace("\\.", ".")));
    let at_end = names().rev().take_while(|&is_non_entry| is_non_entry).count();
    (names().filter(|&is_non_entry| is_non_entry).count(), at_end)
}

/// Whether the last name of a path is `.` or `..`.
pub fn ends_in_dots(path: &str) -> bool {
    let last = path.split('/').rfind(|name| !name.is_empty());
    last.is_some_and(|name| is_non_entry(&name.replace("\\.", ".")))
}

/// As in Hadoop, `..` takes back the name before it, whether that exists or not.
fn route(path: &str) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for text in path.split('/') {
        let pattern = Pattern::new(text)?;
        let follows_name = matches!(steps.last(), Some(Step::Name(last)) if last != "..");
        match pattern.literal().as_deref() {
            None => steps.push(Step::Wildcard(pattern)),
            Some("" | ".") => {}
            Some("..") if follows_name => drop(steps.pop()),
            Some(name) => steps.push(Step::Name(name.to_owned())),
        }
    }
    Ok(steps)
}

impl Step {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Name(name) => Some(name),
            Self::Wildcard(_) => None,
        }
    }
}

impl Operand {
    pub fn parse(typed: &str) -> Result<Self> {
        let alternatives = alternatives(typed)?;
        if alternatives == [typed] {
            let names = route(typed)?.iter().map(|step| step.name().map(Into::into)).collect();
            if let Some(names) = names {
                return Ok(Self::Plain(names));
            }
        }
        // A brace stands for entries, so `/data/{a,}` must not come to mean `/data`.
        let (typed_in_all, typed_at_end) = non_entries(typed);
        let routes = alternatives.iter().filter(|alternative| {
            let (in_all, at_end) = non_entries(alternative);
            in_all <= typed_in_all && at_end <= typed_at_end
        });
        let routes = routes.map(|alternative| route(alternative)).collect::<Result<_>>()?;
        Ok(Self::Glob(Glob { routes, typed_length: typed.len() }))
    }
}

#[test]
fn no_brace_stands_for_a_directory_above_it() -> Result<()> {
    for typed in ["/d/{y,}", "/d/{y,..}", r"/d/{y,\.\.}", "/d/{x/../y,}", "/d/{x/../y,..}"] {
        let routes = BTreeSet::from([route("/d/y")?]);
        let expected = Operand::Glob(Glob { routes, typed_length: typed.len() });
        assert_eq!(Operand::parse(typed)?, expected, "{typed}");
    }
    Ok(())
}
