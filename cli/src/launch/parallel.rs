//! Works on many hosts at once.

use futures_util::{StreamExt, stream};

const HOSTS_AT_ONCE: usize = 64;

/// Runs `work` for all items in parallel, and gives the results in their order.
pub async fn for_all<I, F: Future>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> F,
) -> Vec<F::Output> {
    let work = &work;
    let numbered = stream::iter(items.into_iter().enumerate())
        .map(|(number, item)| async move { (number, work(item).await) });
    let mut results: Vec<_> = numbered.buffer_unordered(HOSTS_AT_ONCE).collect().await;
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}
