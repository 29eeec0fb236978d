//! The syntax of globs: braces, and the wildcards of one name.

use std::iter::Peekable;
use std::str::Chars;

use anyhow::{Result, anyhow, ensure};

const MAX_ALTERNATIVES: usize = 10_000;
/// The text that expanding the braces of one pattern may produce, on the way too.
const MAX_EXPANDED_BYTES: usize = 4 << 20;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Token {
    Letter(char),
    AnyRun,
    /// `?` is the negation of nothing. A range is its first and its last letter.
    Class {
        is_negated: bool,
        ranges: Vec<(char, char)>,
    },
}

impl Token {
    fn letter(&self) -> Option<char> {
        if let Self::Letter(letter) = self { Some(*letter) } else { None }
    }

    fn accepts(&self, letter: char) -> bool {
        match self {
            Self::Letter(own) => *own == letter,
            Self::AnyRun => true,
            Self::Class { is_negated, ranges } => {
                ranges.iter().any(|&(first, last)| (first..=last).contains(&letter)) != *is_negated
            }
        }
    }
}

/// A glob for one name, with no braces.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pattern(Vec<Token>);

/// A glob for one name, which may have braces.
pub struct NameGlob(Vec<Pattern>);

impl NameGlob {
    pub fn new(typed: &str) -> Result<Self> {
        alternatives(typed)?.iter().map(|text| Pattern::new(text)).collect::<Result<_>>().map(Self)
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }
}

fn illegal(problem: &str, pattern: &str) -> anyhow::Error {
    anyhow!("Illegal file pattern: {problem} in `{pattern}'")
}

/// The offsets of the first brace, of the commas directly inside it, and of its end. Empty if there
/// is no brace, and `None` if it is not closed.
fn first_group(text: &str) -> Option<Vec<usize>> {
    let mut marks = Vec::new();
    let mut depth = 0;
    let mut letters = text.char_indices();
    while let Some((offset, letter)) = letters.next()
        && (depth > 0 || marks.is_empty())
    {
        match (letter, depth) {
            ('\\', _) => drop(letters.next()),
            ('{', 0) | (',' | '}', 1) => marks.push(offset),
            _ => {}
        }
        depth += i32::from(letter == '{') - i32::from(letter == '}' && depth > 0);
    }
    (depth == 0).then_some(marks)
}

/// The patterns without braces that `pattern` stands for. A brace may hold slashes.
pub(super) fn alternatives(pattern: &str) -> Result<Vec<String>> {
    let mut open = vec![pattern.to_owned()];
    let mut done = Vec::new();
    let mut produced = 0;
    while let Some(text) = open.pop() {
        let marks = first_group(&text).ok_or_else(|| illegal("unclosed group", pattern))?;
        match marks[..] {
            [first, .., last] => {
                for pair in marks.windows(2) {
                    let choice = &text[pair[0] + 1..pair[1]];
                    let alternative = [&text[..first], choice, &text[last + 1..]].concat();
                    produced += alternative.len();
                    ensure!(
                        produced <= MAX_EXPANDED_BYTES,
                        illegal("too many alternatives for its length", pattern)
                    );
                    open.push(alternative);
                }
            }
            _ => done.push(text),
        }
        ensure!(
            open.len() + done.len() <= MAX_ALTERNATIVES,
            illegal("too many alternatives", pattern)
        );
    }
    Ok(done)
}

/// Takes what follows a `[`, up to and with its `]`. `None` if there is none.
fn parse_class(letters: &mut Peekable<Chars<'_>>) -> Option<Token> {
    let is_negated = letters.next_if(|&next| "^!".contains(next)).is_some();
    let mut ranges = Vec::new();
    while letters.next_if_eq(&']').is_none() {
        letters.next_if_eq(&'\\');
        let first = letters.next()?;
        if letters.next_if_eq(&'-').is_none() {
            ranges.push((first, first));
        } else if let Some(last) = letters.next_if(|&last| last != ']') {
            ranges.push((first, last));
        } else {
            // A dash at the end stands for itself.
            ranges.extend([(first, first), ('-', '-')]);
        }
    }
    Some(Token::Class { is_negated, ranges })
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        let mut letters = text.chars().peekable();
        let mut tokens = Vec::new();
        while let Some(letter) = letters.next() {
            tokens.push(match letter {
                '\\' => Token::Letter(
                    letters.next().ok_or_else(|| illegal("a backslash before nothing", text))?,
                ),
                '*' => Token::AnyRun,
                '?' => Token::Class { is_negated: true, ranges: Vec::new() },
                '[' => parse_class(&mut letters)
                    .ok_or_else(|| illegal("unclosed character class", text))?,
                other => Token::Letter(other),
            });
        }
        tokens.dedup_by(|one, other| *one == Token::AnyRun && *other == Token::AnyRun);
        Ok(Self(tokens))
    }

    /// The one name that it stands for, if it has no wildcard.
    pub fn literal(&self) -> Option<String> {
        self.0.iter().map(Token::letter).collect()
    }

    /// What every match starts with.
    pub fn prefix(&self) -> String {
        self.0.iter().map_while(Token::letter).collect()
    }

    /// After a mismatch, only the latest `*` takes one more letter: an earlier one could gain
    /// nothing by it. So the time is at most the square of the name's length.
    pub fn matches(&self, name: &str) -> bool {
        let mut tokens = &self.0[..];
        let mut letters = name.chars();
        // The tokens after the latest `*`, and the letters after those that it has taken.
        let mut retry = None;
        loop {
            if let [Token::AnyRun, rest @ ..] = tokens {
                tokens = rest;
                retry = Some((rest, letters.clone()));
            }
            match (tokens, letters.next()) {
                ([], None) => return true,
                ([token, rest @ ..], Some(letter)) if token.accepts(letter) => tokens = rest,
                _ => {
                    let Some((after_run, untaken)) = &mut retry else { return false };
                    if untaken.next().is_none() {
                        return false;
                    }
                    tokens = after_run;
                    letters = untaken.clone();
                }
            }
        }
    }
}

#[test]
fn patterns_match_as_in_hadoop() -> Result<()> {
    for (pattern, expected) in [
        ("*", "a ab b.txt * - ü"),
        ("**b*", "ab b.txt"),
        ("?", "a * - ü"),
        ("[a-b]*", "a ab b.txt"),
        ("[^a*]", "- ü"),
        ("[a-]", "a -"),
        ("\\*", "*"),
        ("{a{,b},*.t?t}", "a ab b.txt"),
        ("\\{a}", ""),
        ("*t", "b.txt"),
        ("*?*?", "ab b.txt"),
    ] {
        let patterns = alternatives(pattern)?
            .iter()
            .map(|text| Pattern::new(text))
            .collect::<Result<Vec<_>>>()?;
        let found = "a ab b.txt * - ü"
            .split(' ')
            .filter(|name| patterns.iter().any(|pattern| pattern.matches(name)));
        assert_eq!(found.collect::<Vec<_>>().join(" "), expected, "{pattern}");
    }
    assert!(
        Pattern::new("[a").is_err()
            && Pattern::new("a\\").is_err()
            && alternatives("{a").is_err()
            && alternatives(&"{a,b}".repeat(40)).is_err()
    );
    for long in ["{a,b}".repeat(13) + &"x".repeat(100_000), "{}".repeat(60_000)] {
        assert!(alternatives(&long).is_err());
    }
    Ok(())
}
