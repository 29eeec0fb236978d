//! Which ports a daemon serves HTTP and HTTPS on.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::{TcpListener, lookup_host};
use verbline_conf::{Address, Config, HttpPolicy, Key, keys};

use crate::tls::Tls;
use crate::{Daemon, Error};

const ANY_FREE_PORT: u16 = 0;

/// HTTP or HTTPS.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    /// In the clear.
    Http,
    /// Over TLS.
    Https,
}

/// The settings of one daemon's port for one scheme.
pub struct PortKeys {
    /// Its address.
    pub address: &'static Key<Option<Address>>,
    /// The host part to listen on instead.
    pub bind_host: Option<&'static Key<Option<String>>>,
    /// Its port while the address is unset.
    pub usual_port: u16,
}

impl Scheme {
    /// As in a URL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
        }
    }

    /// The settings that say where `daemon` serves this scheme.
    pub fn keys(self, daemon: Daemon) -> PortKeys {
        match (daemon, self) {
            (Daemon::Namenode, Self::Http) => PortKeys {
                address: &keys::NAMENODE_HTTP_ADDRESS,
                bind_host: Some(&keys::NAMENODE_HTTP_BIND_HOST),
                usual_port: 9870,
            },
            (Daemon::Namenode, Self::Https) => PortKeys {
                address: &keys::NAMENODE_HTTPS_ADDRESS,
                bind_host: Some(&keys::NAMENODE_HTTPS_BIND_HOST),
                usual_port: 9871,
            },
            (Daemon::Datanode, Self::Http) => PortKeys {
                address: &keys::DATANODE_HTTP_ADDRESS,
                bind_host: None,
                usual_port: 9864,
            },
            (Daemon::Datanode, Self::Https) => PortKeys {
                address: &keys::DATANODE_HTTPS_ADDRESS,
                bind_host: None,
                usual_port: 9865,
            },
        }
    }
}

impl PortKeys {
    /// The value of [`Self::bind_host`], if there is such a key and it is set.
    pub(crate) fn bind_host_in(
        &self,
        config: &Config,
    ) -> Result<Option<String>, verbline_conf::Error> {
        match self.bind_host {
            Some(key) => config.get(key),
            None => Ok(None),
        }
    }
}

/// A port that is bound. It is for HTTPS if it has `tls`.
pub(crate) struct Port {
    pub listener: TcpListener,
    pub address: SocketAddr,
    pub tls: Option<Arc<Tls>>,
}

impl Port {
    /// One or two, as `dfs.http.policy` says.
    pub async fn bind_all(config: &Config, daemon: Daemon, host: &str) -> Result<Vec<Self>, Error> {
        let policy = config.get(&keys::HTTP_POLICY)?;
        let tls = if policy == HttpPolicy::HttpOnly { None } else { Tls::from_config(config)? };
        let mut ports = Vec::new();
        if policy != HttpPolicy::HttpsOnly {
            ports.push(Self::bind(config, daemon, host, None).await?);
        }
        if tls.is_some() {
            ports.push(Self::bind(config, daemon, host, tls).await?);
        }
        if ports.is_empty() {
            return Err(Error::Https(format!(
                "dfs.http.policy is HTTPS_ONLY, but there is no certificate\n  try: set {} and {} \
                 to PEM files; Java's key stores are not read",
                keys::HTTPS_CERTIFICATE.name(),
                keys::HTTPS_KEY.name()
            )));
        }
        Ok(ports)
    }

    async fn bind(
        config: &Config,
        daemon: Daemon,
        host: &str,
        tls: Option<Arc<Tls>>,
    ) -> Result<Self, Error> {
        let keys = scheme_of(tls.as_ref()).keys(daemon);
        let given = config.get(keys.address)?;
        let bind_host = keys.bind_host_in(config)?;
        let given_host = given.as_ref().map(|address| address.host.as_str());
        let host = bind_host.as_deref().or(given_host).unwrap_or(host);
        let ports = match &given {
            Some(address) => vec![address.port],
            None => vec![keys.usual_port, ANY_FREE_PORT],
        };
        let addresses: Vec<_> = ports.iter().map(|port| format!("{host}:{port}")).collect();
        let (listener, address) = bind_first(&addresses).await.map_err(|cause| Error::Listen {
            address: addresses[0].clone(),
            key: keys.address.name(),
            cause,
        })?;
        Ok(Self { listener, address, tls })
    }

    pub fn scheme(&self) -> Scheme {
        scheme_of(self.tls.as_ref())
    }
}

fn scheme_of(tls: Option<&Arc<Tls>>) -> Scheme {
    if tls.is_some() { Scheme::Https } else { Scheme::Http }
}

/// Binds the first of the `addresses` that is free.
async fn bind_first(addresses: &[String]) -> io::Result<(TcpListener, SocketAddr)> {
    let mut failure = io::ErrorKind::AddrNotAvailable.into();
    for address in addresses {
        // A name with both kinds of address gets IPv4, as the RPC port does.
        let Some(address) = lookup_host(address).await?.min_by_key(SocketAddr::is_ipv6) else {
            continue;
        };
        match TcpListener::bind(address).await {
            Ok(listener) => return listener.local_addr().map(|address| (listener, address)),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
