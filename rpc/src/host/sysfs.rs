//! What the kernel says about RDMA devices beyond what libibverbs passes on.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::fabric::{HostFacts, KernelDevice};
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

pub(crate) fn host_facts() -> Result<HostFacts, Error> {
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
    let devices = list(DEVICES)?.into_iter().map(|name| {
        let file = files.iter().find(|(device, _)| *device == name);
        let missing = || Some("it has no file in /dev/infiniband, and may be being removed".into());
        KernelDevice {
            file_failure: file.map_or_else(missing, |(_, file)| file_failure(file)),
            name,
        }
    });
    Ok(HostFacts {
        library_failure: None,
        has_user_verbs: Path::new(USER_VERBS).exists(),
        devices: devices.collect(),
    })
}

fn file_failure(file: &str) -> Option<String> {
    let path = format!("/dev/infiniband/{file}");
    let error = fs::File::options().read(true).write(true).open(&path).err()?;
    Some(match error.kind() {
        io::ErrorKind::NotFound => format!("{path} is missing or hidden"),
        _ => format!("{path} cannot be opened: {error}"),
    })
}

fn gid_attribute(device: &str, port: u8, attribute: &str, index: u8) -> Option<String> {
    read(format!("{DEVICES}/{device}/ports/{port}/gid_attrs/{attribute}/{index}"))
}

pub(super) fn gid_interface(device: &str, port: u8, index: u8) -> Option<String> {
    gid_attribute(device, port, "ndevs", index)
}

pub(super) fn gid_is_roce_v2(device: &str, port: u8, index: u8) -> bool {
    gid_attribute(device, port, "types", index).is_some_and(|kind| kind == "RoCE v2")
}

/// The interface of a port whose GIDs name none: IP over InfiniBand, or a port with no GID.
pub(super) fn port_interface(device: &str, port: u8) -> Option<String> {
    let device = PathBuf::from(DEVICES).join(device);
    let interfaces = device.join("device/net");
    let on_this_port = |name: &String| {
        read(interfaces.join(name).join("dev_port")) == Some(port.saturating_sub(1).to_string())
    };
    read(device.join("parent"))
        .or_else(|| names_in(&interfaces).ok()?.into_iter().find(on_this_port))
}
