//! What one pass of serde over a value collects: its [`Shape`], and its parcels.

use std::cell::{Cell, RefCell};

use serde::ser::{Serialize, Serializer};

use super::handover;
use super::parcel_lists::OutgoingParcels;
use super::shape::{Shape, ShapeKind};

/// What a pass over one value finds.
pub(super) struct Recording<'a> {
    shape: Cell<Shape>,
    /// `None` if only the shape is wanted.
    parcels: Option<&'a RefCell<OutgoingParcels<'a>>>,
}

/// Where a value stands, which decides whether its type's name is part of its shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ValuePosition {
    /// A field's name or the like says what it is, so its type may be renamed.
    Named,
    /// Only a newtype's name tells it from its neighbours, as in `(UserId, GroupId)`.
    InTuple,
    /// The tuple of a method's arguments, which have names.
    Arguments,
}

impl<'a> Recording<'a> {
    #[inline]
    pub fn new(start: Shape, parcels: Option<&'a RefCell<OutgoingParcels<'a>>>) -> Self {
        Self { shape: Cell::new(start), parcels }
    }

    /// For an element of a collection. Its shape stays in a register, so that of a number is a
    /// constant, and a list of numbers costs next to nothing.
    #[inline]
    pub fn for_element(&self, start: Shape) -> Self {
        Self::new(start, self.parcels)
    }

    #[inline]
    pub fn shape(&self) -> Shape {
        self.shape.get()
    }

    /// Ends a collection, whose elements' shapes add up to `sum`.
    #[inline]
    pub fn note_sum(&self, sum: u64) {
        self.shape.set(self.shape().with(sum));
    }

    #[inline]
    pub fn note(&self, kind: ShapeKind, number: usize) {
        self.shape.set(self.shape().with_kind(kind, number));
    }

    #[inline]
    pub fn note_name(&self, name: &str) {
        self.shape.set(self.shape().with_name(name));
    }

    /// Without the index, two swapped variants would cancel out in a collection that has both.
    #[inline]
    pub fn note_variant(&self, index: u32, name: &str) {
        self.note(ShapeKind::Variant, index as usize);
        self.note_name(name);
    }

    /// Takes a large `Bulk` as an attachment, or writes it into the body if there are too many.
    pub fn attach<S: Serializer>(
        &self,
        contents: &(impl Serialize + ?Sized),
        body: S,
    ) -> Result<S::Ok, S::Error> {
        let Some(parcels) = self.parcels else { return body.serialize_none() };
        if !parcels.borrow().has_room_for_attachment() {
            return body.serialize_some(contents);
        }
        let (written, parcel) = handover::collect(|| contents.serialize(body));
        parcels.borrow_mut().keep(parcel);
        written
    }

    /// The same as for a list of that many `u8`, one by one.
    pub fn note_bytes(&self, count: usize) {
        let sum = Shape::EMPTY.with_kind(ShapeKind::U8, 0).as_term().wrapping_mul(count as u64);
        self.note(ShapeKind::Sequence, 0);
        self.note_sum(sum);
    }

    pub fn take_source<S: Serializer>(
        &self,
        stream: &(impl Serialize + ?Sized),
        body: S,
    ) -> Result<S::Ok, S::Error> {
        let Some(parcels) = self.parcels else { return body.serialize_unit() };
        parcels.borrow().check_room_for_source()?;
        let (written, parcel) = handover::collect(|| stream.serialize(body));
        parcels.borrow_mut().keep(parcel);
        written
    }
}
