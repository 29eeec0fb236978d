//! Empties every user's trash of what is old enough. Each namenode runs this, and only the active
//! one acts.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use verbline_client::tools::Trash;
use verbline_client::{Client, ErrorKind, Role};
use verbline_conf::{Config, keys};
use verbline_protocol::GroupView;

/// A checkpoint's name has whole seconds.
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);

pub struct Emptier {
    client: Client,
    /// How long a checkpoint of the trash is kept.
    interval: Duration,
    /// How often the trash is emptied.
    period: Duration,
}

impl Emptier {
    /// `client` is a superuser's.
    pub fn new(config: &Config, client: Client) -> Result<Self> {
        let interval = config.get(&keys::TRASH_INTERVAL)?;
        let given = config.get(&keys::TRASH_CHECKPOINT_INTERVAL)?;
        let period = if given.is_zero() { interval } else { given.min(interval) };
        Ok(Self { client, interval, period: period.max(SHORTEST_PERIOD) })
    }

    /// Acts whenever the wall clock is at a multiple of the period, so that no restart or change of
    /// leader puts that off.
    pub async fn run(self, view: impl Fn() -> Option<GroupView>) -> Infallible {
        if self.interval.is_zero() {
            return std::future::pending().await;
        }
        loop {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let passed = Duration::from_millis((now.as_millis() % self.period.as_millis()) as u64);
            tokio::time::sleep(self.period - passed).await;
            if view().is_some_and(|view| view.role == Role::Active)
                && let Err(error) = self.expunge_all().await
                && error.kind() != ErrorKind::NotFound
            {
                tracing::warn!("cannot empty the trash: {error}");
            }
        }
    }

    async fn expunge_all(&self) -> verbline_client::Result<()> {
        let mut homes = self.client.list("/user")?;
        while let Some(home) = homes.next().await? {
            let home = format!("/user/{}", home.name);
            let root = Trash::in_home(&self.client, home.clone()).root();
            let Ok(found) = self.client.status(&root).await else { continue };
            // As its owner, so that moving a tree there deletes nothing that the owner may not.
            let trash = Trash::in_home(&self.client.as_user(&found.owner), home);
            if let Err(error) = trash.expunge(self.interval).await {
                tracing::warn!("cannot empty {root}: {error}");
            }
        }
        Ok(())
    }
}
