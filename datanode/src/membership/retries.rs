//! A run of failed calls to a namenode.

use std::time::Duration;

use verbline_protocol::FsError;

const FIRST_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Retries {
    pause: Duration,
    longest_pause: Duration,
    last_warning: Option<FsError>,
}

impl Retries {
    pub fn new(longest_pause: Duration) -> Self {
        Self { pause: FIRST_PAUSE, longest_pause, last_warning: None }
    }

    pub fn next_pause(&mut self) -> Duration {
        let next = self.longest_pause.min(self.pause * 2);
        std::mem::replace(&mut self.pause, next)
    }

    pub fn warn_if_new(&mut self, address: &str, cause: FsError) {
        if self.last_warning.as_ref() != Some(&cause) {
            tracing::warn!(
                "no contact with the namenode at {address}; keeping all replicas and trying again: \
                 {cause}"
            );
            self.last_warning = Some(cause);
        }
    }
}
