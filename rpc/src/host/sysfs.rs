//! What the kernel says about RDMA devices, with none of them opened.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::fabric::{HostFacts, KernelDevice, LinkLayer, Rate};
use crate::{Error, ErrorKind};

const DEVICES: &str = "/sys/class/infiniband";
const USER_VERBS: &str = "/sys/class/infiniband_verbs";

fn read(path: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().to_owned())
}

/// A missing folder is empty. Any other failure must not pass for "no device".
fn names_in(folder: impl AsRef<Path>) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut names = entries
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into()))
        .collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

/// A device as sysfs lists it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct DeviceEntry {
    pub name: String,
    /// Such as `uverbs0`. It is how a device is known, since its name can change.
    pub file: Option<String>,
}

pub(super) fn devices() -> Result<Vec<DeviceEntry>, Error> {
    let list = |folder| {
        names_in(folder).map_err(|error| {
            Error::new(
                ErrorKind::Other,
                format_args!("cannot list the RDMA devices in {folder}: {error}"),
            )
        })
    };
    let files: Vec<_> = (list(USER_VERBS)?.into_iter())
        .filter_map(|file| Some((read(format!("{USER_VERBS}/{file}/ibdev"))?, file)))
        .collect();
    let entry = |name: String| {
        let file = files.iter().find(|(device, _)| *device == name).map(|(_, file)| file.clone());
        DeviceEntry { name, file }
    };
    Ok(list(DEVICES)?.into_iter().map(entry).collect())
}

pub(crate) fn host_facts() -> Result<HostFacts, Error> {
    Ok(HostFacts {
        library_failure: None,
        has_user_verbs: Path::new(USER_VERBS).exists(),
        devices: devices()?.iter().map(DeviceEntry::try_file).collect(),
    })
}

impl DeviceEntry {
    /// Finds out whether this user can open the device's file.
    pub fn try_file(&self) -> KernelDevice {
        let missing = || Some("it has no file in /dev/infiniband, and may be being removed".into());
        let file_failure = self.file.as_deref().map_or_else(missing, file_failure);
        KernelDevice { name: self.name.clone(), file_failure }
    }
}

fn file_failure(file: &str) -> Option<String> {
    let path = format!("/dev/infiniband/{file}");
    let error = fs::File::options().read(true).write(true).open(&path).err()?;
    Some(match error.kind() {
        io::ErrorKind::NotFound => format!("{path} is missing or hidden"),
        _ => format!("{path} cannot be opened: {error}"),
    })
}

/// The little about a port that shows whether it is worth a query, or has changed since the last.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct PortGlance {
    pub number: u8,
    /// Also if the kernel does not say, so that a query finds the reason.
    pub is_active: bool,
    lid: Option<String>,
}

pub(super) fn glance(device: &str) -> Vec<PortGlance> {
    let numbers = names_in(format!("{DEVICES}/{device}/ports")).unwrap_or_default();
    let glance = |number: u8| {
        let state = port_attribute(device, number, "state");
        let is_active = state.is_none_or(|state| state.contains("ACTIVE"));
        let lid = is_active.then(|| port_attribute(device, number, "lid")).flatten();
        PortGlance { number, is_active, lid }
    };
    numbers.iter().filter_map(|number| number.parse().ok()).map(glance).collect()
}

fn port_attribute(device: &str, port: u8, attribute: &str) -> Option<String> {
    read(format!("{DEVICES}/{device}/ports/{port}/{attribute}"))
}

pub(super) fn link_layer(device: &str, port: u8) -> LinkLayer {
    match port_attribute(device, port, "link_layer").as_deref() {
        Some("Ethernet") => LinkLayer::Ethernet,
        _ => LinkLayer::InfiniBand,
    }
}

/// The kernel's product of the port's active speed and width. It knows speeds that are newer than
/// the installed libibverbs.
pub(super) fn rate(device: &str, port: u8) -> Rate {
    port_attribute(device, port, "rate")
        .and_then(|text| Rate::from_sysfs(&text))
        .unwrap_or_default()
}

/// The kernel says -1 if there is none.
pub(super) fn numa_node(device: &str) -> Option<u16> {
    read(format!("{DEVICES}/{device}/device/numa_node"))?.parse().ok()
}

/// libibverbs reads the same file, but under the name that the device had at first.
pub(super) fn partition_key(device: &str, port: u8, index: u16) -> Option<u16> {
    let text = port_attribute(device, port, &format!("pkeys/{index}"))?;
    u16::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

pub(super) fn gid_interface(device: &str, port: u8, index: u8) -> Option<String> {
    port_attribute(device, port, &format!("gid_attrs/ndevs/{index}"))
}

pub(super) fn gid_is_roce_v2(device: &str, port: u8, index: u8) -> bool {
    let kind = port_attribute(device, port, &format!("gid_attrs/types/{index}"));
    kind.is_some_and(|kind| kind == "RoCE v2")
}

/// The interfaces of a port, apart from what its GIDs name: those of IP over InfiniBand, or that of
/// a port with no GID.
pub(super) fn port_interfaces(device: &str, port: u8) -> Vec<String> {
    let device = PathBuf::from(DEVICES).join(device);
    if let Some(parent) = read(device.join("parent")) {
        return vec![parent];
    }
    let folder = device.join("device/net");
    let mut interfaces = names_in(&folder).unwrap_or_default();
    interfaces.retain(|name| {
        read(folder.join(name).join("dev_port")) == Some(port.saturating_sub(1).to_string())
    });
    interfaces
}
