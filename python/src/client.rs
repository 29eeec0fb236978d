//! One process's client of one cluster.

use std::path::PathBuf;
use std::time::SystemTime;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use verbline_access::{TokenList, client_endpoint, endpoint_with_token};
use verbline_client::{Config, CreateOptions, ErrorKind, Result};
use verbline_rpc::{Endpoint, Path};

use crate::errors::bad_setting;
use crate::files::{Reader, Writer, to_info};
use crate::process_bound::ProcessBound;
use crate::runtime::wait;
use crate::{batch, log};

/// As in a file's mode.
const WRITE_RIGHT: u8 = 2;

#[pyclass(frozen, weakref, module = "verbline._native")]
pub struct Client(ProcessBound<ClusterClient>);

/// The file system's client, with what it was made from.
struct ClusterClient {
    files: verbline_client::Client,
    endpoint: Endpoint,
    config: Config,
}

impl ClusterClient {
    /// It connects at its first call.
    fn new(
        path: Option<PathBuf>,
        settings: &[(String, String)],
        token: Option<&str>,
    ) -> Result<Self> {
        let loaded = path.map_or_else(Config::from_environment, Config::load);
        let mut config = loaded.map_err(bad_setting)?;
        for (key, value) in settings {
            config.set(key, value);
        }
        for warning in config.warnings() {
            tracing::warn!("{warning}");
        }
        let endpoint = match token {
            Some(text) => {
                let tokens = TokenList::from_text(text).map_err(bad_setting)?;
                endpoint_with_token(&config, &tokens.choose(&[]))?
            }
            None => client_endpoint(&config)?,
        };
        let files = verbline_client::Client::unconnected(&config, endpoint.clone())?;
        Ok(Self { files, endpoint, config })
    }
}

impl Client {
    fn files(&self) -> PyResult<&verbline_client::Client> {
        Ok(&self.0.get()?.files)
    }
}

#[pymethods]
impl Client {
    #[new]
    fn new(
        py: Python<'_>,
        config: Option<PathBuf>,
        settings: Vec<(String, String)>,
        token: Option<&str>,
    ) -> PyResult<Self> {
        log::follow_logger(py)?;
        Ok(Self(ProcessBound::new(wait(py, async {
            ClusterClient::new(config, &settings, token)
        })?)))
    }

    /// Whether a URL with this host and port leads to this client's cluster.
    fn is_at(&self, authority: &str) -> PyResult<bool> {
        let own = &self.0.get()?.config;
        let mut other = own.clone();
        other.set(verbline_conf::keys::DEFAULT_FS.name(), authority);
        Ok(other.file_system_name().ok() == own.file_system_name().ok())
    }

    /// Whether calls go over RDMA, and a description of their path.
    fn transport(&self, py: Python<'_>) -> PyResult<(bool, String)> {
        let path = wait(py, self.files()?.connection_info())?.path;
        Ok((matches!(path, Path::Rdma(_)), path.to_string()))
    }

    /// Runs the checks of `verbline doctor`, and returns their result as JSON.
    fn doctor(&self, py: Python<'_>) -> PyResult<String> {
        let ClusterClient { endpoint, config, files } = self.0.get()?;
        let checking = async {
            let address = match files.connection_info().await {
                Ok(active) => active.peer_addr.to_string(),
                Err(_) => config.file_system_address().map_err(bad_setting)?.to_string(),
            };
            let checkup = endpoint.doctor(Some(&address)).await;
            serde_json::to_string(&checkup).map_err(|error| ErrorKind::Other.because(error))
        };
        wait(py, checking)
    }

    fn info<'py>(&self, py: Python<'py>, path: &str) -> PyResult<Bound<'py, PyDict>> {
        to_info(py, &wait(py, self.files()?.status(path))?)
    }

    fn list<'py>(&self, py: Python<'py>, path: &str) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let files = self.files()?;
        let entries = wait(py, async { files.list(path)?.collect().await })?;
        entries.iter().map(|status| to_info(py, status)).collect()
    }

    fn check_writable(&self, py: Python<'_>, path: &str) -> PyResult<()> {
        wait(py, self.files()?.check_access(path, WRITE_RIGHT))
    }

    fn make_directory(&self, py: Python<'_>, path: &str) -> PyResult<()> {
        wait(py, self.files()?.create_dir(path))
    }

    fn make_directories(&self, py: Python<'_>, path: &str) -> PyResult<()> {
        wait(py, self.files()?.create_dir_all(path))
    }

    fn rename(&self, py: Python<'_>, source: &str, target: &str) -> PyResult<()> {
        wait(py, self.files()?.rename(source, target))
    }

    fn replace(&self, py: Python<'_>, source: &str, target: &str) -> PyResult<()> {
        wait(py, self.files()?.replace(source, target))
    }

    fn remove(&self, py: Python<'_>, path: &str) -> PyResult<()> {
        wait(py, self.files()?.remove(path))
    }

    fn remove_all(&self, py: Python<'_>, path: &str) -> PyResult<()> {
        wait(py, self.files()?.remove_all(path))
    }

    fn set_mode(&self, py: Python<'_>, path: &str, mode: u16) -> PyResult<()> {
        wait(py, self.files()?.set_mode(path, mode))
    }

    fn set_owner(
        &self,
        py: Python<'_>,
        path: &str,
        owner: Option<&str>,
        group: Option<&str>,
    ) -> PyResult<()> {
        wait(py, self.files()?.set_owner(path, owner, group))
    }

    fn touch(&self, py: Python<'_>, path: &str) -> PyResult<()> {
        let now = Some(SystemTime::now());
        wait(py, self.files()?.set_times(path, now, now))
    }

    fn open(&self, py: Python<'_>, path: &str) -> PyResult<Reader> {
        Ok(Reader(ProcessBound::new(wait(py, self.files()?.open(path))?)))
    }

    /// Makes missing parents too.
    fn create(
        &self,
        py: Python<'_>,
        path: &str,
        mode: Option<u16>,
        replication: Option<u16>,
    ) -> PyResult<Writer> {
        let mut options = CreateOptions::new().parents(true);
        if let Some(mode) = mode {
            options = options.mode(mode);
        }
        if let Some(replicas) = replication {
            options = options.replication(replicas);
        }
        Ok(Writer(ProcessBound::new(wait(py, self.files()?.create(path, options))?)))
    }

    fn append(&self, py: Python<'_>, path: &str) -> PyResult<Writer> {
        Ok(Writer(ProcessBound::new(wait(py, self.files()?.append(path))?)))
    }

    fn read_all<'py>(
        &self,
        py: Python<'py>,
        requests: Vec<batch::RangeRequest>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        batch::read_all(py, self.files()?, requests)
    }
}
