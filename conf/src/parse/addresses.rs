//! Hosts, addresses and network interfaces.

use std::fmt::{self, Display};

use super::combinators::Parsed;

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

#[cfg(test)]
mod tests {
    use super::*;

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
}
