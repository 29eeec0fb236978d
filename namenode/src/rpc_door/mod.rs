//! Verbline's own RPC, as a door: it finds out who is calling, and hands the call to the API.

mod admin;
mod files;
mod group;
mod membership;

use std::sync::Arc;

use verbline_protocol::{
    AdminServer, Door, FilesServer, FsResult, GroupServer, MembershipServer, Origin, StatedUser,
    Stranger,
};
use verbline_rpc::{Context, Endpoint, ServerBuilder};
use verbline_transfer::Peers;

use crate::api::Api;
use crate::caller::Caller;
use crate::core::Core;
use crate::group::Group;

#[derive(Clone)]
struct RpcDoor {
    api: Api,
    core: Arc<Core>,
    group: Arc<Group>,
    /// Connections to datanodes, to ask who has an address.
    peers: Arc<Peers>,
}

/// Adds the namenode's services to `server`.
pub(crate) fn open(
    core: &Arc<Core>,
    group: &Arc<Group>,
    endpoint: &Endpoint,
    server: ServerBuilder,
) -> ServerBuilder {
    let door = RpcDoor {
        api: Api::new(core),
        core: Arc::clone(core),
        group: Arc::clone(group),
        peers: Arc::new(Peers::new(endpoint.clone(), core.clock.clone())),
    };
    let server = group
        .add_service(server)
        .add(GroupServer::new(door.clone()))
        .add(FilesServer::new(door.clone()))
        .add(AdminServer::new(door.clone()))
        .add(MembershipServer::new(door.clone()))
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
        token_issued_ms: None,
    }
}

impl RpcDoor {
    /// The connection's token decides. Only a holder of the secret is taken at its word.
    fn caller(
        &self,
        context: &Context,
        StatedUser { user, relayed }: StatedUser,
    ) -> FsResult<Caller> {
        if context.client_name().is_some_and(|name| name != user || relayed.is_some()) {
            self.require_secret(context, "impersonate")
                .map_err(|error| error.within(format_args!("cannot act as {user:?}")))?;
        }
        let origin = relayed.unwrap_or_else(|| origin_of(context));
        // A relayed token is checked again, since the daemon that took it may lack a revocation.
        if let Some(authority) = &self.core.authority
            && let Some(issued_ms) = origin.token_issued_ms
        {
            authority.check_not_revoked(&user, issued_ms)?;
        }
        Ok(Caller { user, origin, connected: context.connected_at() })
    }

    /// `command` is for the audit log.
    fn require_secret(&self, context: &Context, command: &str) -> FsResult<()> {
        let Some(user) = context.client_name() else { return Ok(()) };
        let caller = Caller {
            user: user.into(),
            origin: origin_of(context),
            connected: context.connected_at(),
        };
        Err(self.api.refuse_impostor(&caller, command))
    }
}
