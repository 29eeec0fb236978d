//! `dfsadmin -listOpenFiles`.

use anyhow::Result;
use verbline_client::Client;
use verbline_protocol::{InodeId, OpenFile};

use crate::output::on_one_line;

pub async fn list(client: &Client, top: &str, only_in_the_way: bool) -> Result<()> {
    let top = format!("{}/", top.trim_end_matches('/'));
    let mut page = client.open_files(InodeId(0)).await?;
    say!("{:20}\t{:20}\tOpen File Path", "Client Host", "Client Name")?;
    loop {
        for OpenFile { path, writer, holds_up_retirement, .. } in &page.items {
            if format!("{path}/").starts_with(&top) && (*holds_up_retirement || !only_in_the_way) {
                // Scripts split these lines at blanks.
                let (name, host) = writer.rsplit_once(" on ").unwrap_or((writer, "-"));
                let [host, name] = [host, name].map(|text| on_one_line(text).replace(' ', "_"));
                say!("{host:20}\t{name:20}\t{}", on_one_line(path))?;
            }
        }
        let Some(last) = page.items.last().filter(|_| page.has_more) else { return Ok(()) };
        page = client.open_files(last.inode).await?;
    }
}
