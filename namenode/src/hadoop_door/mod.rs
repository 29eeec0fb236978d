//! Hadoop's IPC, as a door: it finds out who is calling, and hands the call to the API.

mod changes;
mod locations;
mod queries;
mod retry;
mod unsupported;
mod writing;

use std::net::IpAddr;
use std::sync::Arc;

use prost::Message;
use verbline_access::Identifier;
use verbline_hadoop::ipc::{self, Call, Peer, Service};
use verbline_hadoop::{Exception, Gate, Outcome, classes};
use verbline_protocol::{Door, Origin, RequestId, Stranger};
use verbline_rpc::{Endpoint, ServerBuilder};
use verbline_transfer::Peers;

use crate::api::Api;
use crate::caller::Caller;
use crate::core::Core;

struct HadoopDoor {
    api: Api,
    core: Arc<Core>,
    gate: Gate,
    datanodes: Peers,
}

enum HadoopUser {
    /// Under `ipc.auth=none`.
    Stated(String),
    Proved(Identifier),
}

/// One call that is being answered.
struct HadoopCall<'a> {
    door: &'a HadoopDoor,
    api: &'a Api,
    caller: Caller,
    token: Option<&'a Identifier>,
    request: RequestId,
}

/// Has `server` take Hadoop's clients too.
pub(crate) fn open(
    core: &Arc<Core>,
    endpoint: &Endpoint,
    gate: Gate,
    server: ServerBuilder,
) -> ServerBuilder {
    if let Some(why) = gate.why_shut() {
        tracing::info!("{why}");
    }
    let datanodes = Peers::new(endpoint.clone(), core.clock.clone());
    let door =
        Arc::new(HadoopDoor { api: Api::new(core), core: Arc::clone(core), gate, datanodes });
    server.share_port(&[ipc::FIRST_BYTE], move |visitor| {
        let door = Arc::clone(&door);
        async move { ipc::serve(&*door, visitor).await }
    })
}

fn invalid_token(problem: impl std::fmt::Display) -> Exception {
    Exception::new(classes::INVALID_TOKEN, problem)
}

/// Boxed, so that no call takes the room of the largest.
fn encoded<M: Message>(
    answer: impl Future<Output = Outcome<M>>,
) -> std::pin::Pin<Box<impl Future<Output = Outcome<Vec<u8>>>>> {
    Box::pin(async { Ok(answer.await?.encode_to_vec()) })
}

impl Service for HadoopDoor {
    type Identity = HadoopUser;

    fn gate(&self) -> &Gate {
        &self.gate
    }

    fn believe(&self, user: String) -> HadoopUser {
        HadoopUser::Stated(user)
    }

    fn find_token(&self, identifier: &[u8]) -> Outcome<(HadoopUser, [u8; 32])> {
        let authority = self.core.authority.as_ref().ok_or_else(|| invalid_token("no secret"))?;
        let token = Identifier::decode(identifier).map_err(invalid_token)?;
        let password = authority.password(&token);
        Ok((HadoopUser::Proved(token), password))
    }

    fn check_standing(&self, user: &HadoopUser) -> Outcome<()> {
        match (user, &self.core.authority) {
            (HadoopUser::Proved(token), Some(authority)) => {
                authority.check_standing(token).map_err(invalid_token)
            }
            _ => Ok(()),
        }
    }

    fn note_stranger(&self, address: IpAddr) {
        self.api.audit_stranger(Stranger { door: Door::Hadoop, address, user: None, path: None });
    }

    async fn call(&self, peer: &Peer<HadoopUser>, call: Call) -> Outcome<Vec<u8>> {
        let (user, token) = match &peer.identity {
            HadoopUser::Stated(user) => (user, None),
            HadoopUser::Proved(token) => (&token.user, Some(token)),
        };
        let origin = Origin {
            door: Door::Hadoop,
            address: peer.address,
            has_token: token.is_some(),
            token_issued_ms: None,
        };
        let caller = Caller { user: user.clone(), origin, connected: peer.connected };
        let answering =
            HadoopCall { door: self, api: &self.api, caller, token, request: call.request };
        answering.answer(&call).await
    }
}

impl HadoopCall<'_> {
    async fn answer(&self, call: &Call) -> Outcome<Vec<u8>> {
        match call.method.as_str() {
            "getFileInfo" | "getFileLinkInfo" => encoded(self.status(call.arguments()?)).await,
            "getListing" => encoded(self.list(call.arguments()?)).await,
            "getContentSummary" => encoded(self.summarize(call.arguments()?)).await,
            "getQuotaUsage" => encoded(self.quota_usage(call.arguments()?)).await,
            "getPreferredBlockSize" => encoded(self.block_size(call.arguments()?)).await,
            "isFileClosed" => encoded(self.is_closed(call.arguments()?)).await,
            "checkAccess" => encoded(self.check_access(call.arguments()?)).await,
            "getServerDefaults" => encoded(self.server_defaults()).await,
            "getFsStats" => encoded(self.space()).await,
            "setSafeMode" => encoded(self.safe_mode(call.arguments()?)).await,

            "getBlockLocations" => encoded(self.locate(call.arguments()?)).await,
            "reportBadBlocks" => encoded(self.suspect(call.arguments()?)).await,

            "mkdirs" => encoded(self.make_directory(call.arguments()?)).await,
            "rename" => encoded(self.rename_or_move_into(call.arguments()?)).await,
            "rename2" => encoded(self.rename(call.arguments()?)).await,
            "delete" => encoded(self.delete(call.arguments()?)).await,
            "concat" => encoded(self.concat(call.arguments()?)).await,
            "setPermission" => encoded(self.set_mode(call.arguments()?)).await,
            "setOwner" => encoded(self.set_owner(call.arguments()?)).await,
            "setTimes" => encoded(self.set_times(call.arguments()?)).await,
            "setReplication" => encoded(self.set_replication(call.arguments()?)).await,

            "create" => encoded(self.create(call.arguments()?)).await,
            "append" => encoded(self.append(call.arguments()?)).await,
            "addBlock" => encoded(self.add_block(call.arguments()?)).await,
            "abandonBlock" => encoded(self.abandon_block(call.arguments()?)).await,
            "complete" => encoded(self.complete(call.arguments()?)).await,
            "fsync" => encoded(self.note_flush(call.arguments()?)).await,
            "renewLease" => encoded(self.renew_leases(call.arguments()?)).await,
            "recoverLease" => encoded(self.recover_lease(call.arguments()?)).await,
            "getAdditionalDatanode" => encoded(self.survivors(call.arguments()?)).await,
            "updateBlockForPipeline" => encoded(self.issue_stamp(call.arguments()?)).await,
            "updatePipeline" => encoded(self.commit_pipeline(call.arguments()?)).await,

            // There is no new token, zone or policy, and the active namenode never lags.
            "getDelegationToken" | "getEZForPath" | "getErasureCodingPolicy" | "msync" => {
                Ok(self.door.core.read(|_| Ok(Vec::new())).await?)
            }
            other => Err(unsupported::refusal(other)),
        }
    }
}
