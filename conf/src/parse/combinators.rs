//! What parsers are built from: their result, lists, and values that stand for "none".

use std::fmt::Display;
use std::str::FromStr;

/// The error completes the sentence "KEY is VALUE, but …".
pub(crate) type Parsed<T> = Result<T, String>;

/// An empty value is `None`.
pub(crate) fn optional<T>(text: &str, parse: impl FnOnce(&str) -> Parsed<T>) -> Parsed<Option<T>> {
    (!text.is_empty()).then(|| parse(text)).transpose()
}

/// For keys whose value Verbline works out itself unless it is given one.
pub(crate) fn unless_auto<T>(
    text: &str,
    parse: impl FnOnce(&str) -> Parsed<T>,
) -> Parsed<Option<T>> {
    (!text.eq_ignore_ascii_case("auto")).then(|| parse(text)).transpose()
}

/// For keys where any negative number turns something off.
pub(crate) fn unless_negative<T>(
    text: &str,
    parse: impl FnOnce(&str) -> Parsed<T>,
) -> Parsed<Option<T>> {
    match text.strip_prefix('-') {
        Some(magnitude) => parse(magnitude).map(|_| None),
        None => parse(text).map(Some),
    }
}

/// For types whose errors explain themselves.
pub(crate) fn via_from_str<T: FromStr<Err: Display>>(text: &str) -> Parsed<T> {
    text.parse().map_err(|error: T::Err| error.to_string())
}

/// The items of a list, which commas or line ends separate.
pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
}
