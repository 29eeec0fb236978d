//! Questions about files, directories and the cluster.

use verbline_hadoop::messages::{
    CRC32C, CheckAccess, DefaultsReply, FileStatus, Flag, FsStats, GetListing, Listing,
    ListingReply, Number, OfPath, QuotaReply, QuotaUsage, ServerDefaults, SetSafeMode, StatusReply,
    Summary, SummaryReply,
};
use verbline_hadoop::{Exception, Outcome};
use verbline_protocol::checksum::CHUNK;
use verbline_protocol::{self as own, ErrorKind, FsPath, FsResult, Page, SafeModeAction};

use super::HadoopCall;
use super::retry::with_retries;

/// Java's -1.
const NO_QUOTA: u64 = u64::MAX;
/// A page of a listing ends once it has located so many blocks, as in HDFS.
const LOCATED_PER_PAGE: usize = 1000;

fn if_found<T>(result: FsResult<T>) -> FsResult<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotDirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// Only the entries of a listing have names.
fn nameless(mut status: own::FileStatus) -> own::FileStatus {
    status.name.clear();
    status
}

impl HadoopCall<'_> {
    pub(super) async fn own_status(&self, path: &str) -> FsResult<own::FileStatus> {
        let path = FsPath::new(path)?;
        with_retries(|| self.api.status(&self.caller, &path)).await
    }

    fn describe(&self, status: own::FileStatus) -> FileStatus {
        FileStatus { length: self.api.flushed_length(&status), ..status.into() }
    }

    pub(super) async fn status(&self, OfPath { path }: OfPath) -> Outcome<StatusReply> {
        let status = if_found(self.own_status(&path).await)?;
        Ok(StatusReply { status: status.map(|status| self.describe(nameless(status))) })
    }

    /// A file is listed as its one entry.
    async fn page(&self, path: &str, after: &str) -> FsResult<Page<own::FileStatus>> {
        let directory = FsPath::new(path)?;
        match with_retries(|| self.api.list(&self.caller, &directory, after)).await {
            Err(error) if error.kind() == ErrorKind::NotDirectory => {
                Ok(Page { items: vec![nameless(self.own_status(path).await?)], has_more: false })
            }
            page => page,
        }
    }

    pub(super) async fn list(&self, asked: GetListing) -> Outcome<ListingReply> {
        let after = String::from_utf8_lossy(&asked.after);
        let Some(page) = if_found(self.page(&asked.path, &after).await)? else {
            return Ok(ListingReply { listing: None });
        };
        let mut rest = page.items.into_iter();
        let mut entries = Vec::with_capacity(rest.len());
        let mut located = 0;
        while located < LOCATED_PER_PAGE
            && let Some(status) = rest.next()
        {
            let mut locations = None;
            if asked.needs_locations && !status.is_directory {
                let blocks = self.locate_listed(&status).await?;
                located += blocks.blocks.len();
                locations = Some(blocks);
            }
            entries.push(FileStatus { locations, ..self.describe(status) });
        }
        let remaining = (rest.len() + usize::from(page.has_more)) as u32;
        Ok(ListingReply { listing: Some(Listing { entries, remaining }) })
    }

    async fn totals(&self, path: &str) -> FsResult<own::Summary> {
        let path = FsPath::new(path)?;
        with_retries(|| self.api.summarize(&self.caller, &path)).await
    }

    pub(super) async fn summarize(&self, OfPath { path }: OfPath) -> Outcome<SummaryReply> {
        let totals = self.totals(&path).await?;
        let summary = Summary {
            bytes: totals.bytes,
            files: totals.files,
            directories: totals.directories,
            replicated_bytes: totals.replicated_bytes,
            quota: NO_QUOTA,
            space_quota: NO_QUOTA,
        };
        Ok(SummaryReply { summary })
    }

    pub(super) async fn quota_usage(&self, OfPath { path }: OfPath) -> Outcome<QuotaReply> {
        let totals = self.totals(&path).await?;
        let usage = QuotaUsage {
            files_and_directories: totals.files + totals.directories,
            replicated_bytes: totals.replicated_bytes,
            quota: NO_QUOTA,
            space_quota: NO_QUOTA,
        };
        Ok(QuotaReply { usage })
    }

    async fn file_status(&self, path: &str) -> FsResult<own::FileStatus> {
        let status = self.own_status(path).await?;
        if status.is_directory {
            return Err(ErrorKind::IsDirectory.because(format_args!("{path} is a directory")));
        }
        Ok(status)
    }

    pub(super) async fn block_size(&self, OfPath { path }: OfPath) -> Outcome<Number> {
        Ok(Number { value: self.file_status(&path).await?.block_size })
    }

    pub(super) async fn is_closed(&self, OfPath { path }: OfPath) -> Outcome<Flag> {
        Ok(Flag { value: !self.file_status(&path).await?.is_being_written })
    }

    pub(super) async fn check_access(&self, asked: CheckAccess) -> Outcome<()> {
        let path = FsPath::new(&asked.path)?;
        let rights = asked.rights.try_into().unwrap_or(u8::MAX);
        Ok(with_retries(|| self.api.check_access(&self.caller, &path, rights)).await?)
    }

    pub(super) async fn server_defaults(&self) -> Outcome<DefaultsReply> {
        let own = self.api.server_defaults();
        let defaults = ServerDefaults {
            block_size: own.block_size,
            replication: own.replication.into(),
            trash_minutes: Some(own.trash_interval.as_secs().div_ceil(60)),
            checksum_type: Some(CRC32C),
            bytes_per_checksum: CHUNK as u32,
            // HDFS's defaults.
            packet_size: 64 << 10,
            buffer_size: 4 << 10,
        };
        Ok(DefaultsReply { defaults })
    }

    pub(super) async fn space(&self) -> Outcome<FsStats> {
        let report = self.api.report().await?;
        let space = report.space;
        Ok(FsStats {
            capacity: space.capacity,
            used: space.used,
            remaining: space.remaining,
            under_replicated: report.under_replicated_blocks,
            corrupt_blocks: report.corrupt_blocks,
            missing_blocks: report.missing_blocks,
        })
    }

    pub(super) async fn safe_mode(&self, SetSafeMode { action }: SetSafeMode) -> Outcome<Flag> {
        let action = match action {
            1 => SafeModeAction::Leave,
            2 => SafeModeAction::Enter,
            3 => SafeModeAction::Get,
            4 => SafeModeAction::ForceExit,
            _ => return Err(Exception::unsupported("that action on safe mode")),
        };
        Ok(Flag { value: self.api.safe_mode(&self.caller, action).await?.is_some() })
    }
}
