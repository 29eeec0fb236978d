//! The settings that narrow the choice of ports.

use super::{DeviceFilter, LinkLayer};

/// Each field is the `ipc.rdma.*` key of about the same name. `None` leaves the choice open.
#[derive(Debug, Clone, Default)]
pub(crate) struct PortPreferences {
    pub devices: DeviceFilter,
    pub link_layer: Option<LinkLayer>,
    pub gid_index: Option<u8>,
    pub partition_key: Option<u16>,
    pub mtu: Option<u16>,
}
