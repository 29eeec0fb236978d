//! The ways to prepare a name folder. Each returns a line that says what it did.

use std::path::Path;

use anyhow::Result;
use verbline_conf::{Config, keys};
use verbline_namenode::Host;

use super::renamed;

fn shown(config: &Config) -> Result<String> {
    Ok(config.get(&keys::NAME_FOLDER)?.display().to_string())
}

/// Makes the secret, and refuses if a new file system would hide or rival an existing one.
async fn prepare_new_group(config: &Config, force: bool) -> Result<()> {
    if !force {
        renamed::check_no_earlier_file_system(config)?;
    }
    config.create_secret_if_absent()?;
    if config.named_namenodes()?.len() > 1 {
        verbline_namenode::check_no_other_runs(config, &config.endpoint()?).await?;
    }
    Ok(())
}

pub async fn format(config: &Config, force: bool) -> Result<String> {
    prepare_new_group(config, force).await?;
    let cluster = verbline_namenode::format(config, force)?;
    Ok(format!("Formatted {} for cluster {cluster}", shown(config)?))
}

pub async fn bootstrap_standby(config: &Config, force: bool) -> Result<String> {
    let endpoint = config.endpoint()?;
    let cluster =
        verbline_namenode::bootstrap_standby(&Host::local(), config, &endpoint, force).await?;
    Ok(format!("Prepared {} to join cluster {cluster}", shown(config)?))
}

pub async fn import_checkpoint(config: &Config, backup: &Path, force: bool) -> Result<String> {
    prepare_new_group(config, force).await?;
    let inodes = verbline_namenode::import_checkpoint(&Host::local(), config, backup, force)?;
    Ok(format!("Made a new group in {}, with {inodes} files and directories", shown(config)?))
}
