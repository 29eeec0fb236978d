//! Listing, opening and querying devices.

use std::ffi::{c_char, c_int};
use std::marker::PhantomData;
use std::net::Ipv6Addr;
use std::ptr::NonNull;
use std::sync::Arc;

use super::bindings::*;
use super::{Library, VerbError, check, created, destroyed};
use crate::fabric::{DeviceFamily, GidKind, LinkLayer, PortState};

/// The devices for which libibverbs has found a provider.
pub(crate) struct DeviceList {
    library: &'static Library,
    list: NonNull<*mut ibv_device>,
    count: usize,
}

impl DeviceList {
    pub fn get(library: &'static Library) -> Result<Self, VerbError> {
        let mut count: c_int = 0;
        // SAFETY: `count` is a valid place for the result.
        let list =
            created("ibv_get_device_list", unsafe { (library.ibv_get_device_list)(&mut count) })?;
        Ok(Self { library, list, count: count.try_into().unwrap_or(0) })
    }

    pub fn iter(&self) -> impl Iterator<Item = ListedDevice<'_>> {
        // SAFETY: the list has `count` entries, which live until it is freed.
        let devices = unsafe { std::slice::from_raw_parts(self.list.as_ptr(), self.count) };
        devices.iter().filter_map(|&device| {
            Some(ListedDevice {
                library: self.library,
                raw: NonNull::new(device)?,
                list: PhantomData,
            })
        })
    }
}

impl Drop for DeviceList {
    fn drop(&mut self) {
        // SAFETY: the list is freed once; contexts opened from it hold their own reference.
        unsafe { (self.library.ibv_free_device_list)(self.list.as_ptr()) }
    }
}

pub(crate) struct ListedDevice<'list> {
    library: &'static Library,
    raw: NonNull<ibv_device>,
    list: PhantomData<&'list DeviceList>,
}

impl ListedDevice<'_> {
    fn fields(&self) -> &ibv_device {
        // SAFETY: the list keeps the device alive, and its public fields never change.
        unsafe { self.raw.as_ref() }
    }

    /// Its file in `/dev/infiniband`, such as `uverbs0`. Unlike its name, that never changes.
    pub fn file(&self) -> String {
        text(&self.fields().dev_name)
    }

    /// Such as `/sys/class/infiniband_verbs/uverbs0`.
    pub fn sysfs_entry(&self) -> std::path::PathBuf {
        text(&self.fields().dev_path).into()
    }

    pub fn family(&self) -> DeviceFamily {
        match self.fields().transport_type {
            IBV_TRANSPORT_IB => DeviceFamily::InfiniBandOrRoce,
            IBV_TRANSPORT_IWARP => DeviceFamily::IWarp,
            IBV_TRANSPORT_UNSPECIFIED => DeviceFamily::Efa,
            _ => DeviceFamily::Other,
        }
    }

    pub fn open(&self) -> Result<Arc<DeviceContext>, VerbError> {
        // SAFETY: the list keeps the device alive during the call.
        let raw = created("ibv_open_device", unsafe {
            (self.library.ibv_open_device)(self.raw.as_ptr())
        })?;
        Ok(Arc::new(DeviceContext { library: self.library, raw }))
    }
}

/// An open device.
pub(crate) struct DeviceContext {
    pub(super) library: &'static Library,
    pub(super) raw: NonNull<ibv_context>,
}

// SAFETY: libibverbs contexts may be used from any thread, concurrently.
unsafe impl Send for DeviceContext {}
// SAFETY: as above.
unsafe impl Sync for DeviceContext {}

pub(crate) struct PortAttributes {
    pub state: PortState,
    pub link_layer: LinkLayer,
    pub mtu: u16,
    pub lid: u16,
    pub manager_lid: u16,
    pub needs_global_route: bool,
    pub gid_table_length: u32,
    pub partition_table_length: u16,
}

pub(crate) struct GidEntry {
    pub port: u8,
    pub index: u32,
    pub value: Ipv6Addr,
    pub kind: GidKind,
}

impl DeviceContext {
    pub fn port_count(&self) -> Result<u8, VerbError> {
        let mut attributes = ibv_device_attr::default();
        // SAFETY: the context is open and `attributes` has the header's layout.
        check("ibv_query_device", unsafe {
            (self.library.ibv_query_device)(self.raw.as_ptr(), &mut attributes)
        })?;
        Ok(attributes.phys_port_cnt)
    }

    pub fn port(&self, number: u8) -> Result<PortAttributes, VerbError> {
        let mut port = ibv_port_attr::default();
        // SAFETY: the context is open. The exported symbol fills the struct's oldest layout,
        // up to `flags`, which is a prefix of this one in every version.
        check("ibv_query_port", unsafe {
            (self.library.ibv_query_port)(self.raw.as_ptr(), number, &mut port)
        })?;
        Ok(PortAttributes {
            state: match port.state {
                IBV_PORT_INIT => PortState::Init,
                IBV_PORT_ARMED => PortState::Armed,
                IBV_PORT_ACTIVE | IBV_PORT_ACTIVE_DEFER => PortState::Active,
                _ => PortState::Down,
            },
            // An unspecified link layer means InfiniBand: it predates RoCE.
            link_layer: match u32::from(port.link_layer) {
                IBV_LINK_LAYER_ETHERNET => LinkLayer::Ethernet,
                _ => LinkLayer::InfiniBand,
            },
            mtu: 128 << port.active_mtu.clamp(IBV_MTU_256, IBV_MTU_4096),
            lid: port.lid,
            manager_lid: port.sm_lid,
            needs_global_route: port.flags & GLOBAL_ROUTE_REQUIRED != 0,
            gid_table_length: port.gid_tbl_len.try_into().unwrap_or(0),
            partition_table_length: port.pkey_tbl_len,
        })
    }

    /// Every GID of every port, or `None` if this libibverbs or kernel cannot list them at once.
    /// `capacity` is the sum of the ports' table lengths.
    pub fn gid_table(&self, capacity: usize) -> Option<Vec<GidEntry>> {
        let query = self.library.query_gid_table?;
        // The kernel's interface has 16 bits for the size; only entries in use need a place.
        let capacity = capacity.min(usize::from(u16::MAX) / size_of::<ibv_gid_entry>());
        let mut entries = vec![ibv_gid_entry::default(); capacity];
        // SAFETY: the context is open, and `entries` has `capacity` places of the stated size.
        let count = unsafe {
            query(self.raw.as_ptr(), entries.as_mut_ptr(), capacity, 0, size_of::<ibv_gid_entry>())
        };
        entries.truncate(count.try_into().ok()?);
        let entries = entries.iter().filter_map(|entry| {
            Some(GidEntry {
                port: entry.port_num.try_into().ok()?,
                index: entry.gid_index,
                value: gid_value(entry.gid),
                kind: match entry.gid_type {
                    IBV_GID_TYPE_IB => GidKind::InfiniBand,
                    IBV_GID_TYPE_ROCE_V1 => GidKind::RoceV1,
                    IBV_GID_TYPE_ROCE_V2 => GidKind::RoceV2,
                    _ => return None,
                },
            })
        });
        Some(entries.collect())
    }

    /// One GID; a hole in the table is all zeros.
    pub fn gid(&self, port: u8, index: u8) -> Result<Ipv6Addr, VerbError> {
        let mut gid = ibv_gid::default();
        // SAFETY: the context is open and `gid` is a valid place for the result.
        check("ibv_query_gid", unsafe {
            (self.library.ibv_query_gid)(self.raw.as_ptr(), port, index.into(), &mut gid)
        })?;
        Ok(gid_value(gid))
    }

    /// The provider's own functions for the data path.
    pub(super) fn operations(&self) -> &ibv_context_ops {
        // SAFETY: the table is filled when the device is opened and never changes.
        unsafe { &(*self.raw.as_ptr()).ops }
    }
}

/// `IBV_QPF_GRH_REQUIRED`, which the header defines through a kernel enum that bindgen skips.
pub(super) const GLOBAL_ROUTE_REQUIRED: u8 = 1;

fn text(letters: &[c_char]) -> String {
    let bytes = letters.iter().map(|letter| letter.to_ne_bytes()[0]).take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into()
}

fn gid_value(gid: ibv_gid) -> Ipv6Addr {
    // SAFETY: both views of the union are 16 plain bytes.
    Ipv6Addr::from(unsafe { gid.raw })
}

impl Drop for DeviceContext {
    fn drop(&mut self) {
        // SAFETY: every object made from the context holds it, so none is left.
        destroyed("ibv_close_device", unsafe {
            (self.library.ibv_close_device)(self.raw.as_ptr())
        });
    }
}
