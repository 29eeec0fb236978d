//! `dfsadmin -listOpenFiles`.

use anyhow::Result;
use verbline_client::Client;
use verbline_protocol::{InodeId, OpenFile};

use crate::output::on_one_line;

/// Which of the open files are listed.
pub struct Filter {
    /// A path, with a slash at its end.
    under: String,
    /// Only those that keep a datanode from retiring.
    only_blocking: bool,
}

impl Filter {
    pub fn parse(options: &[&str]) -> Option<Self> {
        let (blocking, rest): (Vec<&str>, Vec<&str>) =
            options.iter().partition(|&&option| option == "-blockingDecommission");
        let top = match rest[..] {
            [] => "/",
            ["-path", top] => top,
            _ => return None,
        };
        let under = format!("{}/", top.trim_end_matches('/'));
        Some(Self { under, only_blocking: !blocking.is_empty() })
    }

    fn accepts(&self, file: &OpenFile) -> bool {
        format!("{}/", file.path).starts_with(&self.under)
            && (file.holds_up_retirement || !self.only_blocking)
    }
}

pub async fn list(client: &Client, filter: &Filter) -> Result<()> {
    let mut page = client.open_files(InodeId(0)).await?;
    say!("{:20}\t{:20}\tOpen File Path", "Client Host", "Client Name")?;
    loop {
        for OpenFile { path, writer, .. } in page.items.iter().filter(|file| filter.accepts(file)) {
            // Scripts split these lines at blanks.
            let (name, host) = writer.rsplit_once(" on ").unwrap_or((writer, "-"));
            let [host, name] = [host, name].map(|text| on_one_line(text).replace(' ', "_"));
            say!("{host:20}\t{name:20}\t{}", on_one_line(path))?;
        }
        let Some(last) = page.items.last().filter(|_| page.has_more) else { return Ok(()) };
        page = client.open_files(last.inode).await?;
    }
}
