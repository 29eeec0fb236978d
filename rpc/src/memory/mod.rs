//! Registered memory: how much an endpoint may lock, and the pool of buffers for bulk values.

mod blocks;
mod budget;
mod pool;
mod recycled;

use std::fmt;

pub(crate) use blocks::REGION_SIZE;
pub(crate) use budget::{Budget, Purpose};
pub(crate) use pool::{Lease, Pool};
pub(crate) use recycled::{recycled, spare};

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
