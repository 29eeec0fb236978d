//! Where the namenodes are: one at a plain address, or a group under Hadoop's keys for high
//! availability.

use std::collections::BTreeMap;
use std::net::ToSocketAddrs;

use crate::{Address, Config, Error, host_name, is_own_address, is_same_host, keys};

/// The most members of a group.
pub const MOST_NAMENODES: usize = 9;
const LONGEST_ID: usize = 64;
const IDS_OF_SERVICE: &str = "dfs.ha.namenodes.";
/// Each may be given for one member, with `.NAME.ID` at its end, or for all, with `.NAME`.
const MEMBERS_KEYS: [&str; 7] = [
    keys::NAMENODE_ADDRESS.name(),
    keys::NAMENODE_BIND_HOST.name(),
    keys::NAMENODE_HTTP_ADDRESS.name(),
    keys::NAMENODE_HTTP_BIND_HOST.name(),
    keys::NAMENODE_HTTPS_ADDRESS.name(),
    keys::NAMENODE_HTTPS_BIND_HOST.name(),
    keys::NAME_FOLDER.name(),
];

/// Whether it is a key that ends in the name of a group, or of a member.
pub(crate) fn is_members_key(key: &str) -> bool {
    let has_suffix = |plain| key.strip_prefix(plain).is_some_and(|suffix| suffix.starts_with('.'));
    key.starts_with(IDS_OF_SERVICE) || MEMBERS_KEYS.into_iter().any(has_suffix)
}

fn is_on_this_host(address: &Address) -> bool {
    let mut found = address.to_string().to_socket_addrs().into_iter().flatten();
    is_same_host(&address.host, &host_name()) || found.any(|found| is_own_address(found.ip()))
}

impl Config {
    /// The name of the group of namenodes, if the settings have one.
    ///
    /// # Errors
    /// If they have several, or list namenodes under another name.
    #[doc(hidden)]
    pub fn nameservice(&self) -> Result<Option<String>, Error> {
        let lists_ids = |key: &&String| {
            key.starts_with(IDS_OF_SERVICE) && self.text(key).is_some_and(|text| !text.is_empty())
        };
        let Some(list) = self.values.keys().find(lists_ids) else { return Ok(None) };
        match self.get(&keys::NAMESERVICES)?.as_slice() {
            [_, _, ..] => Err(self.bad_value(
                keys::NAMESERVICES.name(),
                "federation is not supported\n  try: name one nameservice",
            )),
            [service] if lists_ids(&&format!("{IDS_OF_SERVICE}{service}")) => {
                Ok(Some(service.clone()))
            }
            _ => Err(self.bad_value(list, "its last part must be the name in dfs.nameservices")),
        }
    }

    /// Whether the settings name a group, and do so validly.
    pub(crate) fn names_group(&self) -> bool {
        self.nameservice().is_ok_and(|service| service.is_some())
    }

    /// The group's members by their ids, in the order of the settings. Empty if there is no group.
    ///
    /// # Errors
    /// If an id or an address is missing, bad or given twice.
    #[doc(hidden)]
    pub fn named_namenodes(&self) -> Result<Vec<(String, Address)>, Error> {
        let Some(service) = self.nameservice()? else { return Ok(Vec::new()) };
        let list = format!("{IDS_OF_SERVICE}{service}");
        let ids = self.text(&list).unwrap_or_default();
        let mut members = Vec::new();
        let mut by_address = BTreeMap::new();
        for id in crate::parse::items(&ids) {
            let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
            if id.len() > LONGEST_ID || !id.chars().all(is_plain) {
                let rule = format!("an id has up to {LONGEST_ID} letters, digits, dots and dashes");
                return Err(self.bad_value(&list, rule));
            }
            let address = self.address_of_member(&service, id)?;
            if let Some(other) = by_address.insert(address.to_string(), id) {
                return Err(
                    self.bad_value(&list, format!("{other} and {id} are both at {address}"))
                );
            }
            members.push((id.to_owned(), address));
        }
        if !(1..=MOST_NAMENODES).contains(&members.len()) {
            return Err(self.bad_value(&list, format!("must list 1 to {MOST_NAMENODES} namenodes")));
        }
        Ok(members)
    }

    fn address_of_member(&self, service: &str, id: &str) -> Result<Address, Error> {
        let key = format!("{}.{service}.{id}", keys::NAMENODE_ADDRESS.name());
        let text = self.text(&key).unwrap_or_default();
        match keys::NAMENODE_ADDRESS.parse(&text) {
            Ok(Some(address)) if !address.is_wildcard() && address.port != 0 => Ok(address),
            Ok(_) => {
                Err(self.bad_value(&key, "must give a host and a port that the others can reach"))
            }
            Err(expected) => Err(self.bad_value(&key, expected)),
        }
    }

    /// The id of the member that is to run on this host. `None` if there is no group.
    ///
    /// # Errors
    /// Unless the settings or the addresses single one out.
    #[doc(hidden)]
    pub fn own_namenode_name(&self) -> Result<Option<String>, Error> {
        let members = self.named_namenodes()?;
        let given = self.get(&keys::NAMENODE_ID)?;
        let is_own = |(id, address): &&(String, Address)| {
            given.as_ref().map_or_else(|| is_on_this_host(address), |given| given == id)
        };
        let own: Vec<_> = members.iter().filter(is_own).collect();
        let why = match own[..] {
            _ if members.is_empty() => return Ok(None),
            [(id, _)] => return Ok(Some(id.clone())),
            [] if given.is_some() => "",
            [] => ", since none has an address of this host",
            _ => ", since several have addresses of this host",
        };
        let ids: Vec<_> = members.iter().map(|(id, _)| id.as_str()).collect();
        let rule = format!("must be one of {}{why}", ids.join(", "));
        Err(self.bad_value(keys::NAMENODE_ID.name(), rule))
    }

    /// The same settings, with the values for this host's namenode under the plain keys.
    ///
    /// # Errors
    /// As [`Self::own_namenode_name`].
    #[doc(hidden)]
    pub fn for_this_namenode(&self) -> Result<Self, Error> {
        let mut config = self.clone();
        let Some((service, id)) = self.nameservice()?.zip(self.own_namenode_name()?) else {
            return Ok(config);
        };
        for plain in MEMBERS_KEYS {
            let keys = [format!("{plain}.{service}.{id}"), format!("{plain}.{service}")];
            if let Some(value) = keys.iter().find_map(|key| self.values.get(key)) {
                config.values.insert(plain.into(), value.clone());
            }
        }
        config.set(keys::NAMENODE_ID.name(), id);
        Ok(config)
    }

    /// The group's name, unless `fs.defaultFS` leads to another cluster.
    fn group_of_clients(&self) -> Result<Option<String>, Error> {
        let Some(service) = self.nameservice()? else { return Ok(None) };
        if !self.values.contains_key(keys::DEFAULT_FS.name()) {
            return Ok(Some(service));
        }
        let given = self.get(&keys::DEFAULT_FS)?;
        let is_member = self.named_namenodes()?.iter().any(|(_, address)| *address == given);
        Ok((is_member || given.host.eq_ignore_ascii_case(&service)).then_some(service))
    }

    /// Where clients go: `fs.defaultFS`, or if that is not set, `dfs.namenode.rpc-address`. For a
    /// group of namenodes, it is the address of the first.
    ///
    /// # Errors
    /// As [`Self::get`], or if the keys that name a group do not fit together.
    pub fn file_system_address(&self) -> Result<Address, Error> {
        Ok(self.file_system_addresses()?.swap_remove(0))
    }

    /// The same, with every member of a group. There is at least one.
    ///
    /// # Errors
    /// As [`Self::file_system_address`].
    #[doc(hidden)]
    pub fn file_system_addresses(&self) -> Result<Vec<Address>, Error> {
        if self.group_of_clients()?.is_none() && self.values.contains_key(keys::DEFAULT_FS.name()) {
            return Ok(vec![self.get(&keys::DEFAULT_FS)?]);
        }
        self.namenode_addresses()
    }

    /// What follows `hdfs://` in the URLs of that file system.
    ///
    /// # Errors
    /// As [`Self::file_system_address`].
    #[doc(hidden)]
    pub fn file_system_name(&self) -> Result<String, Error> {
        self.group_of_clients()?.map_or_else(|| Ok(self.file_system_address()?.to_string()), Ok)
    }

    /// The same settings, for a client of the cluster whose daemons they describe.
    ///
    /// # Errors
    /// As [`Self::file_system_address`].
    #[doc(hidden)]
    pub fn for_own_cluster(&self) -> Result<Self, Error> {
        let mut config = self.clone();
        config.set(keys::DEFAULT_FS.name(), self.namenode_address()?);
        Ok(config)
    }

    /// Where the daemons find the namenodes. There is at least one.
    ///
    /// # Errors
    /// As [`Self::file_system_address`].
    #[doc(hidden)]
    pub fn namenode_addresses(&self) -> Result<Vec<Address>, Error> {
        let members = self.named_namenodes()?;
        if members.is_empty() {
            return Ok(vec![self.namenode_address()?]);
        }
        Ok(members.into_iter().map(|(_, address)| address).collect())
    }

    /// The address of the member that `dfs.ha.namenode.id` names, or else of the group's first, or
    /// else `dfs.namenode.rpc-address`. It may be a wildcard.
    pub(crate) fn rpc_address(&self) -> Result<Option<Address>, Error> {
        let members = self.named_namenodes()?;
        let own = self.get(&keys::NAMENODE_ID)?;
        let plain = self.get(&keys::NAMENODE_ADDRESS)?;
        let member = members.iter().find(|(id, _)| Some(id) == own.as_ref()).or(members.first());
        Ok(member.map(|(_, address)| address.clone()).or(plain))
    }

    /// Where the daemons find one namenode: `dfs.namenode.rpc-address`, or else `fs.defaultFS`. Of
    /// a group, it is the member that `dfs.ha.namenode.id` names, or else the first.
    ///
    /// # Errors
    /// As [`Self::file_system_address`].
    #[doc(hidden)]
    pub fn namenode_address(&self) -> Result<Address, Error> {
        match self.rpc_address()? {
            Some(any) if any.is_wildcard() => {
                Ok(Address { port: any.port, ..self.get(&keys::DEFAULT_FS)? })
            }
            given => given.map_or_else(|| self.get(&keys::DEFAULT_FS), Ok),
        }
    }

    /// What an operator should know of the group that the settings name.
    pub(crate) fn group_conflict(&self) -> Option<Error> {
        let key = keys::NAMESERVICES.name();
        match self.named_namenodes().ok()?.len() {
            0 if !self.get(&keys::NAMESERVICES).ok()?.is_empty() => Some(self.bad_value(
                key,
                "without dfs.ha.namenodes.NAME there is one namenode, whose host fs.defaultFS must \
                 name, and no key that ends in a nameservice is read",
            )),
            2 => Some(self.bad_value(
                &format!("{IDS_OF_SERVICE}{}", self.nameservice().ok()??),
                "a group of two serves only while both run; with a third, any one may fail",
            )),
            _ => None,
        }
    }
}
