//! Looks at this host's devices.
//!
//! Opening one takes a card milliseconds, and a host can have dozens. So a connection opens none
//! that is down or left out by name, and none that looks as it did when it was last opened.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::addresses::Addresses;
use super::in_use::DevicesInUse;
use super::query;
use super::sysfs::{self, DeviceEntry, PortGlance, host_facts};
use crate::Error;
use crate::fabric::{self, Device, DeviceFamily, DownPort, LinkLayer, Offering, PortPreferences};
use crate::verbs::{DeviceList, Library};

/// After this long a device is opened again in any case, for what a glance does not show.
const LONGEST_TRUST: Duration = Duration::from_secs(60);

pub(crate) struct Survey {
    pub devices: Vec<Device>,
    pub down: Vec<DownPort>,
}

struct CachedDevice {
    entry: DeviceEntry,
    glance: Vec<PortGlance>,
    device: Device,
    time: Instant,
}

#[derive(Default)]
pub(super) struct Surveyor {
    /// By the device's name.
    queried: HashMap<String, CachedDevice>,
    /// As they were for those queries.
    addresses: Addresses,
    while_down: Option<SurveyWhileDown>,
}

/// All devices, as seen when none that may be used was active.
struct SurveyWhileDown {
    /// The kernel's list at that time.
    entries: Vec<DeviceEntry>,
    time: Instant,
    survey: Arc<Survey>,
}

pub(super) enum SurveyOutcome {
    /// The devices that connections may use.
    Usable(Arc<Survey>),
    /// Those have no port to offer. This has all devices, for the diagnosis.
    Unusable(Arc<Survey>),
}

/// libibverbs' list, or why there is none.
pub(super) fn list_devices() -> Result<DeviceList, Error> {
    let library = Library::load().map_err(|failure| match host_facts() {
        Ok(facts) => fabric::HostFacts { library_failure: Some(failure), ..facts }.why_no_device(),
        Err(error) => error,
    })?;
    DeviceList::get(library).map_err(|error| why_no_device().fact(error))
}

fn why_no_device() -> Error {
    host_facts().map_or_else(|error| error, |facts| facts.why_no_device())
}

impl Surveyor {
    /// This blocks.
    pub fn survey(
        &mut self,
        in_use: &DevicesInUse,
        preferences: &PortPreferences,
    ) -> Result<SurveyOutcome, Error> {
        let entries = sysfs::devices()?;
        if entries.is_empty() {
            return Err(why_no_device());
        }
        let admitted = self.admitted(&entries, in_use, preferences)?;
        let earlier = self.while_down.take();
        if fabric::candidates(&admitted.devices, preferences, None).is_ok() {
            return Ok(SurveyOutcome::Usable(Arc::new(admitted)));
        }
        self.queried.clear();
        let is_all_down = admitted.devices.is_empty();
        let is_current = |earlier: &SurveyWhileDown| {
            is_all_down && earlier.entries == entries && earlier.time.elapsed() < LONGEST_TRUST
        };
        let latest = match earlier.filter(is_current) {
            Some(earlier) => earlier,
            None => {
                let time = Instant::now();
                let devices = all_devices(in_use, preferences)?;
                let survey = Arc::new(Survey { devices, down: Vec::new() });
                SurveyWhileDown { entries, time, survey }
            }
        };
        let survey = Arc::clone(&latest.survey);
        self.while_down = is_all_down.then_some(latest);
        Ok(SurveyOutcome::Unusable(survey))
    }

    /// The devices that have an active port, and are not left out by name.
    fn admitted(
        &mut self,
        entries: &[DeviceEntry],
        in_use: &DevicesInUse,
        preferences: &PortPreferences,
    ) -> Result<Survey, Error> {
        let addresses = Addresses::of_this_host();
        let mut earlier = std::mem::take(&mut self.queried);
        if addresses != self.addresses {
            earlier.clear();
            self.addresses = addresses;
        }
        let names: Vec<_> = entries.iter().map(|entry| &*entry.name).collect();
        let mut list = None;
        let mut survey = Survey { devices: Vec::new(), down: Vec::new() };
        for entry in
            entries.iter().filter(|entry| !preferences.devices.rules_out(&entry.name, &names))
        {
            let glance = sysfs::glance(&entry.name);
            for port in glance.iter().filter(|port| !port.is_active) {
                if survey.down.len() < Offering::MOST_DOWN {
                    survey.down.extend(self.down_port(&entry.name, port.number, preferences));
                }
            }
            if !glance.iter().any(|port| port.is_active) {
                continue;
            }
            let is_current = |old: &CachedDevice| {
                (&old.entry, &old.glance) == (entry, &glance)
                    && old.time.elapsed() < LONGEST_TRUST
                    && old.device.ports.is_ok()
                    // One that is open anyway costs little to ask.
                    && in_use.find_and_rename(entry).is_none()
            };
            let queried = match earlier.remove(&entry.name).filter(is_current) {
                Some(queried) => queried,
                None => {
                    let list =
                        list.get_or_insert_with(list_devices).as_ref().map_err(Clone::clone)?;
                    let device = query_device(in_use, entry, list, &self.addresses, preferences);
                    CachedDevice { entry: entry.clone(), glance, device, time: Instant::now() }
                }
            };
            survey.devices.push(queried.device.clone());
            self.queried.insert(entry.name.clone(), queried);
        }
        Ok(survey)
    }

    /// An Ethernet port with no address is taken to be unused.
    fn down_port(&self, device: &str, port: u8, preferences: &PortPreferences) -> Option<DownPort> {
        let link_layer = sysfs::link_layer(device, port);
        let interfaces = sysfs::port_interfaces(device, port);
        let is_meant =
            preferences.devices.admits(device, port, interfaces.first().map(|name| &**name))
                && preferences.link_layer.is_none_or(|wanted| wanted == link_layer)
                && (link_layer == LinkLayer::InfiniBand
                    || !self.addresses.on(&interfaces).is_empty());
        is_meant.then(|| DownPort { name: format!("{device}:{port}"), link_layer })
    }
}

/// Every device as it is now, or why there is none. This blocks.
pub(super) fn all_devices(
    in_use: &DevicesInUse,
    preferences: &PortPreferences,
) -> Result<Vec<Device>, Error> {
    let facts = host_facts()?;
    if facts.devices.is_empty() || !facts.has_user_verbs {
        return Err(facts.why_no_device());
    }
    let list = list_devices()?;
    let addresses = Addresses::of_this_host();
    let query = |entry| query_device(in_use, entry, &list, &addresses, preferences);
    let devices: Vec<_> = sysfs::devices()?.iter().map(query).collect();
    let all_files_fail = facts.devices.iter().all(|device| device.file_failure.is_some());
    if list.iter().next().is_none()
        || (all_files_fail && devices.iter().all(|device| device.ports.is_err()))
    {
        return Err(facts.why_no_device());
    }
    Ok(devices)
}

fn query_device(
    in_use: &DevicesInUse,
    entry: &DeviceEntry,
    list: &DeviceList,
    addresses: &Addresses,
    preferences: &PortPreferences,
) -> Device {
    let unusable = |family, cause| Device {
        name: entry.name.clone(),
        family,
        ports: Err(cause),
        failed_ports: Vec::new(),
        numa_node: sysfs::numa_node(&entry.name),
    };
    let Some(listed) = list.iter().find(|listed| Some(listed.file()) == entry.file) else {
        let cause = entry.try_file().why_unusable().headline().to_owned();
        return unusable(DeviceFamily::InfiniBandOrRoce, cause);
    };
    let context = match in_use.find_and_rename(entry) {
        Some(device) => Ok(Arc::clone(&device.context)),
        None => listed.open(),
    };
    let partition = preferences.partition_key;
    let device = context.and_then(|context| {
        query::device(&entry.name, listed.family(), &context, addresses, partition)
    });
    device.unwrap_or_else(|error| {
        unusable(
            listed.family(),
            entry.try_file().file_failure.unwrap_or_else(|| error.to_string()),
        )
    })
}
