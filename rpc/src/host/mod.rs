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

use crate::fabric::{Device, DeviceFamily};
use crate::memory::{Budget, Pool};
use crate::verbs::{Context, DeviceList, Library};
use crate::{Error, ErrorKind};

pub(crate) struct RdmaHost {
    pub budget: Arc<Budget>,
    open: Mutex<BTreeMap<String, OpenDevice>>,
    /// Held while looking, so that no device is opened twice.
    surveying: Mutex<()>,
}

/// Opening a device is slow and registers nothing, so it stays open between surveys.
struct OpenDevice {
    context: Arc<Context>,
    in_use: Option<Arc<DeviceInUse>>,
}

impl RdmaHost {
    pub fn new(memory: Option<usize>) -> Arc<Self> {
        Arc::new(Self {
            budget: Budget::new(memory),
            open: Mutex::default(),
            surveying: Mutex::default(),
        })
    }

    /// The devices as they are now, or why there are none. This blocks.
    pub fn survey(&self) -> Result<Vec<Device>, Error> {
        let _one_at_a_time = self.surveying.lock();
        let mut facts = host_facts();
        self.close_unless(|name, _| facts.devices.iter().any(|device| device.name == name));
        if facts.devices.is_empty() || !facts.has_user_verbs {
            return Err(facts.why_no_device());
        }
        let library = Library::load().map_err(|failure| {
            facts.library_failure = Some(failure);
            facts.why_no_device()
        })?;
        let list = DeviceList::get(library).map_err(|error| facts.why_no_device().fact(error))?;

        let subnets = query::Subnets::of_this_host();
        let devices = facts.devices.iter().map(|known| {
            let name = known.name.clone();
            let Some(listed) = list.iter().find(|listed| listed.name() == name) else {
                let ports = Err(known.why_unusable().headline().to_owned());
                return Device { name, family: DeviceFamily::InfiniBandOrRoce, ports };
            };
            // A device that was removed and added again has the same name and a dead context.
            let cached = self.open.lock().get(&name).map(|open| Arc::clone(&open.context));
            let ports = cached
                .and_then(|context| query::ports(&name, &context, &subnets).ok())
                .map(Ok)
                .unwrap_or_else(|| {
                    self.close_unless(|other, _| other != name);
                    let context = listed.open()?;
                    let ports = query::ports(&name, &context, &subnets)?;
                    self.open.lock().insert(name.clone(), OpenDevice { context, in_use: None });
                    Ok::<_, crate::verbs::VerbError>(ports)
                });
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

    /// Readies a surveyed device for connections. Needs a tokio runtime.
    pub fn use_device(self: &Arc<Self>, name: &str) -> Result<Arc<DeviceInUse>, Error> {
        let mut open = self.open.lock();
        let device = open.get_mut(name).ok_or_else(|| {
            Error::new(ErrorKind::DeviceFailed, format_args!("RDMA device {name} was removed"))
        })?;
        if let Some(in_use) = &device.in_use {
            return Ok(Arc::clone(in_use));
        }
        let in_use = DeviceInUse::start(self, name, &device.context)?;
        Ok(Arc::clone(device.in_use.insert(in_use)))
    }

    pub fn devices_in_use(&self) -> Vec<Arc<DeviceInUse>> {
        self.open.lock().values().filter_map(|device| device.in_use.clone()).collect()
    }

    /// The pool for values that do not yet know their connection.
    pub fn first_pool(&self) -> Option<Arc<Pool>> {
        self.open.lock().values().find_map(|device| Some(Arc::clone(&device.in_use.as_ref()?.pool)))
    }

    fn close_unless(&self, keep: impl Fn(&str, &Arc<Context>) -> bool) {
        let mut open = self.open.lock();
        let (kept, closed): (_, BTreeMap<_, _>) = std::mem::take(&mut *open)
            .into_iter()
            .partition(|(name, device)| keep(name, &device.context));
        *open = kept;
        // Unregistering a pool is slow, so it happens outside the lock.
        drop(open);
        drop(closed);
    }
}
