//! Numbers, sizes and times.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::combinators::{Parsed, unless_negative};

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

/// A number and its unit, which is in lower case and may be empty.
fn split_unit(text: &str) -> Option<(u64, String)> {
    if let Some(number) = whole(text) {
        return Some((number, String::new()));
    }
    let unit_start = text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len());
    let (digits, unit) = text.split_at(unit_start);
    Some((digits.parse().ok()?, unit.trim().to_ascii_lowercase()))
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

/// A [`time`] of at least 1 ms.
pub(crate) fn interval(text: &str, unit: &str) -> Parsed<Duration> {
    let interval = time(text, unit)?;
    if interval < Duration::from_millis(1) {
        return Err("must be at least 1ms".into());
    }
    Ok(interval)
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

/// A decimal number as Java reads it, which allows an `f` at the end.
fn decimal(text: &str) -> Option<f64> {
    let number: f64 = text.strip_suffix(['f', 'F']).unwrap_or(text).parse().ok()?;
    number.is_finite().then_some(number)
}

/// A time whose bare number is in minutes, and may have a fraction.
pub(crate) fn minutes(text: &str) -> Parsed<Duration> {
    let bare = decimal(text).and_then(|minutes| Duration::try_from_secs_f64(minutes * 60.0).ok());
    bare.map_or_else(|| time(text, "m"), Ok)
}

/// A share to wait for. Below 0 is the same as 0, and above 1 is never reached.
pub(crate) fn threshold(text: &str) -> Parsed<f64> {
    let share = decimal(text).ok_or("must be a number, such as 0.999")?;
    Ok(share.max(0.0))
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
}
