//! The user's list of devices.

use std::fmt;
use std::str::FromStr;

use super::Port;
use crate::Error;

/// Which RDMA ports to use, in order of preference.
///
/// It parses from a comma-separated list of devices (`mlx5_0`), ports (`mlx5_0:1`) and network
/// interfaces (`ens1f0`), each matched exactly. A leading `^` excludes. With nothing named,
/// every active port that is not excluded is a candidate.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct DeviceFilter {
    pub(super) named: Vec<DeviceName>,
    pub(super) excluded: Vec<DeviceName>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct DeviceName {
    pub text: String,
    pub port: Option<u8>,
}

impl DeviceFilter {
    pub(crate) fn names_a_device(&self) -> bool {
        !self.named.is_empty()
    }

    /// Whether the name of a device is enough to leave it out. `all` has every device's name; any
    /// other entry may be an interface of this one.
    pub(crate) fn rules_out(&self, device: &str, all: &[&str]) -> bool {
        let is_another = |name: &DeviceName| name.text != device && all.contains(&&*name.text);
        self.excluded.iter().any(|name| name.text == device && name.port.is_none())
            || (self.names_a_device() && self.named.iter().all(is_another))
    }

    /// Whether a port may be used, as far as can be told without its GIDs.
    pub(crate) fn admits(&self, device: &str, port: u8, interface: Option<&str>) -> bool {
        let matches = |name: &DeviceName| {
            (name.text == device && name.port.is_none_or(|number| number == port))
                || name.is_interface(interface)
        };
        !self.excluded.iter().any(matches)
            && (!self.names_a_device() || self.named.iter().any(matches))
    }
}

impl DeviceName {
    /// Whether this names the whole of a port. `port` is `None` for a device that cannot be
    /// queried.
    pub fn matches(&self, device: &str, port: Option<&Port>) -> bool {
        match (self.port, port) {
            (Some(number), Some(port)) => self.text == device && number == port.number,
            _ => {
                self.text == device
                    || self.is_interface(port.and_then(|port| port.interface.as_deref()))
            }
        }
    }

    pub fn is_interface(&self, interface: Option<&str>) -> bool {
        self.port.is_none() && interface == Some(&self.text)
    }

    fn parse(entry: &str) -> Result<Self, Error> {
        let (text, port) =
            entry.split_once(':').map_or((entry, None), |(text, port)| (text, Some(port)));
        if text.is_empty()
            || text.contains(|letter: char| letter.is_whitespace() || letter.is_control())
        {
            return Err(Error::invalid_setting(format_args!(
                "{entry:?} is not a device: write mlx5_0, mlx5_0:1 or an interface's name, with \
                 commas between"
            )));
        }
        let port = match port.map(str::parse) {
            None => None,
            Some(Ok(0)) => {
                return Err(Error::invalid_setting(format_args!(
                    "there is no port {entry}: ports count from 1"
                ))
                .advice(format_args!("{text}:1")));
            }
            Some(Ok(number)) => Some(number),
            Some(Err(_)) => {
                return Err(Error::invalid_setting(format_args!(
                    "{entry:?} needs a port number from 1 to 255 after the colon"
                )));
            }
        };
        Ok(Self { text: text.into(), port })
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)?;
        self.port.map_or(Ok(()), |port| write!(out, ":{port}"))
    }
}

impl FromStr for DeviceFilter {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        let mut filter = Self::default();
        for entry in list.split([',', '\n']).map(str::trim).filter(|entry| !entry.is_empty()) {
            match entry.strip_prefix('^') {
                Some(entry) => filter.excluded.push(DeviceName::parse(entry)?),
                None => filter.named.push(DeviceName::parse(entry)?),
            }
        }
        Ok(filter)
    }
}
