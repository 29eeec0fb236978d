//! Where a datanode listens, and which address it tells others to use. That must be one which they
//! can reach, in a family that it listens on.

use std::net::{IpAddr, SocketAddr};

use verbline_conf::{Address, Config, keys};
use verbline_protocol::{ErrorKind, FsResult, WebAddresses};

use crate::Error;

const DEFAULT_PORT: u16 = 9866;

/// Where its RPC port will be.
pub async fn listening_address(config: &Config) -> Result<Address, Error> {
    if let Some(address) = config.get(&keys::DATANODE_ADDRESS)? {
        return Ok(address);
    }
    let host = if is_on_one_host(config).await? {
        "127.0.0.1"
    } else if resolve(&config.namenode_address()?).await.is_some_and(|ip| ip.is_ipv6()) {
        "[::]"
    } else {
        "0.0.0.0"
    };
    Ok(Address::new(host, DEFAULT_PORT))
}

/// A name with both kinds of address gets IPv4, as it does in a server.
async fn resolve(address: &Address) -> Option<IpAddr> {
    let found = tokio::net::lookup_host(address.to_string()).await.ok()?;
    found.map(|address| address.ip()).min_by_key(IpAddr::is_ipv6)
}

/// A cluster whose namenode listens on loopback has no other hosts to serve.
async fn is_on_one_host(config: &Config) -> Result<bool, Error> {
    let namenode = resolve(&config.namenode_listening_address()?).await;
    Ok(namenode.is_some_and(|ip| ip.is_loopback()))
}

/// One address of one network interface.
struct Interface {
    name: String,
    ip: IpAddr,
}

/// Those that are up, in the kernel's order, without link-local addresses.
fn interfaces() -> FsResult<Vec<Interface>> {
    let mut all = if_addrs::get_if_addrs().map_err(|cause| {
        ErrorKind::Unavailable.because(format_args!("cannot list the network interfaces: {cause}"))
    })?;
    all.retain(|interface| interface.is_oper_up() || interface.is_loopback());
    all.retain(|interface| !interface.is_link_local());
    all.sort_by_key(|interface| (interface.ip().is_ipv6(), interface.index));
    Ok(all.into_iter().map(|found| Interface { ip: found.ip(), name: found.name }).collect())
}

/// The wildcard of IPv6 also takes IPv4.
fn accepts(listening: IpAddr, ip: IpAddr) -> bool {
    listening == ip || listening.is_unspecified() && (listening.is_ipv6() || ip.is_ipv4())
}

/// The addresses that a datanode registers with.
pub(crate) struct Announced {
    pub rpc: String,
    pub web: WebAddresses<String>,
}

pub(crate) struct Announcer {
    rpc: SocketAddr,
    web: WebAddresses<SocketAddr>,
    /// `dfs.datanode.hostname`.
    host: Option<String>,
    /// The interface to announce, and the key that names it.
    interface: Option<(String, &'static str)>,
    is_on_one_host: bool,
}

impl Announcer {
    pub async fn new(
        config: &Config,
        rpc: SocketAddr,
        web: WebAddresses<SocketAddr>,
    ) -> Result<Self, Error> {
        Ok(Self {
            rpc,
            web,
            host: config.get(&keys::DATANODE_HOST)?,
            interface: config.datanode_interface()?,
            is_on_one_host: is_on_one_host(config).await?,
        })
    }

    /// Fails if the settings name an interface that cannot be announced.
    pub fn check_interface(&self) -> FsResult<()> {
        if self.interface.is_some() {
            self.announce(self.rpc.ip())?;
        }
        Ok(())
    }

    /// `route` is this host's end of its connection to the namenode. Settings that leave no address
    /// to announce give [`ErrorKind::InvalidArgument`].
    pub fn announce(&self, route: IpAddr) -> FsResult<Announced> {
        self.announce_among(route.to_canonical(), interfaces)
    }

    fn announce_among(
        &self,
        route: IpAddr,
        interfaces: impl Fn() -> FsResult<Vec<Interface>>,
    ) -> FsResult<Announced> {
        let announce = |listening: SocketAddr, route: IpAddr| {
            let is_on_host = listening.ip().is_unspecified() || listening.ip() == self.rpc.ip();
            if let Some(host) = self.host.as_ref().filter(|_| is_on_host) {
                return Ok(format!("{host}:{}", listening.port()));
            }
            let ip = self.choose(listening.ip(), route, &interfaces)?;
            FsResult::Ok(SocketAddr::new(ip, listening.port()).to_string())
        };
        // Where the RPC port is bound to one address, the HTTP port follows it.
        let http_route = if self.rpc.ip().is_unspecified() { route } else { self.rpc.ip() };
        let announce_web = |port: Option<SocketAddr>| {
            port.map(|listening| announce(listening, http_route)).transpose()
        };
        let web = WebAddresses {
            http: announce_web(self.web.http)?,
            https: announce_web(self.web.https)?,
        };
        Ok(Announced { rpc: announce(self.rpc, route)?, web })
    }

    fn choose(
        &self,
        listening: IpAddr,
        route: IpAddr,
        interfaces: impl Fn() -> FsResult<Vec<Interface>>,
    ) -> FsResult<IpAddr> {
        if !listening.is_unspecified() {
            return Ok(listening);
        }
        if let Some((name, key)) = &self.interface {
            return on_interface(name, key, listening, &interfaces()?);
        }
        // Other hosts cannot follow a route over loopback.
        let must_be_local = self.is_on_one_host || self.rpc.ip().is_loopback();
        if accepts(listening, route) && (must_be_local || !route.is_loopback()) {
            return Ok(route);
        }
        let interfaces = interfaces()?;
        let routed = interfaces.iter().find(|interface| interface.ip == route);
        let is_routed = |other: &Interface| routed.is_some_and(|routed| routed.name == other.name);
        let usable = interfaces.iter().filter(|interface| accepts(listening, interface.ip));
        let best = usable
            .min_by_key(|interface| {
                (interface.ip.is_loopback() != must_be_local, !is_routed(interface))
            })
            .filter(|best| !best.ip.is_loopback() || route.is_loopback())
            .ok_or_else(|| {
                ErrorKind::InvalidArgument.because(format_args!(
                    "the datanode listens on {listening}, but this host has no IPv4 address that \
                     others can reach\n  try: [::] in dfs.datanode.address and \
                     dfs.datanode.http.address"
                ))
            })?;
        tracing::info!(
            "announcing {} of {}, as {route} would not reach this datanode from everywhere; \
             dfs.datanode.hostname or dfs.datanode.dns.interface chooses another",
            best.ip,
            best.name
        );
        Ok(best.ip)
    }
}

fn on_interface(name: &str, key: &str, listening: IpAddr, all: &[Interface]) -> FsResult<IpAddr> {
    let usable = || all.iter().filter(|interface| accepts(listening, interface.ip));
    if let Some(found) = usable().find(|interface| interface.name == name) {
        return Ok(found.ip);
    }
    let others: Vec<_> = usable().map(|other| format!("{} ({})", other.name, other.ip)).collect();
    Err(ErrorKind::InvalidArgument.because(format_args!(
        "{key} is {name:?}, but no such interface is up with an address that a port on \
         {listening} takes\n  usable on this host: {}",
        others.join(", ")
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: [(&str, &str); 6] = [
        ("lo", "127.0.0.1"),
        ("eth0", "192.0.2.1"),
        ("ib0", "198.51.100.1"),
        ("lo", "::1"),
        ("ib0", "2001:db8::1"),
        ("six0", "2001:db8:6::1"),
    ];

    fn listening_on(rpc: &str, http: &str) -> Announcer {
        Announcer {
            rpc: format!("{rpc}:1").parse().unwrap(),
            web: WebAddresses { http: Some(format!("{http}:2").parse().unwrap()), https: None },
            host: None,
            interface: None,
            is_on_one_host: false,
        }
    }

    fn announced(announcer: &Announcer, route: &str, host: &[(&str, &str)]) -> String {
        let interface =
            |&(name, ip): &(&str, &str)| Interface { name: name.into(), ip: ip.parse().unwrap() };
        let interfaces = || Ok(host.iter().map(interface).collect());
        match announcer.announce_among(route.parse().unwrap(), interfaces) {
            Ok(Announced { rpc, web }) => format!("{rpc} {}", web.http.unwrap()),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn each_port_is_announced_where_others_reach_it_in_a_family_that_it_takes() {
        for (rpc, http, route, expected) in [
            ("0.0.0.0", "0.0.0.0", "198.51.100.1", "198.51.100.1:1 198.51.100.1:2"),
            ("0.0.0.0", "0.0.0.0", "127.0.0.1", "192.0.2.1:1 192.0.2.1:2"),
            ("0.0.0.0", "0.0.0.0", "2001:db8::1", "198.51.100.1:1 198.51.100.1:2"),
            ("0.0.0.0", "0.0.0.0", "2001:db8:6::1", "192.0.2.1:1 192.0.2.1:2"),
            ("[::]", "0.0.0.0", "2001:db8::1", "[2001:db8::1]:1 198.51.100.1:2"),
            ("[::]", "[::]", "192.0.2.1", "192.0.2.1:1 192.0.2.1:2"),
            ("198.51.100.1", "0.0.0.0", "192.0.2.1", "198.51.100.1:1 198.51.100.1:2"),
            ("127.0.0.5", "0.0.0.0", "127.0.0.1", "127.0.0.5:1 127.0.0.5:2"),
        ] {
            assert_eq!(announced(&listening_on(rpc, http), route, &HOST), expected);
        }
    }

    #[test]
    fn loopback_is_announced_only_if_no_other_host_can_take_part() {
        let open = listening_on("0.0.0.0", "0.0.0.0");
        assert_eq!(announced(&open, "127.0.0.1", &HOST[..1]), "127.0.0.1:1 127.0.0.1:2");
        let only_six = [HOST[0], HOST[5]];
        assert!(announced(&open, "2001:db8:6::1", &only_six).contains("no IPv4 address"));
        let alone = Announcer { is_on_one_host: true, ..open };
        for route in ["127.0.0.1", "::1"] {
            assert_eq!(announced(&alone, route, &HOST), "127.0.0.1:1 127.0.0.1:2");
        }
    }

    #[test]
    fn a_named_interface_wins_over_the_route_and_a_host_name_over_both() {
        let on = |name: &str| Announcer {
            interface: Some((name.into(), "the.key")),
            ..listening_on("0.0.0.0", "0.0.0.0")
        };
        assert_eq!(announced(&on("ib0"), "192.0.2.1", &HOST), "198.51.100.1:1 198.51.100.1:2");
        let refusal = announced(&on("six0"), "192.0.2.1", &HOST);
        assert!(refusal.contains("the.key") && refusal.contains("eth0 (192.0.2.1)"), "{refusal}");
        let named = Announcer { host: Some("node".into()), ..on("ib0") };
        assert_eq!(announced(&named, "192.0.2.1", &HOST), "node:1 node:2");
    }
}
