//! Registered memory: how much an endpoint may lock, the pool of buffers for bulk values,
//! and the registration of other memory when a device first needs it.

mod buddy;
mod budget;
mod pool;
mod recycled;
mod registrar;

use std::fmt;

pub(crate) use buddy::CHUNK_SIZE;
pub(crate) use budget::{Budget, Purpose, Receipt};
pub(crate) use pool::{Pool, PoolBuffer, charge_with_eviction};
pub(crate) use recycled::{recycle_on_drop, take_spare_buffer};
pub(crate) use registrar::Registrar;

/// A number of bytes, shown exactly and in the largest unit that fits.
pub(crate) struct Size(pub usize);

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        match units.into_iter().find(|(shift, _)| self.0 > 0 && self.0.trailing_zeros() >= *shift) {
            Some((shift, unit)) => write!(out, "{} {unit}", self.0 >> shift),
            None => write!(out, "{} bytes", self.0),
        }
    }
}
