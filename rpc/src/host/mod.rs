//! This host's RDMA devices: what they look like, and the state of those in use.

mod addresses;
mod device;
mod query;
mod survey;
mod sysfs;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(crate) use addresses::route_source;
pub(crate) use device::{DeviceInUse, device_error};
pub(crate) use survey::Survey;
pub(crate) use sysfs::host_facts;

use self::survey::Surveyor;
use crate::fabric::{Candidate, Device, PortPreferences};
use crate::memory::{Budget, Pool};
use crate::{Error, ErrorKind};

/// How long connections share a survey, unless a device has changed.
const SURVEY_LIFETIME: Duration = Duration::from_secs(1);

pub(crate) struct RdmaHost {
    pub budget: Arc<Budget>,
    preferences: PortPreferences,
    /// By file. Only these stay open: some drivers cannot remove a device while a program holds it.
    in_use: Mutex<BTreeMap<String, Arc<DeviceInUse>>>,
    /// Held while a device is put to use, so that it happens once.
    starting: Mutex<()>,
    surveyor: Mutex<Surveyor>,
    latest: Mutex<Option<SharedSurvey>>,
    /// Counts the signs that a device has changed.
    changes: AtomicU64,
    /// By the port's name. Each connection and attempt on the port holds a clone.
    port_users: Mutex<HashMap<String, PortUse>>,
}

struct SharedSurvey {
    survey: Arc<Survey>,
    time: Instant,
    /// Their count before it began.
    changes: u64,
}

/// Counts towards a port's load until it is dropped.
#[derive(Clone, Default)]
pub(crate) struct PortUse(Arc<()>);

impl PortUse {
    fn others(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

impl RdmaHost {
    pub fn new(memory: Option<usize>, preferences: PortPreferences) -> Arc<Self> {
        Arc::new(Self {
            budget: Budget::new(memory),
            preferences,
            in_use: Mutex::default(),
            starting: Mutex::default(),
            surveyor: Mutex::default(),
            latest: Mutex::default(),
            changes: 0.into(),
            port_users: Mutex::default(),
        })
    }

    /// Every device as it is now, or why there is none. This blocks.
    pub fn all_devices(&self) -> Result<Vec<Device>, Error> {
        survey::all_devices(self, &self.preferences)
    }

    pub fn recent_survey(&self) -> Option<Arc<Survey>> {
        let latest = self.latest.lock();
        let is_recent = |latest: &&SharedSurvey| {
            latest.time.elapsed() < SURVEY_LIFETIME
                && latest.changes == self.changes.load(Ordering::Relaxed)
        };
        latest.as_ref().filter(is_recent).map(|latest| Arc::clone(&latest.survey))
    }

    /// The devices that a connection may use. If none will do, it has all of them, for the
    /// diagnosis. This blocks.
    pub fn survey(&self) -> Result<Arc<Survey>, Error> {
        let mut surveyor = self.surveyor.lock();
        if let Some(survey) = self.recent_survey() {
            return Ok(survey);
        }
        let changes = self.changes.load(Ordering::Relaxed);
        let (survey, is_usable) = surveyor.survey(self, &self.preferences)?;
        // A port that comes up is then used at once.
        let shared = || SharedSurvey { survey: Arc::clone(&survey), time: Instant::now(), changes };
        *self.latest.lock() = is_usable.then(shared);
        Ok(survey)
    }

    /// Has the next connection look at the devices afresh.
    pub fn note_change(&self) {
        self.changes.fetch_add(1, Ordering::Relaxed);
    }

    /// The device's state, which then knows the name that it has now.
    fn find_in_use(&self, entry: &sysfs::Entry) -> Option<Arc<DeviceInUse>> {
        let in_use = self.in_use.lock();
        let device =
            in_use.get(entry.file.as_ref()?).filter(|device| !device.lost.is_cancelled())?;
        device.rename(&entry.name);
        Some(Arc::clone(device))
    }

    /// Readies a device for connections. This blocks, and needs a tokio runtime.
    pub fn use_device(self: &Arc<Self>, name: &str) -> Result<Arc<DeviceInUse>, Error> {
        let is_it =
            |device: &Arc<DeviceInUse>| device.name() == name && !device.lost.is_cancelled();
        if let Some(device) = self.devices_in_use().into_iter().find(is_it) {
            return Ok(device);
        }
        let _alone = self.starting.lock();
        let removed =
            || Error::new(ErrorKind::DeviceFailed, format_args!("RDMA device {name} was removed"));
        let entry = sysfs::devices()?.into_iter().find(|entry| entry.name == name);
        let entry = entry.ok_or_else(removed)?;
        if let Some(device) = self.find_in_use(&entry) {
            return Ok(device);
        }
        let list = survey::list_devices()?;
        let listed = list.iter().find(|listed| Some(listed.file()) == entry.file);
        let listed = listed.ok_or_else(removed)?;
        let device =
            DeviceInUse::start(self, name, &listed).map_err(|error| device_error(name, &error))?;
        let _replaced = self.in_use.lock().insert(listed.file(), Arc::clone(&device));
        Ok(device)
    }

    pub fn devices_in_use(&self) -> Vec<Arc<DeviceInUse>> {
        self.in_use.lock().values().cloned().collect()
    }

    /// The pool for values that do not yet know their connection: that of the busiest device.
    pub fn likeliest_pool(&self) -> Option<Arc<Pool>> {
        let in_use = self.in_use.lock();
        let busiest = in_use.values().rev().max_by_key(|device| device.domain.queue_pair_count());
        busiest.map(|device| Arc::clone(&device.pool))
    }

    pub fn use_port(&self, port: &Candidate) -> PortUse {
        let mut users = self.port_users.lock();
        users.retain(|_, port| port.others() > 0);
        users.entry(port.port_name()).or_default().clone()
    }

    /// Sets how many connections each candidate's port has.
    pub fn count_connections(&self, candidates: &mut [Candidate]) {
        let users = self.port_users.lock();
        for candidate in candidates {
            let count = users.get(&candidate.port_name()).map_or(0, PortUse::others);
            candidate.connections = count.try_into().unwrap_or(u16::MAX);
        }
    }

    /// Lets go of the device if it is lost. Unregistering its pool is slow, so the caller does
    /// that, outside the lock, by dropping the result.
    fn remove_if_lost(&self, file: &str) -> Option<Arc<DeviceInUse>> {
        let mut in_use = self.in_use.lock();
        in_use
            .get(file)
            .is_some_and(|device| device.lost.is_cancelled())
            .then(|| in_use.remove(file))?
    }
}
