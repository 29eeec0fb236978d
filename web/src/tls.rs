//! The certificate for HTTPS. A renewed one is taken up without a restart.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use verbline_conf::{Config, Key, keys};

use crate::Error;

const RELOAD_INTERVAL: Duration = Duration::from_secs(10);
/// Hadoop's keys that ask clients for certificates.
const CLIENT_CERTIFICATE_KEYS: [&str; 2] =
    ["dfs.client.https.need-auth", "hadoop.ssl.require.client.cert"];

pub(crate) struct Tls {
    files: PemFiles,
    acceptor: RwLock<TlsAcceptor>,
}

#[derive(Clone)]
struct PemFiles {
    certificate: PathBuf,
    key: PathBuf,
}

fn unusable(path: &Path, key: &Key<Option<PathBuf>>, cause: impl Display) -> Error {
    Error::Https(format!("{} ({}): {cause}", path.display(), key.name()))
}

/// An editor may have left a byte order mark before the first line.
fn read_pem(path: &Path, key: &Key<Option<PathBuf>>) -> Result<String, Error> {
    let text = std::fs::read_to_string(path)
        .map_err(|cause| unusable(path, key, format_args!("cannot be read as PEM: {cause}")))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

impl PemFiles {
    /// Reads both files, which blocks the thread.
    fn load(&self) -> Result<TlsAcceptor, Error> {
        let bad_chain =
            |cause: &dyn Display| unusable(&self.certificate, &keys::HTTPS_CERTIFICATE, cause);
        let bad_key = |cause: &dyn Display| unusable(&self.key, &keys::HTTPS_KEY, cause);
        let chain = read_pem(&self.certificate, &keys::HTTPS_CERTIFICATE)?;
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain.as_bytes()).collect();
        let chain = chain.map_err(|cause| bad_chain(&cause))?;
        if chain.is_empty() {
            return Err(bad_chain(&"it has no certificate in PEM"));
        }
        let key = PrivateKeyDer::from_pem_slice(read_pem(&self.key, &keys::HTTPS_KEY)?.as_bytes())
            .map_err(|_| bad_key(&"it has no private key in PEM that needs no passphrase"))?;
        let settings = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| bad_key(&format_args!("it does not fit the certificate: {cause}")))?;
        Ok(Arc::new(settings).into())
    }
}

impl Tls {
    /// `None` if the settings name no certificate.
    pub fn from_config(config: &Config) -> Result<Option<Arc<Self>>, Error> {
        let Some(certificate) = config.get(&keys::HTTPS_CERTIFICATE)? else { return Ok(None) };
        let is_on =
            |key: &&str| config.text(key).is_some_and(|text| text.eq_ignore_ascii_case("true"));
        if let Some(key) = CLIENT_CERTIFICATE_KEYS.into_iter().find(is_on) {
            return Err(Error::Https(format!(
                "{key} is true, but no client's certificate is checked"
            )));
        }
        let key = config.get(&keys::HTTPS_KEY)?.unwrap_or_else(|| certificate.clone());
        let files = PemFiles { certificate, key };
        Ok(Some(Arc::new(Self { acceptor: files.load()?.into(), files })))
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.acceptor.read().clone()
    }

    /// Files that cannot be used, as in the middle of a renewal, leave the old certificate in use.
    pub async fn keep_reloading(self: Arc<Self>) {
        let mut has_failed = false;
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let files = self.files.clone();
            let Ok(loaded) = tokio::task::spawn_blocking(move || files.load()).await else {
                return;
            };
            let had_failed = std::mem::replace(&mut has_failed, loaded.is_err());
            match loaded {
                Ok(acceptor) => *self.acceptor.write() = acceptor,
                Err(error) if !had_failed => tracing::warn!("keeping the old certificate: {error}"),
                Err(_) => {}
            }
        }
    }
}
