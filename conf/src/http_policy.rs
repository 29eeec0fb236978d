//! `dfs.http.policy`.

use std::str::FromStr;

/// What the daemons serve their pages and WebHDFS over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum HttpPolicy {
    /// In the clear.
    HttpOnly,
    /// TLS.
    HttpsOnly,
    /// Each on a port of its own.
    HttpAndHttps,
}

impl FromStr for HttpPolicy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_uppercase().as_str() {
            "HTTP_ONLY" => Ok(Self::HttpOnly),
            "HTTPS_ONLY" => Ok(Self::HttpsOnly),
            "HTTP_AND_HTTPS" => Ok(Self::HttpAndHttps),
            _ => Err("must be HTTP_ONLY, HTTPS_ONLY or HTTP_AND_HTTPS"),
        }
    }
}
