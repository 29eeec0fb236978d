//! Finds users' groups, and who is a superuser.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::Arc;
use std::time::Duration;

use nix::unistd::{Group, User, getgrouplist};
use parking_lot::RwLock;
use tokio::time::Instant;
use verbline_protocol::{ErrorKind, FsResult};

use crate::namespace::Subject;
use crate::settings::UserSettings;

const CACHE_TIME: Duration = Duration::from_secs(300);
const CACHE_SIZE: usize = 10_000;
/// The host may have to ask a directory service.
const LOOKUP_TIME: Duration = Duration::from_secs(10);

type Groups = Arc<[String]>;

pub(crate) struct Users {
    settings: UserSettings,
    cache: RwLock<HashMap<String, (Instant, Groups)>>,
}

/// This blocks. A user whom the host does not know is in no group.
fn groups_on_host(name: &str) -> nix::Result<Vec<String>> {
    let Some(user) = User::from_name(name)? else { return Ok(Vec::new()) };
    let Ok(c_name) = CString::new(name) else { return Ok(Vec::new()) };
    let groups = getgrouplist(&c_name, user.gid)?
        .into_iter()
        .filter_map(|id| Group::from_gid(id).transpose());
    groups.map(|group| Ok(group?.name)).collect()
}

async fn look_up_groups(name: &str) -> FsResult<Vec<String>> {
    let user = name.to_owned();
    let lookup = tokio::task::spawn_blocking(move || groups_on_host(&user));
    let found = match tokio::time::timeout(LOOKUP_TIME, lookup).await {
        Ok(ended) => ended.unwrap_or(Err(nix::Error::ECANCELED)),
        Err(_) => Err(nix::Error::ETIMEDOUT),
    };
    found.map_err(|error| {
        ErrorKind::RetryLater
            .because(format_args!("the namenode's host cannot tell the groups of {name}: {error}"))
    })
}

fn superuser(name: String) -> Subject {
    Subject { name, groups: Arc::default(), is_superuser: true, heeds_modes: false }
}

impl Users {
    pub fn new(settings: UserSettings) -> Self {
        Self { settings, cache: RwLock::default() }
    }

    /// With permissions off, everyone passes for a superuser.
    pub async fn identify(&self, name: String) -> FsResult<Subject> {
        if self.settings.checks_permissions {
            self.identify_strictly(name).await
        } else {
            Ok(superuser(name))
        }
    }

    /// Who the user is, even with permissions off.
    pub async fn identify_strictly(&self, name: String) -> FsResult<Subject> {
        if name == self.settings.superuser {
            return Ok(superuser(name));
        }
        let groups = self.groups(&name).await?;
        let is_superuser = groups.contains(&self.settings.supergroup);
        Ok(Subject { name, groups, is_superuser, heeds_modes: self.settings.checks_permissions })
    }

    async fn groups(&self, name: &str) -> FsResult<Groups> {
        if let Some((since, groups)) = self.cache.read().get(name)
            && since.elapsed() < CACHE_TIME
        {
            return Ok(Arc::clone(groups));
        }
        let groups: Groups = match self.settings.static_groups.get(name) {
            Some(groups) => groups.as_slice().into(),
            None => look_up_groups(name).await?.into(),
        };
        let mut cache = self.cache.write();
        if cache.len() >= CACHE_SIZE {
            cache.clear();
        }
        cache.insert(name.to_owned(), (Instant::now(), Arc::clone(&groups)));
        Ok(groups)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn groups_come_from_the_setting_or_else_from_the_host() {
        let static_groups = [("ops".into(), vec!["wheel".into()])].into();
        let users = Users::new(UserSettings {
            checks_permissions: true,
            superuser: "hdfs".into(),
            supergroup: "wheel".into(),
            static_groups,
        });
        for (name, is_superuser) in [("hdfs", true), ("ops", true), ("no such user", false)] {
            assert_eq!(
                users.identify(name.into()).await.unwrap().is_superuser,
                is_superuser,
                "{name}"
            );
        }
        assert!(users.identify("root".into()).await.unwrap().is_in("root"));
    }
}
