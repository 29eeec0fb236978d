//! Whom a door has authenticated.

use std::time::Instant;

use sha2::{Digest, Sha256};
use uuid::Uuid;
use verbline_protocol::{ErrorKind, FsError, Lease, Origin, RequestId};

use crate::core::ClientRequest;

/// The user behind a call. Only a door makes one, and the API believes it.
#[derive(Debug, Clone)]
pub(crate) struct Caller {
    pub user: String,
    pub origin: Origin,
    /// When the door began to open the connection that the call has come over.
    pub connected: Instant,
}

impl Caller {
    /// The refusal of what only holders of the secret may do.
    pub fn lacks_secret(&self) -> FsError {
        ErrorKind::PermissionDenied.because(format_args!(
            "Permission denied: user={} holds a token, and this needs the cluster's secret",
            self.user
        ))
    }

    /// A lease's holder as it is stored: with the user, so that no other user can name it. Neither
    /// name can have a tab in it.
    pub fn own_holder(&self, holder: &str) -> String {
        format!("{holder}#\t{}", self.user)
    }

    pub fn own_lease(&self, Lease { file, holder }: Lease) -> Lease {
        Lease { file, holder: self.own_holder(&holder) }
    }

    /// A request's id as it is stored: hashed with the user, so that one user's change is never
    /// taken for a retry of another's.
    pub fn own_request(&self, RequestId { client, call }: RequestId) -> ClientRequest {
        let digest = Sha256::new().chain_update(client).chain_update(&self.user).finalize();
        let client = Uuid::from_bytes(std::array::from_fn(|index| digest[index]));
        ClientRequest { id: RequestId { client, call }, connected: self.connected }
    }
}
