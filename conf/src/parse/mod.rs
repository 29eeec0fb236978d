//! The forms that values take. Each error completes the sentence "KEY is VALUE, but …".

mod folders;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use verbline_rpc::LinkLayer;

pub(crate) use self::folders::{folder, folders, name_folder, volumes};

pub(crate) type Parsed<T> = Result<T, String>;

/// A host, by name or number, and a port.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Address {
    /// An IPv6 address keeps its brackets.
    pub host: String,
    /// 0 lets a server pick one.
    pub port: u16,
}

impl Address {
    /// The `host` is not checked.
    #[doc(hidden)]
    pub fn new(host: impl Into<String>, port: u16) -> Self {
        Self { host: host.into(), port }
    }

    /// Whether it stands for every address of a host.
    #[doc(hidden)]
    pub fn is_wildcard(&self) -> bool {
        ["0.0.0.0", "[::]"].contains(&self.host.as_str())
    }
}

impl Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

/// Hadoop takes a URL wherever it takes an address.
fn without_scheme(text: &str) -> &str {
    let rest = text.strip_prefix("hdfs://").or_else(|| text.strip_prefix("http://"));
    rest.map_or(text, |rest| rest.trim_end_matches('/'))
}

pub(crate) fn address(text: &str, default_port: u16) -> Parsed<Address> {
    let expected = || "must be a host, or a host and a port, such as node1:8020".to_owned();
    let text = without_scheme(text);
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.parse().map_err(|_| expected())?),
        None => (text, default_port),
    };
    let inside = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')?.split('%').next());
    let is_bracketed = inside.is_some_and(|inside| inside.parse::<std::net::Ipv6Addr>().is_ok());
    let is_name = host.starts_with(|first| first != '-')
        && host.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
    if is_name || is_bracketed {
        Ok(Address { host: host.to_owned(), port })
    } else {
        Err(expected())
    }
}

/// With no port to follow it, an IPv6 address needs no brackets. It gets them here.
pub(crate) fn host(text: &str) -> Parsed<String> {
    if text.parse::<std::net::Ipv6Addr>().is_ok() {
        return Ok(format!("[{text}]"));
    }
    Ok(address(text, 0)?.host)
}

/// Hadoop's word for no interface in particular is `default`.
pub(crate) fn interface(text: &str) -> Parsed<Option<String>> {
    if text.contains(|letter: char| letter.is_whitespace() || ",/".contains(letter)) {
        return Err("must name one network interface, such as eth0".into());
    }
    Ok((!matches!(text, "" | "default")).then(|| text.to_owned()))
}

pub(crate) fn file_system(text: &str) -> Parsed<Address> {
    match text.split_once("://").unwrap_or(("hdfs", text)) {
        (scheme, rest) if scheme.eq_ignore_ascii_case("hdfs") => {
            address(rest.trim_end_matches('/'), 8020)
        }
        _ => Err("must be of the form hdfs://host:port".into()),
    }
}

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

fn whole(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

pub(crate) fn number<T: TryFrom<u64> + PartialOrd + Display>(
    text: &str,
    range: RangeInclusive<T>,
) -> Parsed<T> {
    let number = whole(text)
        .and_then(|number| T::try_from(number).ok())
        .filter(|number| range.contains(number));
    number
        .ok_or_else(|| format!("must be a whole number from {} to {}", range.start(), range.end()))
}

pub(crate) fn count(text: &str) -> Parsed<usize> {
    number(text, 0..=u32::MAX as usize)
}

fn split_unit(text: &str) -> Option<(u64, String)> {
    let (digits, unit) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    whole(text)
        .map(|number| (number, String::new()))
        .or_else(|| Some((digits.parse().ok()?, unit.trim().to_ascii_lowercase())))
}

pub(crate) fn size<T: TryFrom<u64>>(text: &str) -> Parsed<T> {
    let bytes = split_unit(text).and_then(|(number, unit)| {
        let prefix = unit
            .strip_suffix("ib")
            .filter(|prefix| !prefix.is_empty())
            .or(unit.strip_suffix('b'))
            .unwrap_or(&unit);
        let power = ["", "k", "m", "g", "t", "p", "e"].iter().position(|known| *known == prefix)?;
        number.checked_mul(1 << (10 * power))?.try_into().ok()
    });
    bytes.ok_or_else(|| {
        "must be a number of bytes, or a whole number with k, m, g or t, such as 128m".into()
    })
}

/// A bare number counts in `unit`.
pub(crate) fn time(text: &str, unit: &str) -> Parsed<Duration> {
    const SECOND: u64 = 1_000_000_000;
    let units = [
        ("ns", 1),
        ("us", 1000),
        ("ms", 1_000_000),
        ("s", SECOND),
        ("m", 60 * SECOND),
        ("h", 3600 * SECOND),
        ("d", 86_400 * SECOND),
    ];
    let nanoseconds = split_unit(text).and_then(|(number, given)| {
        let given = if given.is_empty() { unit } else { &given };
        number.checked_mul(units.iter().find(|(name, _)| *name == given)?.1)
    });
    nanoseconds.map(Duration::from_nanos).ok_or_else(|| {
        format!("must be a whole number of {unit}, or one with ns, us, ms, s, m, h or d")
    })
}

pub(crate) fn interval(text: &str, unit: &str) -> Parsed<Duration> {
    Some(time(text, unit)?)
        .filter(|time| *time >= Duration::from_millis(1))
        .ok_or_else(|| "must be at least 1ms".into())
}

/// "Never" is [`Duration::MAX`].
pub(crate) fn scan_period(text: &str) -> Parsed<Duration> {
    const THREE_WEEKS: Duration = Duration::from_secs(504 * 3600);
    match unless_negative(text, |text| time(text, "h"))? {
        None => Ok(Duration::MAX),
        Some(Duration::ZERO) => Ok(THREE_WEEKS),
        Some(_) => interval(text, "h"),
    }
}

/// As Java reads one, which allows an `f` at the end.
fn decimal(text: &str) -> Option<f64> {
    let number: f64 = text.strip_suffix(['f', 'F']).unwrap_or(text).parse().ok()?;
    number.is_finite().then_some(number)
}

/// A time whose bare number is in minutes, and may have a fraction.
pub(crate) fn minutes(text: &str) -> Parsed<Duration> {
    let bare = decimal(text).and_then(|minutes| Duration::try_from_secs_f64(minutes * 60.0).ok());
    bare.map_or_else(|| time(text, "m"), Ok)
}

pub(crate) fn either(text: &str, yes: &str, no: &str) -> Parsed<bool> {
    let found =
        [(yes, true), (no, false)].into_iter().find(|(word, _)| text.eq_ignore_ascii_case(word));
    found.map(|(_, value)| value).ok_or_else(|| format!("must be {yes} or {no}"))
}

pub(crate) fn switch(text: &str) -> Parsed<bool> {
    either(text, "true", "false")
}

/// Whether a list of Hadoop's qualities of protection has one beyond authentication.
pub(crate) fn protection(text: &str) -> Parsed<bool> {
    items(text).try_fold(false, |has_more, item| match item.to_ascii_lowercase().as_str() {
        "authentication" => Ok(has_more),
        "integrity" | "privacy" => Ok(true),
        _ => Err("must be authentication, integrity or privacy".into()),
    })
}

pub(crate) fn link_layer(text: &str) -> Parsed<LinkLayer> {
    either(text, "infiniband", "ethernet")
        .map(|is_first| if is_first { LinkLayer::InfiniBand } else { LinkLayer::Ethernet })
}

/// A share to wait for. Below 0 is the same as 0, and above 1 is never reached.
pub(crate) fn threshold(text: &str) -> Parsed<f64> {
    let share = decimal(text).ok_or("must be a number, such as 0.999")?;
    Ok(share.max(0.0))
}

pub(crate) fn umask(text: &str) -> Parsed<u16> {
    let octal = u16::from_str_radix(text.trim_start_matches("0o"), 8).ok();
    let symbolic = || text.split(',').try_fold(0o777, apply_clause);
    let mask = octal.or_else(symbolic).filter(|&mask| mask <= 0o777);
    mask.ok_or_else(|| "must be octal, such as 022, or of the form u=rwx,g=rx,o=".into())
}

/// The umask after a clause such as `ug=rx`, which says what is allowed.
fn apply_clause(mask: u16, clause: &str) -> Option<u16> {
    let (who, what) = clause.trim().split_once(['=', '+', '-'])?;
    let mut classes = if who.is_empty() { 0o111 } else { 0 };
    for class in who.chars() {
        classes |= [0o100, 0o010, 0o001, 0o111]["ugoa".find(class)?];
    }
    let mut rights = 0;
    for right in what.chars() {
        rights |= 4 >> "rwx".find(right)?;
    }
    let bits = classes * rights;
    Some(if clause.contains('-') { mask | bits } else { mask & !bits })
}

pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
}

pub(crate) fn groups(text: &str) -> Parsed<BTreeMap<String, Vec<String>>> {
    let users = text.split(';').map(str::trim).filter(|entry| !entry.is_empty()).map(|entry| {
        let (user, groups) = entry.split_once('=').unwrap_or((entry, ""));
        (!user.is_empty() && !groups.contains('='))
            .then(|| (user.trim().to_owned(), items(groups).map(String::from).collect()))
    });
    users.collect::<Option<_>>().ok_or_else(|| "must be of the form alice=staff,ops;bob=".into())
}

/// Paths in the file system, each with single slashes and none at its end.
pub(crate) fn absolute_paths(text: &str) -> Parsed<Vec<String>> {
    let tidy = |path: &str| {
        let names: Vec<&str> = path.split('/').filter(|name| !name.is_empty()).collect();
        if !path.starts_with('/') || names.iter().any(|name| matches!(*name, "." | "..")) {
            return Err(format!("{path:?} must start with /, and have no . or .. in it"));
        }
        Ok(format!("/{}", names.join("/")))
    };
    items(text).map(tidy).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_powers_of_1024_in_any_spelling() {
        for text in ["134217728", "128m", "128M", "128MB", "128 MiB", "131072k", "0x8000000"] {
            assert_eq!(size::<u64>(text), Ok(128 << 20), "{text}");
        }
        for text in ["", "m", "-1", "1.5g", "16e", "128mm", "1ib"] {
            assert!(size::<u64>(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_bare_time_is_in_the_keys_own_unit() {
        assert_eq!(
            [time("3", "s"), time("3000", "ms"), time("3000ms", "s")],
            [0; 3].map(|_| Ok(Duration::from_secs(3)))
        );
        assert!(time("99999999999d", "s").is_err() && interval("0", "s").is_err());
    }

    #[test]
    fn the_file_system_may_lack_scheme_or_port() {
        for (text, expected) in [
            ("hdfs://nn_1:9000/", "nn_1:9000"),
            ("nn", "nn:8020"),
            ("hdfs://[::1]", "[::1]:8020"),
            ("[::1]:0", "[::1]:0"),
        ] {
            assert_eq!(file_system(text).unwrap().to_string(), expected);
        }
        for text in ["file:///", "hdfs://", "hdfs://nn:70000", "hdfs://nn/path", "::1"] {
            assert!(file_system(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_umask_is_octal_or_says_what_is_allowed() {
        assert_eq!(
            ["027", "27", "u=rwx,g=rx,o=", "ug=rx,u=w", "+rx,u+w,o-rx"].map(umask),
            [0; 5].map(|_| Ok(0o027))
        );
        for text in ["", "8", "1000", "u+-x", "z=r"] {
            assert!(umask(text).is_err(), "{text}");
        }
    }
}
