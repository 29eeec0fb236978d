//! The trash, laid out as Hadoop's is. What is deleted goes under `/user/NAME/.Trash/Current`. That
//! directory is now and then renamed for the local time, and goes for good an interval later.
#![allow(clippy::missing_errors_doc, reason = "it is no stable API")]

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use verbline_protocol::FsPath;

use crate::{Client, ErrorKind, Result};

const CURRENT: &str = "Current";
const CHECKPOINT_FORMAT: &str = "%y%m%d%H%M%S";
const PRIVATE: u16 = 0o700;
/// Another client, or a checkpoint, may take a name or a directory away in between.
const ATTEMPTS: u32 = 20;

/// One user's trash.
#[derive(Debug)]
pub struct Trash {
    client: Client,
    home: String,
}

/// `None` if `name` is no checkpoint's. One may end in `-1`, and Hadoop's oldest have no seconds.
fn checkpoint_time(name: &str) -> Option<Timestamp> {
    let digits = name.split('-').next()?;
    let full = if digits.len() == 10 { format!("{digits}00") } else { digits.to_owned() };
    let local = DateTime::strptime(CHECKPOINT_FORMAT, &full).ok().filter(|_| full.len() == 12)?;
    TimeZone::system().to_ambiguous_timestamp(local).later().ok()
}

fn unless_absent<T: Default>(result: Result<T>) -> Result<T> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
        other => other,
    }
}

impl Trash {
    /// That of the client's own user.
    pub fn new(client: &Client) -> Self {
        Self::in_home(client, format!("/user/{}", client.user()))
    }

    /// That in the directory `home`.
    pub fn in_home(client: &Client, home: String) -> Self {
        Self { client: client.clone(), home }
    }

    /// Its directory.
    pub fn root(&self) -> String {
        format!("{}/.Trash", self.home)
    }

    /// Moves `path` in, and returns its new path. `None` if it is in the trash already.
    pub async fn take(&self, path: &str) -> Result<Option<String>> {
        let path = FsPath::new(path)?;
        let root = FsPath::new(&self.root())?;
        if path == root || path.is_below(&root) {
            return Ok(None);
        }
        if root.is_below(&path) {
            return Err(ErrorKind::OwnSubtree.because("it contains the trash"));
        }
        let mut attempt = 1;
        loop {
            let target = self.find_free_path(&path).await?;
            let error = match self.move_to(&path, &target).await {
                Ok(()) => return Ok(Some(target)),
                Err(error) => error,
            };
            let is_race = matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::AlreadyExists | ErrorKind::NotDirectory
            );
            if !is_race || attempt == ATTEMPTS {
                return Err(error);
            }
            self.client.status(path.as_str()).await?;
            attempt += 1;
        }
    }

    /// Where `path` is to go. As in Hadoop, a name that is taken gets the time in milliseconds at
    /// its end.
    async fn find_free_path(&self, path: &FsPath) -> Result<String> {
        let mut target = format!("{}/{CURRENT}", self.root());
        let mut may_exist = true;
        let mut names = path.names().peekable();
        while let Some(name) = names.next() {
            target = format!("{target}/{name}");
            if !may_exist {
                continue;
            }
            let found = unless_absent(self.client.status(&target).await.map(Some))?;
            may_exist =
                found.as_ref().is_some_and(|found| found.is_directory && names.peek().is_some());
            if found.is_some() && !may_exist {
                let time = Timestamp::now().as_millisecond().to_string();
                let most_kept = (verbline_protocol::LONGEST_NAME - time.len()).min(name.len());
                let kept = (0..=most_kept).rfind(|&end| name.is_char_boundary(end)).unwrap_or(0);
                target.truncate(target.len() - name.len() + kept);
                target += &time;
            }
        }
        Ok(target)
    }

    async fn move_to(&self, path: &FsPath, target: &str) -> Result<()> {
        // On its own, so that `/user` does not get the trash's mode.
        self.client.create_dir_all(&self.home).await?;
        let (parent, _) = target.rsplit_once('/').unwrap_or_default();
        self.client.create_dir_all_with_mode(parent, PRIVATE).await?;
        self.client.rename(path.as_str(), target).await
    }

    /// Deletes the checkpoints that are older than `interval`, and makes a new one. A checkpoint
    /// that cannot be deleted holds up no other; the first such error is returned.
    pub async fn expunge(&self, interval: Duration) -> Result<()> {
        let root = self.root();
        let now = Timestamp::now();
        let mut outcome = Ok(());
        for entry in unless_absent(self.client.list(&root)?.collect().await)? {
            // A name may be in another host's time zone, so the directory's own time counts too.
            let changed = Timestamp::try_from(entry.modified()).unwrap_or(now);
            let age = checkpoint_time(&entry.name)
                .map(|named| named.max(changed))
                .and_then(|time| Duration::try_from(now.duration_since(time)).ok());
            // The name lacks the fraction of its second.
            if age.is_some_and(|age| age >= interval.saturating_add(Duration::from_secs(1))) {
                let removed = self.client.remove_all(&format!("{root}/{}", entry.name)).await;
                outcome = outcome.and(unless_absent(removed));
            }
        }
        outcome.and(self.make_checkpoint().await)
    }

    async fn make_checkpoint(&self) -> Result<()> {
        let root = self.root();
        let current = format!("{root}/{CURRENT}");
        let now = Timestamp::now();
        unless_absent(self.client.set_times(&current, Some(now.into()), None).await)?;
        let time = now.to_zoned(TimeZone::system()).strftime(CHECKPOINT_FORMAT);
        let mut outcome = Ok(());
        for attempt in 0..ATTEMPTS {
            let suffix = if attempt == 0 { String::new() } else { format!("-{attempt}") };
            outcome = self.client.rename(&current, &format!("{root}/{time}{suffix}")).await;
            if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
                break;
            }
        }
        unless_absent(outcome)
    }

    /// Deletes `Current` and every checkpoint.
    pub async fn empty(&self) -> Result<()> {
        let root = self.root();
        let mut outcome = Ok(());
        for entry in unless_absent(self.client.list(&root)?.collect().await)? {
            if entry.name == CURRENT || checkpoint_time(&entry.name).is_some() {
                let removed = self.client.remove_all(&format!("{root}/{}", entry.name)).await;
                outcome = outcome.and(unless_absent(removed));
            }
        }
        outcome
    }
}

#[test]
fn only_hadoops_names_for_checkpoints_have_a_time() {
    assert_eq!(checkpoint_time("2601020304"), checkpoint_time("260102030400-7"));
    assert!(checkpoint_time("260102030400") < checkpoint_time("260102030401"));
    for other in ["Current", "", "26010203040", "261302030400", "260102030400x"] {
        assert_eq!(checkpoint_time(other), None, "{other}");
    }
}
