//! `-stat` and `-test`.

use anyhow::{Result, bail};
use jiff::Timestamp;
use verbline_client::{ErrorKind, FileStatus};

use super::context::Shell;
use super::errors::{UsageError, about};
use super::invocation::text_of;
use super::location::{Location, Lookup};

fn field(letter: char, status: &FileStatus) -> Result<String> {
    let in_utc = |ms: u64| {
        anyhow::Ok(
            Timestamp::from_millisecond(ms.try_into()?)?.strftime("%Y-%m-%d %H:%M:%S").to_string(),
        )
    };
    Ok(match letter {
        'a' => format!("{:o}", status.mode),
        'A' => status.permissions()[1..].into(),
        'b' => status.length.to_string(),
        'F' => if status.is_directory { "directory" } else { "regular file" }.into(),
        'g' => status.group.clone(),
        'n' => status.name.clone(),
        'o' => status.block_size.to_string(),
        'r' => status.replication.to_string(),
        'u' => status.owner.clone(),
        'x' => in_utc(status.accessed_ms)?,
        'X' => status.accessed_ms.to_string(),
        'y' => in_utc(status.modified_ms)?,
        'Y' => status.modified_ms.to_string(),
        other => other.into(),
    })
}

/// Replaces each `%` and the letter after it with a [`field`].
fn format_status(format: &str, status: &FileStatus) -> Result<String> {
    let mut line = String::new();
    let mut letters = format.chars();
    while let Some(letter) = letters.next() {
        if letter != '%' {
            line.push(letter);
        } else if let Some(letter) = letters.next() {
            line += &field(letter, status)?;
        }
    }
    Ok(line)
}

/// `rights` are bits as in one class of a mode.
async fn has_access(location: &Location, rights: u8) -> Result<bool> {
    match location.client.check_access(&location.path, rights).await {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
        Err(error) => Err(error.into()),
    }
}

impl Shell<'_> {
    pub(super) async fn stat(&self) -> Result<()> {
        let (format, operands) = match self.invocation.operands {
            [format, rest @ ..]
                if format.as_encoded_bytes().contains(&b'%') && !rest.is_empty() =>
            {
                (text_of(format)?, rest)
            }
            all => ("%y", all),
        };
        self.for_each(operands, async |item| {
            let line = format_status(format, &item.status)
                .map_err(|error| about(&item.location, error))?;
            say!("{line}")?;
            Ok(())
        })
        .await
    }

    pub(super) async fn test(&self) -> Result<()> {
        let flags = ["-d", "-e", "-f", "-s", "-w", "-r", "-z"];
        let given: Vec<_> = flags.into_iter().filter(|flag| self.invocation.has(flag)).collect();
        let flag = match given[..] {
            [flag] => flag,
            [] => bail!(UsageError("No test flag given".into())),
            _ => bail!(UsageError("Only one test flag is allowed".into())),
        };
        self.for_each_path(async |Lookup { location, status }| {
            let holds = match (flag, status) {
                (_, None) => false,
                ("-d", Some(status)) => status.is_directory,
                ("-f", Some(status)) => !status.is_directory,
                ("-z", Some(status)) => status.length == 0,
                ("-s", Some(status)) => status.length > 0,
                ("-r", Some(_)) => has_access(&location, 0o4).await?,
                ("-w", Some(_)) => has_access(&location, 0o2).await?,
                (_, Some(_)) => true,
            };
            if !holds {
                self.mark_failed();
            }
            Ok(())
        })
        .await
    }
}
