//! Looks over a whole configuration: what it holds, what is wrong, and what is probably a mistake.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use verbline_rpc::Sealing;

use crate::config::MAX_WARNINGS;
use crate::{Config, Error, Source, keys, namenodes, old_keys, parse, unsupported};

/// Hadoop has hundreds of keys under these, which mean nothing here.
const HADOOPS_PREFIXES: &[&str] =
    &["dfs.", "fs.", "ha.", "hadoop.", "io.", "ipc.", "mapred", "net.", "nfs.", "yarn."];
const OWN_PREFIXES: &[&str] = &["ipc.rdma.", "ipc.limits.", "ipc.https.", "ipc.ha."];
/// Keys of Hadoop's that look like misspellings of ours.
const LOOKALIKES: &[&str] = &["dfs.https.address", "dfs.nameservice.id", "hadoop.rdma.dev.num"];
const MAX_TYPOS: usize = 3;

/// One key of a configuration.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// With `@host` if it is for another host.
    pub key: String,
    /// As [`Config::text`] gives it.
    pub value: String,
    /// Where it comes from.
    pub source: Source,
    /// Whether it has no effect on this host.
    pub is_ignored: bool,
}

/// The keys whose misspelling matters: ours, their old names, and those that are refused.
fn known_names() -> impl Iterator<Item = &'static str> {
    keys::names().chain(old_keys::old_names()).chain(unsupported::refused_names())
}

/// The known key that is fewest typos away. A tie goes to the one with the same ending, since the
/// end says most about a key.
fn nearest_name(key: &str, most_typos: usize) -> Option<&'static str> {
    let key = key.to_lowercase();
    let shared_end = |name: &str| {
        name.bytes().rev().zip(key.bytes().rev()).take_while(|(one, other)| one == other).count()
    };
    known_names()
        .filter(|name| name.len().abs_diff(key.len()) <= most_typos)
        .map(|name| (strsim::osa_distance(&key, &name.to_lowercase()), name))
        .filter(|&(typos, _)| typos <= most_typos)
        .min_by_key(|&(typos, name)| (typos, Reverse(shared_end(name))))
        .map(|(_, name)| old_keys::current_name(name))
}

/// The warning for a key that nothing reads, unless it may well be one of Hadoop's.
fn unknown_key_warning(name: &str, source: &Source) -> Option<String> {
    let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let is_in_site_file = match source {
        Source::File { path, .. } => path.extension().is_none_or(|ending| ending != "toml"),
        _ => false,
    };
    let may_be_hadoops =
        !has_prefix(OWN_PREFIXES) && (has_prefix(HADOOPS_PREFIXES) || is_in_site_file);
    let most_typos = if may_be_hadoops { MAX_TYPOS.min(name.len() / 6) } else { name.len() / 3 };
    let advice = match nearest_name(name, most_typos) {
        Some(nearest) => format!("; did you mean {nearest}?"),
        None if may_be_hadoops => return None,
        None => ", and is ignored".into(),
    };
    Some(format!("{}{name} is not a setting{advice}", source.prefix()))
}

fn device_names() -> String {
    let devices = std::fs::read_dir("/sys/class/infiniband").into_iter().flatten().flatten();
    let names: BTreeSet<_> =
        devices.map(|device| device.file_name().to_string_lossy().into_owned()).collect();
    if names.is_empty() { "none".into() } else { Vec::from_iter(names).join(", ") }
}

impl Config {
    /// Every key that is set or has a default, by name.
    #[doc(hidden)]
    pub fn settings(&self) -> Vec<Setting> {
        let variables = self.variables();
        let is_group = self.names_group();
        let mut all: BTreeSet<&str> = keys::names().collect();
        all.extend(self.values.keys().map(String::as_str));
        let setting = |key: &str| {
            Some(Setting {
                key: key.to_owned(),
                value: self.text(key)?,
                source: self.raw(key)?.1.clone(),
                is_ignored: keys::default_of(key).is_none()
                    && !variables.contains(key)
                    && !(is_group && namenodes::is_members_key(key)),
            })
        };
        all.into_iter().filter_map(setting).collect()
    }

    /// The keys that values, defaults among them, refer to.
    fn variables(&self) -> BTreeSet<&str> {
        let uses = self.values.values().flat_map(|value| value.text.split("${").skip(1));
        uses.filter_map(|rest| Some(rest.split_once('}')?.0))
            .chain(["user.name", "user.home", "host.name"])
            .collect()
    }

    /// Every value that cannot be used, and every feature that is asked for and not supported.
    pub fn problems(&self) -> Vec<Error> {
        let checks = [
            self.named_namenodes().map(drop),
            self.check_memory_volumes(),
            self.check_block_size(),
            self.check_endpoint(),
            self.check_secret_for_sealing(),
        ];
        let forms = keys::ALL.iter().map(|key| self.parse_value(key.name, key.check));
        let values = checks.into_iter().chain(forms).filter_map(Result::err);
        self.refused_features().chain(values).collect()
    }

    /// The namenode's rule for a new file, whatever its own settings.
    fn check_block_size(&self) -> Result<(), Error> {
        match self.get(&keys::BLOCK_SIZE) {
            Ok(size) if !size.is_multiple_of(512) || !(512..=1 << 40).contains(&size) => Err(self
                .bad_value(keys::BLOCK_SIZE.name(), "must be a multiple of 512, from 512 to 1t")),
            _ => Ok(()),
        }
    }

    /// The ranges that only the RPC library knows. Each value's form has its own check.
    fn check_endpoint(&self) -> Result<(), Error> {
        if self.refused_features().next().is_none()
            && let Ok(builder) = self.endpoint_builder()
        {
            // The secret has its own check, and need not exist yet.
            builder.sealing(Sealing::None).build()?;
        }
        Ok(())
    }

    /// A line for each setting that will not do what it seems to, such as a misspelt key.
    pub fn warnings(&self) -> Vec<String> {
        let mut expected = self.variables();
        let other_names = unsupported::warned_names().chain(LOOKALIKES.iter().copied());
        for name in known_names().chain(other_names) {
            expected.insert(name);
        }
        let unknown = self.values.iter().filter_map(|(key, value)| {
            let name = keys::without_host(key);
            if expected.contains(name) || namenodes::is_members_key(name) {
                return None;
            }
            unknown_key_warning(name, &value.source)
        });
        let mut found = self.notes.iter().cloned().chain(unknown);
        let mut warnings: Vec<String> = found.by_ref().take(MAX_WARNINGS).collect();
        if found.next().is_some() {
            warnings.push(format!("only the first {MAX_WARNINGS} such warnings are shown"));
        }
        warnings.extend(self.device_number_warning());
        warnings.extend(self.name_folders_warning());
        warnings
    }

    fn device_number_warning(&self) -> Option<String> {
        let number = self
            .values
            .get("hadoop.rdma.dev.num")
            .filter(|_| self.text(keys::RDMA_DEVICE.name()).is_some_and(|name| name.is_empty()))?;
        Some(format!(
            "{}hadoop.rdma.dev.num is ignored, because devices' numbers change; name one in \
             ipc.rdma.device (this host has: {})",
            number.source.prefix(),
            device_names()
        ))
    }

    fn name_folders_warning(&self) -> Option<String> {
        let key = keys::NAME_FOLDER.name();
        let folders = parse::folders(&self.text(key)?).ok().filter(|folders| folders.len() > 1)?;
        Some(format!(
            "{}{key} names {} folders, but only the first is used: {}",
            self.raw(key)?.1.prefix(),
            folders.len(),
            folders[0].path.display()
        ))
    }
}

#[test]
fn every_default_is_valid() {
    assert!(Config::new().set("user.home", "/home/user").problems().is_empty());
}
