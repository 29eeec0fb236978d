//! This host's RDMA devices: looks at them afresh for each connection, and keeps the state of
//! those in use.

mod device;
mod query;
mod sysfs;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use device::{DeviceInUse, device_error};
pub(crate) use sysfs::host_facts;

use crate::fabric::{Device, DeviceFamily, HostFacts};
use crate::memory::{Budget, Pool};
use crate::verbs::{DeviceList, Library};
use crate::{Error, ErrorKind};

pub(crate) struct RdmaHost {
    pub budget: Arc<Budget>,
    /// Only these stay open: some drivers cannot remove a device while a program holds it.
    in_use: Mutex<BTreeMap<String, Arc<DeviceInUse>>>,
    /// Held while a device is put to use, so that it happens once.
    starting: Mutex<()>,
}

/// libibverbs' list, with what the kernel says beside it.
fn list_devices() -> Result<(DeviceList, HostFacts), Error> {
    let mut facts = host_facts()?;
    if facts.devices.is_empty() || !facts.has_user_verbs {
        return Err(facts.why_no_device());
    }
    let library = Library::load().map_err(|failure| {
        facts.library_failure = Some(failure);
        facts.why_no_device()
    })?;
    let list = DeviceList::get(library).map_err(|error| facts.why_no_device().fact(error))?;
    Ok((list, facts))
}

impl RdmaHost {
    pub fn new(memory: Option<usize>) -> Arc<Self> {
        Arc::new(Self {
            budget: Budget::new(memory),
            in_use: Mutex::default(),
            starting: Mutex::default(),
        })
    }

    /// The devices as they are now, or why there are none. This blocks.
    pub fn survey(&self, partition: Option<u16>) -> Result<Vec<Device>, Error> {
        let (list, facts) = list_devices()?;
        let subnets = query::Subnets::of_this_host();
        let devices = facts.devices.iter().map(|known| {
            let name = known.name.clone();
            let Some(listed) = list.iter().find(|listed| listed.name() == name) else {
                let ports = Err(known.why_unusable().headline().to_owned());
                return Device { name, family: DeviceFamily::InfiniBandOrRoce, ports };
            };
            let context = self
                .find(&name)
                .map_or_else(|| listed.open(), |device| Ok(Arc::clone(&device.context)));
            let ports =
                context.and_then(|context| query::ports(&name, &context, &subnets, partition));
            let ports = ports
                .map_err(|error| known.file_failure.clone().unwrap_or_else(|| error.to_string()));
            Device { name, family: listed.family(), ports }
        });
        let devices: Vec<_> = devices.collect();
        let all_files_fail = facts.devices.iter().all(|device| device.file_failure.is_some());
        if list.iter().next().is_none()
            || (all_files_fail && devices.iter().all(|device| device.ports.is_err()))
        {
            return Err(facts.why_no_device());
        }
        Ok(devices)
    }

    fn find(&self, name: &str) -> Option<Arc<DeviceInUse>> {
        self.in_use.lock().get(name).filter(|device| !device.lost.is_cancelled()).cloned()
    }

    /// Readies a device for connections. This blocks, and needs a tokio runtime.
    pub fn use_device(self: &Arc<Self>, name: &str) -> Result<Arc<DeviceInUse>, Error> {
        let _alone = self.starting.lock();
        if let Some(device) = self.find(name) {
            return Ok(device);
        }
        let (list, _) = list_devices()?;
        let listed = list.iter().find(|listed| listed.name() == name);
        let listed = listed.ok_or_else(|| {
            Error::new(ErrorKind::DeviceFailed, format_args!("RDMA device {name} was removed"))
        })?;
        let device =
            DeviceInUse::start(self, &listed).map_err(|error| device_error(name, &error))?;
        let _replaced = self.in_use.lock().insert(name.to_owned(), Arc::clone(&device));
        Ok(device)
    }

    pub fn devices_in_use(&self) -> Vec<Arc<DeviceInUse>> {
        self.in_use.lock().values().cloned().collect()
    }

    /// The pool for values that do not yet know their connection.
    pub fn first_pool(&self) -> Option<Arc<Pool>> {
        self.in_use.lock().values().next().map(|device| Arc::clone(&device.pool))
    }

    /// Lets go of the device if it is lost. Unregistering its pool is slow, so the caller does
    /// that, outside the lock, by dropping the result.
    fn remove_if_lost(&self, name: &str) -> Option<Arc<DeviceInUse>> {
        let mut in_use = self.in_use.lock();
        in_use
            .get(name)
            .is_some_and(|device| device.lost.is_cancelled())
            .then(|| in_use.remove(name))?
    }
}
