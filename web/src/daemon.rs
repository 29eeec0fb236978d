//! The two daemons that have a web server.

/// The daemon that a web server runs in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Daemon {
    /// Answers requests about the namespace, and redirects reads and writes to a datanode.
    Namenode,
    /// Also serves the reads and writes.
    Datanode,
}
