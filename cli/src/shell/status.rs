//! `-stat` and `-test`.

use anyhow::{Result, bail};
use jiff::Timestamp;
use verbline_client::{ErrorKind, FileStatus};

use super::syntax::text_of;
use super::{Shell, Usage, about};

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
        self.for_each(operands, false, async |item| {
            let (mut letters, mut line) = (format.chars(), String::new());
            while let Some(letter) = letters.next() {
                line += &if letter == '%' {
                    letters
                        .next()
                        .map_or(Ok(String::new()), |letter| field(letter, &item.status))
                        .map_err(|error| about(&item.location, error))?
                } else {
                    letter.into()
                };
            }
            say!("{line}")?;
            Ok(())
        })
        .await
    }

    pub(super) async fn test(&self) -> Result<()> {
        let flag = match Vec::from_iter(
            ["-d", "-e", "-f", "-s", "-w", "-r", "-z"]
                .into_iter()
                .filter(|flag| self.invocation.has(flag)),
        )[..]
        {
            [flag] => flag,
            [] => bail!(Usage("No test flag given".into())),
            _ => bail!(Usage("Only one test flag is allowed".into())),
        };
        self.for_each_path(async |(location, status)| {
            let holds = match (flag, status) {
                (_, None) => false,
                ("-d" | "-f", Some(status)) => status.is_directory == (flag == "-d"),
                ("-z" | "-s", Some(status)) => (status.length == 0) == (flag == "-z"),
                ("-r" | "-w", _) => match location
                    .client
                    .check_access(&location.path, if flag == "-r" { 4 } else { 2 })
                    .await
                {
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => false,
                    checked => checked.map(|()| true)?,
                },
                _ => true,
            };
            self.failed.set(self.failed.get() || !holds);
            Ok(())
        })
        .await
    }
}
