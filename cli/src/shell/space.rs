//! `-du`, `-df` and `-count`.

use anyhow::Result;
use verbline_client::{Space, Summary};

use super::context::Shell;
use super::location::Item;
use crate::output::say_rows;

impl Item {
    async fn summarize(&self) -> Result<Summary> {
        let Self { location, status } = self;
        if status.is_directory {
            return location
                .client
                .summarize(&location.path)
                .await
                .map_err(|error| location.error(error));
        }
        let mut summary = Summary::default();
        summary.files = 1;
        summary.bytes = status.length;
        summary.replicated_bytes = status.length.saturating_mul(status.replication.into());
        Ok(summary)
    }
}

impl Shell<'_> {
    pub(super) async fn du(&self) -> Result<()> {
        let heading =
            ["SIZE", "DISK_SPACE_CONSUMED_WITH_ALL_REPLICAS", "FULL_PATH_NAME"].map(String::from);
        let mut rows = Vec::from_iter(self.invocation.has("-v").then_some(heading));
        self.for_each(self.invocation.operands, async |top| {
            let items = if top.status.is_directory && !self.invocation.has("-s") {
                top.location.entries().await?
            } else {
                vec![top.clone()]
            };
            for item in items {
                rows.extend(self.or_report(item.summarize().await)?.map(|summary| {
                    [
                        self.format_size(summary.bytes),
                        self.format_size(summary.replicated_bytes),
                        item.location.shown,
                    ]
                }));
            }
            Ok(())
        })
        .await?;
        say_rows(&rows, |_| false)?;
        Ok(())
    }

    pub(super) async fn df(&self) -> Result<()> {
        let mut rows = vec![["Filesystem", "Size", "Used", "Available", "Use%"].map(String::from)];
        let root = ["/".into()];
        let operands =
            if self.invocation.operands.is_empty() { &root } else { self.invocation.operands };
        self.for_each(operands, async |Item { location, .. }| {
            let Space { capacity: size, used, remaining: available, .. } =
                location.client.cluster_report().await?.space;
            rows.push([
                location.cluster.to_string(),
                self.format_size(size),
                self.format_size(used),
                self.format_size(available),
                format!("{:.0}%", 100.0 * used as f64 / size.max(1) as f64),
            ]);
            Ok(())
        })
        .await?;
        say_rows(if rows.len() > 1 { &rows } else { &[] }, |column| column > 0)?;
        Ok(())
    }

    pub(super) async fn count(&self) -> Result<()> {
        let has_quotas = self.invocation.has("-q") || self.invocation.has("-u");
        let has_counts = self.invocation.has("-q") || !self.invocation.has("-u");
        let print = |[names, names_left, space, space_left]: [&str; 4],
                     [directories, files, bytes]: [String; 3],
                     path: &str| {
            let quotas = has_quotas
                .then(|| format!("{names:>12} {names_left:>15} {space:>15} {space_left:>15} "));
            let counts = has_counts.then(|| format!("{directories:>12} {files:>12} {bytes:>18} "));
            say!("{}{}{path}", quotas.unwrap_or_default(), counts.unwrap_or_default())
        };
        if self.invocation.has("-v") {
            print(
                ["QUOTA", "REM_QUOTA", "SPACE_QUOTA", "REM_SPACE_QUOTA"],
                ["DIR_COUNT", "FILE_COUNT", "CONTENT_SIZE"].map(String::from),
                "PATHNAME",
            )?;
        }
        self.for_each(self.invocation.operands, async |item| {
            let Summary { directories, files, bytes, .. } = item.summarize().await?;
            print(
                ["none", "inf", "none", "inf"],
                [directories, files, bytes].map(|count| self.format_size(count)),
                &item.location.shown,
            )?;
            Ok(())
        })
        .await
    }
}
