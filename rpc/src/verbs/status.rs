//! The status of a failed work request, in words.

use std::fmt;

use super::bindings::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct WorkStatus(pub(super) ibv_wc_status);

impl WorkStatus {
    /// Whether the request only fell victim to an earlier failure.
    pub fn is_flush(self) -> bool {
        self.0 == IBV_WC_WR_FLUSH_ERR
    }

    fn meaning(self) -> &'static str {
        match self.0 {
            IBV_WC_RETRY_EXC_ERR | IBV_WC_RESP_TIMEOUT_ERR => {
                "the peer's card never acknowledged it, so packets are being lost or the peer is gone"
            }
            IBV_WC_RNR_RETRY_EXC_ERR => {
                "the peer had no receive posted, which is a fault in flow control"
            }
            IBV_WC_WR_FLUSH_ERR => {
                "the queue pair was stopped, by an earlier error or by its device"
            }
            IBV_WC_LOC_LEN_ERR => "the message did not fit the buffer posted for it",
            IBV_WC_LOC_QP_OP_ERR => "this host's card rejected the request as inconsistent",
            IBV_WC_LOC_PROT_ERR | IBV_WC_LOC_ACCESS_ERR => {
                "this host's card could not access the registered memory"
            }
            IBV_WC_BAD_RESP_ERR => "the peer's card answered with an unexpected packet",
            IBV_WC_REM_INV_REQ_ERR => {
                "the peer's card found the message invalid, or too long for its buffer"
            }
            IBV_WC_REM_ACCESS_ERR | IBV_WC_REM_OP_ERR => {
                "the peer's card could not store the message"
            }
            IBV_WC_REM_ABORT_ERR => "the peer's card aborted the operation",
            IBV_WC_FATAL_ERR => "this host's card had a fatal error; see dmesg",
            _ => "the card reported an error of its own; see dmesg",
        }
    }
}

impl fmt::Display for WorkStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} (status {})", self.meaning(), self.0)
    }
}
