//! Tells apart the reasons for which libibverbs shows no device.

use crate::{Error, ErrorKind};

/// What the kernel and the loader say, apart from libibverbs' own list.
#[derive(Debug, Clone, Default)]
pub(crate) struct HostFacts {
    pub library_failure: Option<String>,
    /// Whether the kernel offers verbs to programs (`ib_uverbs`).
    pub has_user_verbs: bool,
    pub devices: Vec<KernelDevice>,
}

#[derive(Debug, Clone)]
pub(crate) struct KernelDevice {
    pub name: String,
    /// Why the device's file in `/dev/infiniband` cannot be opened.
    pub file_failure: Option<String>,
}

impl KernelDevice {
    /// Why libibverbs does not list or cannot open a device that the kernel has.
    pub fn why_unusable(&self) -> Error {
        let name = &self.name;
        match &self.file_failure {
            Some(failure) => Error::new(
                ErrorKind::DeviceFilesUnusable,
                format_args!("the kernel has RDMA device {name}, but {failure}"),
            )
            .advice(
                "make the files in /dev/infiniband readable and writable for this user; in a \
                 container, pass --device /dev/infiniband",
            ),
            None => Error::new(
                ErrorKind::ProviderMissing,
                format_args!(
                    "the kernel has RDMA device {name}, but libibverbs has no provider library \
                     for it"
                ),
            )
            .advice(
                "install ibverbs-providers (Debian, Ubuntu) or the card vendor's rdma-core, and \
                 check /etc/libibverbs.d",
            ),
        }
    }
}

impl HostFacts {
    /// Why no device can be used. The cause nearest to the hardware comes first, since mending
    /// a later one would not help.
    pub fn why_no_device(&self) -> Error {
        let Some(device) = self.devices.first() else {
            let detail = if self.has_user_verbs {
                ""
            } else {
                ", and its kernel has no RDMA support loaded"
            };
            return Error::new(
                ErrorKind::NoDevice,
                format_args!("this host has no RDMA device{detail}"),
            )
            .advice(
                "if it has a card, load the card's driver and ib_uverbs; `rdma link` then lists it",
            );
        };
        let name = &device.name;
        if !self.has_user_verbs {
            let text =
                format!("the kernel has RDMA device {name}, but no support for verbs in programs");
            return Error::new(ErrorKind::KernelUnsupported, text).advice("modprobe ib_uverbs");
        }
        match &self.library_failure {
            Some(failure) => Error::new(
                ErrorKind::LibraryMissing,
                format_args!(
                    "the kernel has RDMA device {name}, but libibverbs cannot be loaded: {failure}"
                ),
            )
            .advice(
                "install libibverbs1 and ibverbs-providers (Debian, Ubuntu) or libibverbs (Red \
                 Hat, SUSE)",
            ),
            None => device.why_unusable(),
        }
    }
}
