//! A daemon's ports for HTTP.

use serde::{Deserialize, Serialize};

/// Where a daemon serves its pages and WebHDFS. `dfs.http.policy` gives it one or both.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct WebAddresses<T> {
    /// In the clear.
    pub http: Option<T>,
    /// Over TLS.
    pub https: Option<T>,
}

impl<T> Default for WebAddresses<T> {
    fn default() -> Self {
        Self { http: None, https: None }
    }
}
