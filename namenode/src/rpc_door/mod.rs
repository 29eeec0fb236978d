//! Verbline's own RPC, as a door: it finds out who is calling, and hands the call to the API.

mod admin;
mod files;
mod membership;

use std::sync::Arc;

use verbline_protocol::{
    AdminServer, Claim, Door, FilesServer, FsResult, MembershipServer, Origin, Stranger,
};
use verbline_rpc::{Context, Endpoint, ServerBuilder};

use self::membership::Datanodes;
use crate::api::Api;
use crate::caller::Caller;
use crate::core::Core;

#[derive(Clone)]
struct RpcDoor {
    api: Api,
}

/// Adds the namenode's services to `server`.
pub(crate) fn open(core: &Arc<Core>, endpoint: &Endpoint, server: ServerBuilder) -> ServerBuilder {
    let door = RpcDoor { api: Api::new(core) };
    let server = server
        .add(FilesServer::new(door.clone()))
        .add(AdminServer::new(door.clone()))
        .add(MembershipServer::new(Datanodes::new(door.clone(), core, endpoint)))
        .observe_strangers(move |peer, _| {
            let address = peer.ip().to_canonical();
            door.api.audit_stranger(Stranger { door: Door::Rpc, address, user: None, path: None });
        });
    match &core.authority {
        Some(authority) => authority.admit_to(server),
        None => server,
    }
}

fn origin_of(context: &Context) -> Origin {
    Origin {
        door: Door::Rpc,
        address: context.peer().peer_addr.ip(),
        has_token: context.client_name().is_some(),
    }
}

impl RpcDoor {
    /// The connection's token decides. Only a holder of the secret is taken at its word.
    fn caller(&self, context: &Context, Claim { user, relayed }: Claim) -> FsResult<Caller> {
        if context.client_name().is_some_and(|name| name != user || relayed.is_some()) {
            self.require_secret(context, "impersonate")
                .map_err(|error| error.within(format_args!("cannot act as {user:?}")))?;
        }
        Ok(Caller { user, origin: relayed.unwrap_or_else(|| origin_of(context)) })
    }

    /// `command` is for the audit log.
    fn require_secret(&self, context: &Context, command: &str) -> FsResult<()> {
        let Some(user) = context.client_name() else { return Ok(()) };
        let caller = Caller { user: user.into(), origin: origin_of(context) };
        Err(self.api.refuse_impostor(&caller, command))
    }
}
