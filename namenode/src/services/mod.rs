//! The namenode's three services, each a thin layer over [`Core`](crate::core::Core).

mod admin;
mod files;
mod membership;
