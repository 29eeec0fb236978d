//! What one run of a shell command has: its arguments, its clients, and whether it has failed.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use anyhow::Result;
use indicatif::ProgressBar;
use verbline_client::Client;
use verbline_conf::Config;

use super::errors::{Interrupted, UsageError};
use super::invocation::Invocation;
use crate::output::{is_closed_pipe, printable, short_size};

pub(super) struct Shell<'a> {
    pub config: &'a Config,
    pub invocation: Invocation<'a>,
    /// Hidden, except during a copy.
    pub progress: ProgressBar,
    /// By the cluster's URL. A failure to connect is kept too, so that it is waited for only once.
    clients: RefCell<HashMap<String, verbline_client::Result<Client>>>,
    has_failed: Cell<bool>,
}

impl<'a> Shell<'a> {
    pub fn new(config: &'a Config, invocation: Invocation<'a>) -> Self {
        Self {
            config,
            invocation,
            progress: ProgressBar::hidden(),
            clients: RefCell::default(),
            has_failed: Cell::new(false),
        }
    }

    /// The client of `cluster`, whose settings are `config`. Only the first call for it dials.
    pub async fn connect(&self, cluster: &str, config: &Config) -> Result<Client> {
        if !self.clients.borrow().contains_key(cluster) {
            let client = Client::from_config(config).await;
            self.clients.borrow_mut().insert(cluster.to_owned(), client);
        }
        Ok(self.clients.borrow()[cluster].clone()?)
    }

    /// Reports a failure with one path and gives `None`, so that the other paths are still
    /// processed. Only a signal, a closed pipe or a usage error is returned, to end the command.
    pub fn or_report<T>(&self, result: Result<T>) -> Result<Option<T>> {
        let error = match result {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        if error.is::<Interrupted>() || error.is::<UsageError>() || is_closed_pipe(&error) {
            return Err(error);
        }
        let message = printable(&format!("{error:#}"));
        self.progress.suspend(|| complain!("{}: {message}", self.invocation.name));
        self.mark_failed();
        Ok(None)
    }

    /// Makes the exit code 1.
    pub fn mark_failed(&self) {
        self.has_failed.set(true);
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.get()
    }

    /// With `-h`, abbreviated.
    pub fn format_size(&self, bytes: u64) -> String {
        if self.invocation.has("-h") { short_size(bytes) } else { bytes.to_string() }
    }
}
