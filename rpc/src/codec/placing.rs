//! Sees to it that every [`Bulk`] of a message ends up in the message's destination. The large
//! ones come first, and the small ones follow as serde comes upon them.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use crate::region::Destination;
use crate::{Bulk, Error};

struct Placing {
    destination: Destination,
    /// By their addresses in the body. An untagged enum reads a value again for each variant.
    placed: HashMap<usize, Bulk>,
    failure: Option<Error>,
}

thread_local! {
    /// Quicker to look at than `PLACING`, which has a destructor.
    static IS_PLACING: Cell<bool> = const { Cell::new(false) };
    static PLACING: RefCell<Option<Placing>> = const { RefCell::new(None) };
}

/// Ends the placing, even after a panic.
struct PlacingScope;

impl Drop for PlacingScope {
    fn drop(&mut self) {
        IS_PLACING.set(false);
        PLACING.take();
    }
}

/// Copies those attachments that have not arrived in `destination`, and returns the bytes copied.
pub(crate) fn place_attachments(
    attachments: &mut [Bulk],
    destination: &Destination,
) -> Result<usize, Error> {
    let mut copied = 0;
    for attachment in attachments.iter_mut().filter(|value| !destination.holds(value)) {
        *attachment = destination.copy_in(attachment)?;
        copied += attachment.len();
    }
    Ok(copied)
}

/// Runs `decode`, with the small values that it comes upon put into `destination`.
pub(crate) fn place_small_values<T>(
    destination: &Destination,
    decode: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    let _scope = PlacingScope;
    PLACING.set(Some(Placing {
        destination: destination.clone(),
        placed: HashMap::new(),
        failure: None,
    }));
    IS_PLACING.set(true);
    let value = decode()?;
    match PLACING.take().and_then(|placing| placing.failure) {
        Some(error) => Err(error),
        None => Ok(value),
    }
}

/// A value that has come within a message's body.
#[inline]
pub(super) fn small_value(bytes: &[u8]) -> Bulk {
    if IS_PLACING.get() { place(bytes) } else { Bulk::copy_from_slice(bytes) }
}

#[cold]
fn place(bytes: &[u8]) -> Bulk {
    PLACING.with_borrow_mut(|placing| {
        let Some(Placing { destination, placed, failure }) = placing else {
            return Bulk::copy_from_slice(bytes);
        };
        let address = bytes.as_ptr().addr();
        if let Some(earlier) = placed.get(&address).filter(|earlier| ***earlier == *bytes) {
            return earlier.clone();
        }
        let value = destination.copy_in(bytes).unwrap_or_else(|error| {
            *failure = Some(error);
            Bulk::copy_from_slice(bytes)
        });
        placed.insert(address, value.clone());
        value
    })
}
