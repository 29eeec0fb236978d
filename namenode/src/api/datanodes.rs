//! What operators ask about datanodes: retiring them, moving replicas, and which files are open.

use std::ops::Bound;

use verbline_protocol::{FsResult, InodeId, Move, OpenFile, Page};

use super::{Api, PAGE};
use crate::audit::AuditEvent;
use crate::caller::Caller;
use crate::core::{NamenodeState, Transaction, between_slices};
use crate::edit::Action;
use crate::host_files::ReadLists;
use crate::namespace::public_name;

/// A page of open files ends once its paths have so many bytes.
const PAGE_BYTES: usize = 256 << 10;

impl Api {
    pub async fn refresh_nodes(&self, caller: &Caller) -> FsResult<Vec<String>> {
        let core = &self.core;
        let refresh = async {
            let ReadLists { lists, origins } = core.host_files.read_again().await?;
            let journal = |transaction: &mut Transaction<'_>| {
                let remarks = transaction.state.cluster.review_hosts(&lists, core.now())?;
                // Even the same lists, so that no later leader takes its own files for the first.
                transaction.edit_in_any_mode(Action::SetHosts(lists))?;
                Ok(remarks)
            };
            Ok([origins, core.write(journal).await?].concat())
        };
        self.administer(caller, AuditEvent::named("refreshNodes"), refresh).await
    }

    pub async fn move_replicas(&self, caller: &Caller, asked: &Move) -> FsResult<u64> {
        let core = &self.core;
        let begin = async {
            let mut selection = core.peek(|state| state.cluster.begin_move_selection(asked))?;
            while !core.peek(|state| {
                state.cluster.select_moves(&mut selection, &state.namespace, core.now())
            }) {
                between_slices().await;
            }
            Ok(core.update_cluster(|cluster, _| cluster.begin_moves(selection, core.now())))
        };
        let event = AuditEvent {
            destination: Some(&asked.to),
            ..AuditEvent::on("moveReplicas", &asked.from)
        };
        self.administer(caller, event, begin).await
    }

    pub async fn set_move_bandwidth(&self, caller: &Caller, bytes_per_second: u64) -> FsResult<()> {
        let set = async {
            self.core.update_cluster(|cluster, _| cluster.move_bandwidth = Some(bytes_per_second));
            Ok(())
        };
        self.administer(caller, AuditEvent::named("setBalancerBandwidth"), set).await
    }

    pub async fn open_files(&self, caller: &Caller, after: InodeId) -> FsResult<Page<OpenFile>> {
        let page = |NamenodeState { namespace, cluster, .. }: &NamenodeState| {
            let mut rest =
                namespace.writers().range((Bound::Excluded(after), Bound::Unbounded)).peekable();
            let mut items = Vec::new();
            let mut bytes = 0;
            while items.len() < PAGE
                && bytes < PAGE_BYTES
                && let Some((&inode, writer)) = rest.next()
            {
                let path = namespace.path_of(inode);
                bytes += path.len();
                items.push(OpenFile {
                    inode,
                    path,
                    writer: public_name(&writer.holder).to_owned(),
                    holds_up_retirement: writer
                        .pending
                        .as_ref()
                        .is_some_and(|pending| cluster.has_retiring_member(pending)),
                });
            }
            Ok(Page { items, has_more: rest.peek().is_some() })
        };
        self.administer(caller, AuditEvent::named("listOpenFiles"), self.core.read(page)).await
    }
}
