//! Compares a host as an operator writes it with the address that a daemon announces.

/// An IPv6 address has brackets only where a port may follow it.
pub fn without_brackets(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

/// Whether `host` is the host part of `address`, which is `HOST:PORT`. Nothing is resolved.
pub fn is_host_of(host: &str, address: &str) -> bool {
    let (announced, _port) = address.rsplit_once(':').unwrap_or_default();
    without_brackets(host).eq_ignore_ascii_case(without_brackets(announced))
}

#[test]
fn an_ipv6_host_matches_with_or_without_brackets() {
    for (host, address, expected) in [
        ("2001:db8::1", "[2001:db8::1]:9866", true),
        ("[2001:DB8::1]", "[2001:db8::1]:9866", true),
        ("2001:db8::", "[2001:db8::1]:9866", false),
        ("192.0.2.1", "192.0.2.1:9866", true),
        ("192.0.2.1", "192.0.2.10:9866", false),
    ] {
        assert_eq!(is_host_of(host, address), expected, "{host} {address}");
    }
}
