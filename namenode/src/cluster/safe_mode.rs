//! The reasons for which the namenode refuses changes and orders no deletions.

use verbline_protocol::{Block, BlockId, ErrorKind, FsResult, GenerationStamp, JournalPosition};

use super::block_set::BlockSet;
use crate::edit::Disown;
use crate::namespace::Namespace;
use crate::settings::ClusterSettings;

pub(crate) struct SafeMode {
    starting: Option<StartupWait>,
    by_operator: bool,
    behind: Option<JournalBehind>,
}

/// Blocks are still to be reported, or datanodes to join.
struct StartupWait {
    missing: BlockSet,
    total: usize,
    /// `None` if the threshold is above 1, so that no number of reports is enough.
    tolerated: Option<usize>,
    live_datanodes: usize,
    wanted_datanodes: usize,
}

impl StartupWait {
    /// `None` if it is over.
    fn reason(&self) -> Option<String> {
        let Self { missing, total, live_datanodes, wanted_datanodes, .. } = self;
        let missing = missing.len();
        match self.tolerated {
            None => Some(
                "dfs.namenode.safemode.threshold-pct is above 1, so only `dfsadmin -safemode \
                 leave` ends it"
                    .into(),
            ),
            Some(tolerated) if missing > tolerated => Some(format!(
                "{missing} of {total} blocks have not been reported; it ends when datanodes \
                 report {} more, or with `dfsadmin -safemode leave`",
                missing - tolerated
            )),
            Some(_) if live_datanodes < wanted_datanodes => Some(format!(
                "{live_datanodes} datanodes have joined, and dfs.namenode.safemode.min.datanodes \
                 asks for {wanted_datanodes}; it ends when they have, or with `dfsadmin \
                 -safemode leave`"
            )),
            Some(_) => None,
        }
    }

    fn is_over(&self) -> bool {
        self.tolerated.is_some_and(|tolerated| self.missing.len() <= tolerated)
            && self.live_datanodes >= self.wanted_datanodes
    }
}

/// A datanode knows of edits that the journal lacks, so the journal is an old copy. Every block
/// written since would look like rubbish.
struct JournalBehind {
    /// The address of the first that has shown this.
    datanode: String,
    /// The highest values that any datanode has reported.
    highest: Disown,
}

impl SafeMode {
    pub(super) fn at_start(namespace: &Namespace, settings: &ClusterSettings) -> Self {
        let mut blocks: BlockSet = namespace.block_ids().collect();
        for (_, pending) in namespace.pending_blocks() {
            blocks.remove(pending.block.id);
        }
        let total = blocks.len();
        let threshold = settings.safe_mode_threshold;
        let required = total.min((total as f64 * threshold).ceil() as usize);
        let starting = StartupWait {
            missing: blocks,
            total,
            tolerated: (threshold <= 1.0).then_some(total - required),
            live_datanodes: 0,
            wanted_datanodes: settings.safe_mode_datanodes,
        };
        let starting = Some(starting).filter(|starting| !starting.is_over());
        Self { starting, by_operator: namespace.is_in_safe_mode(), behind: None }
    }

    pub fn is_on(&self) -> bool {
        self.starting.is_some() || self.by_operator || self.is_behind()
    }

    pub(super) fn is_only_starting(&self) -> bool {
        !self.by_operator && !self.is_behind()
    }

    pub(super) fn is_behind(&self) -> bool {
        self.behind.is_some()
    }

    /// Why it is on, and what would end it.
    pub fn reason(&self) -> Option<String> {
        if let Some(JournalBehind { datanode, .. }) = &self.behind {
            Some(format!(
                "datanode {datanode} knows of changes that the journal lacks, so the name folder \
                 is an old copy; restore the current one, or run `dfsadmin -safemode forceExit` \
                 to delete the blocks that were written since"
            ))
        } else if self.by_operator {
            Some("an operator turned it on; `dfsadmin -safemode leave` ends it".into())
        } else {
            self.starting.as_ref().and_then(StartupWait::reason)
        }
    }

    pub fn check_off(&self) -> FsResult<()> {
        self.reason().map_or(Ok(()), |reason| {
            Err(ErrorKind::SafeMode.because(format_args!("the namenode is in safe mode: {reason}")))
        })
    }

    pub(super) fn awaits(&self, block: BlockId) -> bool {
        self.starting.as_ref().is_some_and(|starting| starting.missing.contains(block))
    }

    /// For a block that has been reported, deleted or reopened.
    pub fn stop_awaiting(&mut self, block: BlockId) {
        if let Some(starting) = &mut self.starting {
            starting.missing.remove(block);
        }
        self.end_start_if_over();
    }

    pub(super) fn note_live_datanodes(&mut self, count: usize) {
        if let Some(starting) = &mut self.starting {
            starting.live_datanodes = count;
        }
        self.end_start_if_over();
    }

    fn end_start_if_over(&mut self) {
        if self.starting.take_if(|starting| starting.is_over()).is_some() {
            tracing::info!("enough blocks have been reported to take changes");
        }
    }

    /// Enters safe mode, since `datanode` has seen a `position` or a `block` beyond the journal.
    pub(super) fn note_datanode_ahead(
        &mut self,
        datanode: &str,
        position: JournalPosition,
        block: Option<Block>,
    ) {
        let is_new = self.behind.is_none();
        let JournalBehind { highest, .. } = self.behind.get_or_insert_with(|| JournalBehind {
            datanode: datanode.to_owned(),
            highest: Disown::default(),
        });
        if (position.epoch, position.index) > (highest.epoch, highest.index) {
            highest.epoch = position.epoch;
            highest.index = position.index;
        }
        if let Some(block) = block {
            highest.block = highest.block.max(block.id.0);
            highest.stamp = highest.stamp.max(block.stamp.0);
        }
        if is_new {
            tracing::error!("entering safe mode: {}", self.reason().unwrap_or_default());
        }
    }

    /// To turn it off also ends the wait for reports.
    pub fn set_by_operator(&mut self, is_on: bool) {
        self.by_operator = is_on;
        if !is_on {
            self.starting = None;
        }
    }

    /// What an operator must give up before it can end, if the namenode is behind a datanode.
    pub fn to_disown(&self) -> Option<Disown> {
        self.behind.as_ref().map(|behind| behind.highest)
    }

    /// After an operator has given up on edits.
    pub fn note_disowned(&mut self, namespace: &Namespace) {
        self.behind.take_if(|JournalBehind { highest, .. }| {
            namespace
                .history()
                .covers(JournalPosition { epoch: highest.epoch, index: highest.index })
                && namespace.has_issued(BlockId(highest.block), GenerationStamp(highest.stamp))
        });
    }
}
