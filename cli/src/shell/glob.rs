//! Hadoop's globs: `*`, `?`, `[a-z]`, `[^a]`, `{a,b}`, and a backslash before any of them.

use std::ops::RangeInclusive;

use anyhow::{Result, anyhow, ensure};

const MAX_ALTERNATIVES: usize = 10_000;

#[derive(Debug, PartialEq)]
enum Token {
    Letter(char),
    AnyRun,
    /// `?` is the negation of nothing.
    Class {
        is_negated: bool,
        ranges: Vec<RangeInclusive<char>>,
    },
}

/// For one name.
pub(super) struct Pattern(Vec<Token>);

fn illegal(problem: &str, pattern: &str) -> anyhow::Error {
    anyhow!("Illegal file pattern: {problem} in `{pattern}'")
}

/// The patterns without braces that `pattern` stands for. A brace may hold slashes.
pub(super) fn alternatives(pattern: &str) -> Result<Vec<String>> {
    let (mut open, mut done) = (vec![pattern.to_owned()], Vec::new());
    while let Some(text) = open.pop() {
        // The first brace, the commas directly inside it, and its end.
        let (mut marks, mut depth, mut letters) = (Vec::new(), 0, text.char_indices());
        while let Some((place, letter)) = letters.next()
            && (depth > 0 || marks.is_empty())
        {
            match (letter, depth) {
                ('\\', _) => drop(letters.next()),
                ('{', 0) | (',' | '}', 1) => marks.push(place),
                _ => {}
            }
            depth += i32::from(letter == '{') - i32::from(letter == '}' && depth > 0);
        }
        ensure!(depth == 0, illegal("unclosed group", pattern));
        match marks[..] {
            [first, .., last] => open.extend(marks.windows(2).map(|pair| {
                [&text[..first], &text[pair[0] + 1..pair[1]], &text[last + 1..]].concat()
            })),
            _ => done.push(text),
        }
        ensure!(
            open.len() + done.len() <= MAX_ALTERNATIVES,
            illegal("too many alternatives", pattern)
        );
    }
    Ok(done)
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        let (mut letters, mut tokens) = (text.chars().peekable(), Vec::new());
        while let Some(letter) = letters.next() {
            tokens.push(match letter {
                '\\' => Token::Letter(
                    letters.next().ok_or_else(|| illegal("a backslash before nothing", text))?,
                ),
                '*' => Token::AnyRun,
                '?' => Token::Class { is_negated: true, ranges: Vec::new() },
                '[' => {
                    let (is_negated, mut ranges) =
                        (letters.next_if(|&next| "^!".contains(next)).is_some(), Vec::new());
                    while letters.next_if_eq(&']').is_none() {
                        letters.next_if_eq(&'\\');
                        let first = letters
                            .next()
                            .ok_or_else(|| illegal("unclosed character class", text))?;
                        match letters.next_if_eq(&'-').map(|_| letters.next_if(|&last| last != ']'))
                        {
                            Some(Some(last)) => ranges.push(first..=last),
                            Some(None) => ranges.extend([first..=first, '-'..='-']),
                            None => ranges.push(first..=first),
                        }
                    }
                    Token::Class { is_negated, ranges }
                }
                other => Token::Letter(other),
            });
        }
        Ok(Self(tokens))
    }

    /// The one name that it stands for, if it has no wildcard.
    pub fn literal(&self) -> Option<String> {
        self.0
            .iter()
            .map(|token| if let Token::Letter(letter) = token { Some(letter) } else { None })
            .collect()
    }

    pub fn matches(&self, name: &str) -> bool {
        let letters: Vec<_> = name.chars().collect();
        // For each length of the name's start, whether the tokens so far can cover exactly that.
        let mut covered: Vec<_> = (0..=letters.len()).map(|length| length == 0).collect();
        for token in &self.0 {
            let shortest = covered.iter().position(|&is_covered| is_covered);
            let covers = |length: usize| match (token, length.checked_sub(1)) {
                (Token::AnyRun, _) => shortest.is_some_and(|shortest| shortest <= length),
                (_, None) => false,
                (Token::Letter(letter), Some(last)) => covered[last] && letters[last] == *letter,
                (Token::Class { is_negated, ranges }, Some(last)) => {
                    covered[last]
                        && ranges.iter().any(|range| range.contains(&letters[last])) != *is_negated
                }
            };
            covered = (0..=letters.len()).map(covers).collect();
        }
        covered[letters.len()]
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
    Ok(())
}
