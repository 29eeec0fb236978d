//! What the driver and a link tell each other in a turn.

/// What a link found when it looked for input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ReceiveOutcome {
    /// Some, which the machine now has. There may be more.
    Received,
    /// Some, and the link wants to be asked again only after other tasks have run.
    ReceivedThenYield,
    /// None. It has arranged a wake-up.
    Waiting,
    /// None. It wants to be asked again after other tasks have run.
    Polling,
    /// The peer closed its end, and all that came before has been delivered.
    Closed,
}

/// Whether a send is one of the connection's last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SendMode {
    Normal,
    /// The link must find out when all that it has sent has left this host.
    Closing,
}
