//! The forms that values take: a parser for each, which [`crate::keys`] gives to its keys.

mod addresses;
mod choices;
mod combinators;
mod folders;
mod numbers;
mod permissions;

pub use self::addresses::Address;
pub(crate) use self::addresses::{address, file_system, host, interface};
pub(crate) use self::choices::{either, link_layer, protection, switch};
pub(crate) use self::combinators::{
    Parsed, items, optional, unless_auto, unless_negative, via_from_str,
};
pub(crate) use self::folders::{folder, folders, name_folder, volumes};
pub(crate) use self::numbers::{
    count, interval, minutes, number, scan_period, size, threshold, time,
};
pub(crate) use self::permissions::{absolute_paths, groups, umask};
