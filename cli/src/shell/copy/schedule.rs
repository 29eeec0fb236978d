//! Runs the jobs of one command, several at once, in a single task.

use std::collections::VecDeque;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::copier::Copier;
use super::job::{Job, Remainder};
use crate::shell::context::Shell;

const FILES_AT_ONCE: u32 = 8;
const MOST_FILES_AT_ONCE: u32 = 128;

/// Runs `operands` and all the jobs below them. The caller runs it inside `Interrupt::watch`.
///
/// A job that fails is reported, and the others go on. After an error that ends the command, such
/// as a signal, no job starts, but those that run are polled to their end so that each cleans up.
/// Directories get their attributes last, children first: a new entry would change a directory's
/// time, and its final mode may not let the user write in it.
pub(super) async fn run_jobs(
    shell: &Shell<'_>,
    copier: &Copier<'_>,
    operands: Vec<Job>,
) -> Result<()> {
    let threads = shell.invocation.number("-t")?;
    let at_once = threads.unwrap_or(FILES_AT_ONCE).clamp(1, MOST_FILES_AT_ONCE) as usize;
    let add_to_total = |jobs: &[Job]| {
        for job in jobs {
            copier.progress.inc_length(job.source.length());
        }
    };
    add_to_total(&operands);
    let mut later_operands = VecDeque::from(operands);
    let mut waiting = VecDeque::new();
    // As in Hadoop, operands go in turn unless -t is given, so their times are in their order.
    if threads.is_some() {
        waiting.append(&mut later_operands);
    }
    let mut running = FuturesUnordered::new();
    let mut directories = Vec::new();
    let mut outcome = Ok(());
    loop {
        if running.is_empty() && waiting.is_empty() {
            waiting.extend(later_operands.pop_front());
        }
        while outcome.is_ok()
            && running.len() < at_once
            && let Some(job) = waiting.pop_front()
        {
            running.push(job.run(copier));
        }
        let Some(ended) = running.next().await else { break };
        match shell.or_report(ended) {
            Ok(Some(Remainder { entries, attributes })) => {
                add_to_total(&entries);
                waiting.extend(entries);
                directories.extend(attributes);
            }
            Ok(None) => {}
            Err(fatal) => outcome = Err(fatal),
        }
    }
    outcome?;
    debug_assert!(waiting.is_empty() && later_operands.is_empty(), "every job has had its turn");
    for (target, attributes) in directories.into_iter().rev() {
        shell.or_report(copier.interrupt.at_once(target.set_attributes(&attributes)).await)?;
    }
    Ok(())
}
