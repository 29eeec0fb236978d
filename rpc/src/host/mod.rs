//! This host's RDMA devices: what they look like, and the state of those in use.

mod addresses;
mod device;
mod in_use;
mod query;
mod survey;
mod sysfs;
mod watcher;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(crate) use addresses::route_source;
pub(crate) use device::{DeviceInUse, device_error};
pub(crate) use survey::Survey;
pub(crate) use sysfs::host_facts;

use self::in_use::DevicesInUse;
use self::survey::{SurveyOutcome, Surveyor};
use crate::fabric::{Candidate, Device, PortPreferences};
use crate::memory::{Budget, Pool};
use crate::{Error, ErrorKind};

/// How long connections share a survey, unless a device has changed.
const SURVEY_LIFETIME: Duration = Duration::from_secs(1);

pub(crate) struct RdmaHost {
    pub budget: Arc<Budget>,
    preferences: PortPreferences,
    in_use: Arc<DevicesInUse>,
    /// Held while a device is put to use, so that it happens once.
    starting: Mutex<()>,
    surveyor: Mutex<Surveyor>,
    latest: Mutex<Option<CachedSurvey>>,
    /// By the port's name. Each connection and attempt on the port holds a clone.
    port_users: Mutex<HashMap<String, PortUse>>,
}

struct CachedSurvey {
    survey: Arc<Survey>,
    time: Instant,
    /// The count of changes to devices before the survey began.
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
            in_use: Arc::default(),
            starting: Mutex::default(),
            surveyor: Mutex::default(),
            latest: Mutex::default(),
            port_users: Mutex::default(),
        })
    }

    /// Every device as it is now, or why there is none. This blocks.
    pub fn all_devices(&self) -> Result<Vec<Device>, Error> {
        survey::all_devices(&self.in_use, &self.preferences)
    }

    pub fn recent_survey(&self) -> Option<Arc<Survey>> {
        let latest = self.latest.lock();
        let is_recent = |latest: &&CachedSurvey| {
            latest.time.elapsed() < SURVEY_LIFETIME && latest.changes == self.in_use.change_count()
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
        let changes = self.in_use.change_count();
        match surveyor.survey(&self.in_use, &self.preferences)? {
            SurveyOutcome::Usable(survey) => {
                let time = Instant::now();
                *self.latest.lock() =
                    Some(CachedSurvey { survey: Arc::clone(&survey), time, changes });
                Ok(survey)
            }
            // It is not kept, so that a port that comes up is used at once.
            SurveyOutcome::Unusable(survey) => {
                *self.latest.lock() = None;
                Ok(survey)
            }
        }
    }

    /// Has the next connection look at the devices afresh.
    pub fn note_change(&self) {
        self.in_use.note_change();
    }

    /// Readies a device for connections. This blocks, and needs a tokio runtime.
    pub fn use_device(&self, name: &str) -> Result<Arc<DeviceInUse>, Error> {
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
        if let Some(device) = self.in_use.find_and_rename(&entry) {
            return Ok(device);
        }
        let list = survey::list_devices()?;
        let listed = list.iter().find(|listed| Some(listed.file()) == entry.file);
        let listed = listed.ok_or_else(removed)?;
        let device = watcher::open_and_watch(name, &listed, &self.budget, &self.in_use)
            .map_err(|error| device_error(name, &error))?;
        let _replaced = self.in_use.insert(listed.file(), Arc::clone(&device));
        Ok(device)
    }

    pub fn devices_in_use(&self) -> Vec<Arc<DeviceInUse>> {
        self.in_use.all()
    }

    /// The pool for values that do not yet know their connection: that of the busiest device.
    pub fn likeliest_pool(&self) -> Option<Arc<Pool>> {
        self.in_use.busiest_pool()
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
}
