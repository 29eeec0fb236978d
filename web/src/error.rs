//! The errors of starting a web server. Those of a request are in `webhdfs::exception`.

/// Why the web server cannot start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(transparent)]
    Config(#[from] verbline_conf::Error),
    #[error(transparent)]
    Client(#[from] verbline_client::Error),
    #[error(transparent)]
    Metrics(#[from] prometheus::Error),
    #[error("cannot serve HTTP on {address}: {cause}\n  try: set {key} to a free port")]
    Listen { address: String, key: &'static str, cause: std::io::Error },
    #[error("cannot serve HTTPS: {0}")]
    Https(String),
}
