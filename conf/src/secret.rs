//! The file with the shared secret.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use verbline_rpc::Secret;

use crate::Error;

/// A larger file was named by mistake.
const MAX_LENGTH: u64 = 4096;

fn problem(path: &Path, problem: impl ToString) -> Error {
    Error::Secret { path: path.to_owned(), problem: problem.to_string() }
}

/// Blanks around the secret do not count, so it survives an editor or a paste.
pub(crate) fn read(path: &Path) -> Result<Secret, Error> {
    let mut bytes = Vec::new();
    let mode = File::open(path).and_then(|file| {
        (&file).take(MAX_LENGTH + 1).read_to_end(&mut bytes)?;
        Ok(file.metadata()?.permissions().mode())
    });
    match mode {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Err(problem(
                path,
                "does not exist\n  try: copy it from the server's host, where `namenode -format` \
                 or `bench serve` made it; or set ipc.auth=none at both ends",
            ));
        }
        Err(error) => return Err(problem(path, format_args!("cannot be read: {error}"))),
        Ok(_) if bytes.len() as u64 > MAX_LENGTH => {
            return Err(problem(path, format_args!("is longer than {MAX_LENGTH} bytes")));
        }
        Ok(mode) if mode & 0o006 != 0 => tracing::warn!(
            "every user of this host has access to the secret in {}; chmod 600 it",
            path.display()
        ),
        Ok(_) => {}
    }
    Secret::new(bytes.trim_ascii())
        .map_err(|error| problem(path, format_args!("cannot be used: {error}")))
}

/// The file appears whole or not at all, and never replaces another, even in a race.
pub(crate) fn create_if_absent(path: &Path, contents: Option<&[u8]>) -> Result<(), Error> {
    if path.symlink_metadata().is_ok() {
        return Ok(());
    }
    let create = || {
        let path = std::path::absolute(path)?;
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        let mut file = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o600))
            .tempfile_in(folder)?;
        let random = random.map(|byte| format!("{byte:02x}")).concat() + "\n";
        file.write_all(contents.unwrap_or(random.as_bytes()))?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(&path) {
            Ok(_) => tracing::info!(
                "made a new secret in {}; every other host needs a copy",
                path.display()
            ),
            Err(race) if race.error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(failure) => return Err(failure.error),
        }
        File::open(folder)?.sync_all()
    };
    create().map_err(|error: io::Error| problem(path, format_args!("cannot be made: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_made_once_and_only_for_its_owner() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/secret");
        assert!(read(&path).unwrap_err().to_string().contains("does not exist"));
        create_if_absent(&path, None).unwrap();
        let first = std::fs::read(&path).unwrap();
        create_if_absent(&path, None).unwrap();
        assert_eq!(
            (std::fs::read(&path).unwrap(), path.metadata().unwrap().permissions().mode() & 0o777),
            (first, 0o600)
        );
        read(&path).unwrap();

        std::fs::write(&path, "short\r\n").unwrap();
        create_if_absent(&path, None).unwrap();
        assert!(read(&path).unwrap_err().to_string().contains("has 5 bytes"));
    }
}
