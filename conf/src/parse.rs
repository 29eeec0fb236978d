//! The forms that values take. Each error completes the sentence "KEY is VALUE, but …".

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use verbline_rpc::LinkLayer;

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

pub(crate) fn address(text: &str, default_port: u16) -> Parsed<Address> {
    let expected = || "must be a host, or a host and a port, such as node1:8020".to_owned();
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

/// For the RPC library's own types, whose errors explain themselves.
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

pub(crate) fn either(text: &str, yes: &str, no: &str) -> Parsed<bool> {
    let found =
        [(yes, true), (no, false)].into_iter().find(|(word, _)| text.eq_ignore_ascii_case(word));
    found.map(|(_, value)| value).ok_or_else(|| format!("must be {yes} or {no}"))
}

pub(crate) fn switch(text: &str) -> Parsed<bool> {
    either(text, "true", "false")
}

pub(crate) fn link_layer(text: &str) -> Parsed<LinkLayer> {
    either(text, "infiniband", "ethernet")
        .map(|is_first| if is_first { LinkLayer::InfiniBand } else { LinkLayer::Ethernet })
}

pub(crate) fn fraction(text: &str) -> Parsed<f64> {
    let number = text
        .trim_end_matches(['f', 'F'])
        .parse()
        .ok()
        .filter(|number| (0.0..=1.0).contains(number));
    number.ok_or_else(|| "must be a number from 0 to 1".into())
}

pub(crate) fn umask(text: &str) -> Parsed<u16> {
    let allowed_by = |part: &str| {
        let (who, rights) = part.trim().split_once('=')?;
        let classes =
            who.chars().map(|class| Some([0o100, 0o010, 0o001, 0o111]["ugoa".find(class)?]));
        let rights = rights.chars().map(|right| Some(4 >> "rwx".find(right)?));
        let union = |sum: u16, bits: Option<u16>| Some(sum | bits?);
        Some(classes.into_iter().try_fold(0, union)? * rights.into_iter().try_fold(0, union)?)
    };
    let symbolic = || text.split(',').try_fold(0o777, |mask, part| Some(mask & !allowed_by(part)?));
    let mask = u16::from_str_radix(text.trim_start_matches("0o"), 8)
        .ok()
        .or_else(symbolic)
        .filter(|&mask| mask <= 0o777);
    mask.ok_or_else(|| "must be octal, such as 022, or of the form u=rwx,g=rx,o=".into())
}

fn items(text: &str) -> impl Iterator<Item = &str> {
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

/// Hadoop's storage types are accepted, and mean nothing here.
pub(crate) fn folders(text: &str) -> Parsed<Vec<PathBuf>> {
    let mut found = Vec::new();
    for item in items(text) {
        let untagged = match item.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((tag, rest))
                if ["DISK", "SSD", "ARCHIVE", "RAM_DISK"]
                    .iter()
                    .any(|known| tag.eq_ignore_ascii_case(known)) =>
            {
                rest.trim()
            }
            Some((tag, _)) => {
                return Err(format!("[{tag}] is none of [DISK], [SSD], [ARCHIVE] and [RAM_DISK]"));
            }
            None => item,
        };
        let path = folder(untagged)?;
        if found.contains(&path) {
            return Err(format!("names {} twice", path.display()));
        }
        found.push(path);
    }
    if found.is_empty() { Err("must name a folder".into()) } else { Ok(found) }
}

pub(crate) fn folder(text: &str) -> Parsed<PathBuf> {
    if matches!(text, "" | "file:") {
        return Err("must name a folder".into());
    }
    if text.contains([',', '\n']) {
        return Err("must be one folder: a list is not supported".into());
    }
    if let Some(name) = text.strip_prefix('$').and_then(|rest| rest.split('/').next()) {
        return Err(format!(
            "${name} is not expanded; write ${{env.{name}}} for an environment variable"
        ));
    }
    if text.starts_with('~') {
        return Err("~ is not expanded; write ${user.home}".into());
    }
    match text.strip_prefix("file://") {
        Some(path) if !path.starts_with('/') => {
            Err("has a host part: write file:///path, with three slashes".into())
        }
        Some(path) => Ok(path.into()),
        None if text.contains("://") => Err("must be a local folder".into()),
        None => Ok(text.strip_prefix("file:").unwrap_or(text).into()),
    }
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
    fn a_list_of_folders_may_have_blanks_and_storage_types() {
        assert_eq!(
            folders("[SSD]/a, [disk] file:///b,\n /c,"),
            Ok(["/a", "/b", "/c"].map(Into::into).into())
        );
        for text in [",", "[TAPE]/a", "/a,/a/"] {
            assert!(folders(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_umask_is_octal_or_says_what_is_allowed() {
        assert_eq!(
            ["027", "27", "u=rwx,g=rx,o=", "ug=rx,u=w"].map(umask),
            [0; 4].map(|_| Ok(0o027))
        );
        for text in ["", "8", "1000", "u+x", "z=r"] {
            assert!(umask(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_folder_is_refused() {
        assert_eq!(["/p", "file:/p", "file:///p"].map(folder), [0; 3].map(|_| Ok("/p".into())));
        assert!(
            folder("file://a/b").unwrap_err().contains("host part") && folder("/a,/b").is_err()
        );
    }
}
