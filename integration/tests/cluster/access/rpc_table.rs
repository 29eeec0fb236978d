//! Every method of both daemons' RPC, against every kind of caller.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::stream;
use uuid::Uuid;
use verbline_protocol::{
    AdminClient, Attributes, BlockReport, BlocksClient, Change, DatanodeId, Door, ErrorKind,
    FilesClient, FsError, FsPath, Grant, GroupClient, Heartbeat, InodeId, Introduction,
    JournalPosition, Lease, LocatedBlock, MembershipClient, Move, NewFile, OpenWrite, Origin,
    Registration, RequestId, Revocation, RunId, SafeModeAction, StatedUser, Stranger, Usage,
    UserLease, WebAddresses, WriteKind,
};
use verbline_rpc::{CallError, Streaming};

use super::table::{Allows, OWNER, Outcome, Visitor, Who, make_private_directory};
use crate::web::Site;

const BLOCK_SIZE: u64 = 1 << 20;

/// One visitor's connections.
struct Caller {
    stated_user: StatedUser,
    files: FilesClient,
    admin: AdminClient,
    group: GroupClient,
    membership: MembershipClient,
    blocks: BlocksClient,
}

impl Caller {
    async fn of(site: &Site, visitor: &Visitor) -> Self {
        let endpoint = match (&visitor.token, visitor.who) {
            (Some(token), _) => {
                verbline_access::client_endpoint(&site.config_with(token).await).unwrap()
            }
            (None, Who::Administrator) => site.cluster.config().endpoint().unwrap(),
            (None, _) => site.cluster.config().set("ipc.auth", "none").endpoint().unwrap(),
        };
        let namenode = endpoint.connect_lazy(site.cluster.namenode.address().await);
        Self {
            stated_user: StatedUser { user: visitor.user.clone(), relayed: None },
            files: FilesClient::new(namenode.clone()),
            admin: AdminClient::new(namenode.clone()),
            group: GroupClient::new(namenode.clone()),
            membership: MembershipClient::new(namenode),
            blocks: BlocksClient::new(
                endpoint.connect_lazy(site.cluster.datanodes[0].address().await),
            ),
        }
    }

    fn stated_user(&self) -> StatedUser {
        self.stated_user.clone()
    }

    fn change(&self) -> Change {
        Change {
            stated_user: self.stated_user(),
            request: RequestId { client: Uuid::new_v4(), call: 0 },
        }
    }
}

/// A private directory with a closed and an open file, and all that its owner was granted for them.
struct Scene {
    directory: String,
    directory_inode: InodeId,
    file: InodeId,
    located: LocatedBlock,
    lease: Lease,
    grant: Grant,
}

fn new_file() -> NewFile {
    NewFile {
        holder: "holder".into(),
        mode: 0o644,
        replication: 1,
        block_size: BLOCK_SIZE,
        overwrite: false,
        parents: false,
    }
}

impl Scene {
    async fn new(client: &verbline_client::Client, owner: &Caller, directory: String) -> Self {
        make_private_directory(client, &directory).await;
        let path = |name| FsPath::new(&format!("{directory}/{name}")).unwrap();
        let (status, mut blocks) = owner.files.open(owner.stated_user(), path("f")).await.unwrap();
        let opened = owner.files.create(owner.change(), path("open"), new_file()).await.unwrap();
        let lease = Lease { file: opened.file, holder: new_file().holder };
        let own_lease = UserLease { stated_user: owner.stated_user(), lease: lease.clone() };
        Self {
            directory_inode: InodeId(client.status(&directory).await.unwrap().inode),
            file: InodeId(status.inode),
            located: blocks.remove(0),
            grant: owner.files.add_block(own_lease, None, Vec::new()).await.unwrap(),
            lease,
            directory,
        }
    }

    fn path(&self, name: &str) -> FsPath {
        FsPath::new(&format!("{}/{name}", self.directory)).unwrap()
    }

    fn write(&self) -> OpenWrite {
        let Grant { block, pipeline, position, token, .. } = self.grant.clone();
        OpenWrite {
            block: block.id,
            stamp: block.stamp,
            block_size: BLOCK_SIZE,
            kind: WriteKind::New,
            position,
            timeout: Duration::from_secs(60),
            pipeline,
            token,
        }
    }
}

/// A method that complains of anything but the caller has let them through.
fn outcome<T, E: Into<FsError>>(called: Result<T, CallError<E>>) -> Outcome {
    match called {
        Ok(_) => Outcome::LetThrough,
        Err(CallError::Service(error)) => match error.into().kind() {
            ErrorKind::PermissionDenied | ErrorKind::LeaseLost => Outcome::Denied,
            _ => Outcome::LetThrough,
        },
        Err(CallError::Rpc(error)) => {
            assert_eq!(error.kind(), verbline_rpc::ErrorKind::AuthenticationFailed, "{error}");
            Outcome::TurnedAway
        }
        Err(_) => unreachable!(),
    }
}

#[rustfmt::skip]
const TABLE: &[(Allows, &[&str])] = &[
    (Allows::AnyUser, &["namenode.server_defaults", "admin.report", "group.view"]),
    (Allows::OwnerAndSuperuser, &[
        "namenode.append", "namenode.check_access", "namenode.complete", "namenode.concat", "namenode.create",
        "namenode.delete", "namenode.delete_inode", "namenode.list", "namenode.list_inode",
        "namenode.locate", "namenode.make_directory", "namenode.open", "namenode.recover_lease",
        "namenode.rename", "namenode.set_attributes", "namenode.status", "namenode.summarize",
    ]),
    (Allows::Grantee, &[
        "namenode.abandon_block", "namenode.add_block", "namenode.commit_pipeline",
        "namenode.commit_length", "namenode.end_block", "namenode.issue_stamp",
        "namenode.renew_lease", "namenode.reopen_block", "namenode.status as the owner",
        "datanode.digest", "datanode.visible_replica", "datanode.read", "datanode.suspect",
        "datanode.sync_replica", "datanode.write",
    ]),
    (Allows::SecretOnly, &[
        "namenode.recover_lease by force", "namenode.status for another door",
        "admin.audit_stranger", "admin.revoke", "admin.safe_mode", "admin.save_namespace",
        "admin.move_replicas", "admin.open_files", "admin.refresh_nodes", "admin.set_move_bandwidth",
        "group.fetch_image", "group.hand_over", "group.join", "group.remove_member",
        "membership.announce_stop", "membership.heartbeat", "membership.register",
        "membership.report",
        "datanode.finish_replica", "datanode.identify", "datanode.read with no token",
        "datanode.stop_write",
    ]),
];

async fn call_files(method: &str, caller: &Caller, who: Who, scene: &Scene) -> Outcome {
    let files = &caller.files;
    let stated_user = caller.stated_user();
    let change = caller.change();
    let file = scene.path("f");
    let block = scene.grant.block;
    let as_owner = StatedUser { user: OWNER.into(), relayed: None };
    let holder = if who == Who::Administrator { as_owner.clone() } else { stated_user.clone() };
    let lease = UserLease { stated_user: holder, lease: scene.lease.clone() };
    match method {
        "server_defaults" => outcome(files.server_defaults().await),
        "status" => outcome(files.status(stated_user, file).await),
        "status as the owner" => outcome(files.status(as_owner, file).await),
        "status for another door" => {
            let origin = Origin {
                door: Door::WebHdfs,
                address: [192, 0, 2, 1].into(),
                has_token: false,
                token_issued_ms: None,
            };
            outcome(files.status(StatedUser { relayed: Some(origin), ..stated_user }, file).await)
        }
        "list" => outcome(files.list(stated_user, scene.path(""), String::new()).await),
        "list_inode" => {
            outcome(files.list_inode(stated_user, scene.directory_inode, String::new()).await)
        }
        "summarize" => outcome(files.summarize(stated_user, scene.path("")).await),
        "check_access" => outcome(files.check_access(stated_user, file, 4).await),
        "open" => outcome(files.open(stated_user, file).await),
        "locate" => outcome(files.locate(stated_user, scene.file, 0, 1).await),
        "make_directory" => outcome(files.make_directory(change, scene.path("d"), 0, false).await),
        "rename" => outcome(files.rename(change, file, scene.path("moved"), false).await),
        "concat" => outcome(files.concat(change, file, vec![scene.path("open")]).await),
        "delete" => outcome(files.delete(change, file, false).await),
        "delete_inode" => outcome(files.delete_inode(change, scene.file).await),
        "set_attributes" => {
            let open_to_all = Attributes { mode: Some(0o777), ..Attributes::default() };
            outcome(files.set_attributes(change, scene.path(""), open_to_all).await)
        }
        "create" => outcome(files.create(change, scene.path("new"), new_file()).await),
        "append" => outcome(files.append(change, file, "holder".into()).await),
        "recover_lease" => {
            outcome(files.recover_lease(stated_user, scene.path("open"), false).await)
        }
        "recover_lease by force" => {
            outcome(files.recover_lease(stated_user, scene.path("open"), true).await)
        }
        "renew_lease" => outcome(files.renew_lease(lease).await),
        "reopen_block" => outcome(files.reopen_block(lease, block).await),
        "issue_stamp" => outcome(files.issue_stamp(lease, block.id).await),
        "commit_pipeline" => outcome(files.commit_pipeline(lease, block, Vec::new()).await),
        "commit_length" => outcome(files.commit_length(lease, block).await),
        "add_block" => outcome(files.add_block(lease, None, Vec::new()).await),
        "end_block" => outcome(files.end_block(lease, block).await),
        "abandon_block" => outcome(files.abandon_block(lease, block.id).await),
        "complete" => outcome(files.complete(lease, Some(block)).await),
        other => panic!("{other} has no call"),
    }
}

async fn call_admin(method: &str, caller: &Caller) -> Outcome {
    let Caller { admin, .. } = caller;
    match method {
        "report" => outcome(admin.report().await),
        "safe_mode" => outcome(admin.safe_mode(caller.stated_user(), SafeModeAction::Leave).await),
        "save_namespace" => outcome(admin.save_namespace(caller.stated_user()).await),
        "refresh_nodes" => outcome(admin.refresh_nodes(caller.stated_user()).await),
        "open_files" => outcome(admin.open_files(caller.stated_user(), InodeId(0)).await),
        "set_move_bandwidth" => outcome(admin.set_move_bandwidth(caller.stated_user(), 1).await),
        "move_replicas" => {
            let asked =
                Move { from: String::new(), to: String::new(), most_bytes: 1, bytes_per_second: 1 };
            outcome(admin.move_replicas(caller.stated_user(), asked).await)
        }
        "revoke" => {
            let tokens = Revocation { user: "ann".into(), issued_ms: 1..=1, expires_ms: None };
            outcome(admin.revoke(caller.stated_user(), tokens).await)
        }
        "audit_stranger" => {
            let address = [192, 0, 2, 1].into();
            let stranger = Stranger { door: Door::WebHdfs, address, user: None, path: None };
            outcome(admin.audit_stranger(stranger).await)
        }
        other => panic!("{other} has no call"),
    }
}

async fn call_group(method: &str, caller: &Caller) -> Outcome {
    let Caller { group, .. } = caller;
    match method {
        "view" => outcome(group.view().await),
        "join" => outcome(group.join(1, String::new(), String::new()).await),
        "hand_over" => outcome(group.hand_over(caller.stated_user(), "nobody".into()).await),
        "remove_member" => {
            outcome(group.remove_member(caller.stated_user(), "nobody".into()).await)
        }
        "fetch_image" => outcome(group.fetch_image(caller.stated_user()).await),
        other => panic!("{other} has no call"),
    }
}

async fn call_membership(method: &str, Caller { membership, .. }: &Caller) -> Outcome {
    let registration = Registration { datanode: DatanodeId(Uuid::max()), token: 0 };
    match method {
        "register" => {
            let with_no_port = Introduction {
                id: registration.datanode,
                run: RunId(Uuid::max()),
                cluster: None,
                position: JournalPosition::default(),
                host_name: String::new(),
                address: String::new(),
                web: WebAddresses::default(),
                usage: Usage::default(),
            };
            outcome(membership.register(with_no_port).await)
        }
        "heartbeat" => outcome(membership.heartbeat(registration, Heartbeat::default()).await),
        "report" => outcome(membership.report(registration, BlockReport::default()).await),
        "announce_stop" => outcome(membership.announce_stop(registration).await),
        other => panic!("{other} has no call"),
    }
}

/// With the owner's own tokens for the blocks, as if they had been stolen.
async fn call_blocks(method: &str, caller: &Caller, scene: &Scene) -> Outcome {
    let blocks = &caller.blocks;
    let LocatedBlock { block, token, holders, .. } = scene.located.clone();
    let to = holders[0].addressee();
    let write = scene.write();
    match method {
        "identify" => outcome(blocks.identify().await),
        "read" => outcome(blocks.read(to, token, block.id, block.stamp, 0..1).await),
        "read with no token" => outcome(blocks.read(to, None, block.id, block.stamp, 0..1).await),
        "digest" => outcome(blocks.digest(to, token, block).await),
        "visible_replica" => {
            outcome(blocks.visible_replica(to, token, block.id, block.stamp).await)
        }
        "suspect" => outcome(blocks.suspect(to, token, block.id, block.stamp).await),
        "write" => outcome(blocks.write(write, Streaming::new(stream::empty())).await),
        "sync_replica" => {
            outcome(blocks.sync_replica(to, write.token, write.block, write.stamp).await)
        }
        "stop_write" => outcome(blocks.stop_write(to, write.block, write.stamp).await),
        "finish_replica" => {
            outcome(blocks.finish_replica(to, block, block.stamp, write.position).await)
        }
        other => panic!("{other} has no call"),
    }
}

#[test]
fn no_method_is_missing_from_the_table() {
    let mut served = BTreeSet::new();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../protocol/src")).unwrap()
    {
        let source = std::fs::read_to_string(entry.unwrap().path()).unwrap();
        for service in source.split("::service(name = \"").skip(1) {
            let name = service.split('"').next().unwrap();
            let methods = service.split("\n}").next().unwrap().split("async fn ").skip(1);
            served
                .extend(methods.map(|rest| format!("{name}.{}", rest.split('(').next().unwrap())));
        }
    }
    let cases = TABLE.iter().flat_map(|(_, cases)| *cases);
    assert_eq!(served, cases.map(|case| case.split(' ').next().unwrap().into()).collect());
}

#[tokio::test]
async fn each_method_lets_through_only_whom_the_table_says() {
    let site = Site::start(1, "-D dfs.replication=1").await;
    let client = site.cluster.client().await.as_user(OWNER);
    let mut callers = Vec::new();
    for visitor in site.visitors().await {
        callers.push((visitor.who, Caller::of(&site, &visitor).await));
    }
    let (_, owner) = callers.iter().find(|(who, _)| *who == Who::Owner).unwrap();
    let mut wrong = Vec::new();
    for (allows, cases) in TABLE {
        for case in *cases {
            for (who, caller) in &callers {
                let scene = Scene::new(&client, owner, format!("/{case} by {who:?}")).await;
                let outcome = match case.split_once('.').unwrap() {
                    ("namenode", method) => call_files(method, caller, *who, &scene).await,
                    ("admin", method) => call_admin(method, caller).await,
                    ("group", method) => call_group(method, caller).await,
                    ("membership", method) => call_membership(method, caller).await,
                    (_, method) => call_blocks(method, caller, &scene).await,
                };
                if outcome != allows.outcome_for(*who) {
                    wrong.push(format!("{case} by {who:?}: {outcome:?}"));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Vote {
    term: u64,
    candidate: u64,
    has_won: bool,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct EntryId {
    term: u64,
    index: u64,
}

/// One of the calls between namenodes. They all pass the same check first.
#[verbline_rpc::service(name = "replication")]
trait Replication {
    async fn transfer(
        &self,
        to: u64,
        leader: Vote,
        successor: u64,
        last: EntryId,
    ) -> Result<(), FsError>;
}

#[tokio::test]
async fn only_a_holder_of_the_secret_speaks_as_a_namenode() {
    let site = Site::start(1, "").await;
    for visitor in site.visitors().await {
        let caller = Caller::of(&site, &visitor).await;
        let member = ReplicationClient::new(caller.group.connection().clone());
        let vote = Vote { term: 0, candidate: 0, has_won: true };
        let answer = member.transfer(0, vote, 0, EntryId { term: 0, index: 0 }).await;
        assert_eq!(
            outcome(answer),
            Allows::SecretOnly.outcome_for(visitor.who),
            "{:?}",
            visitor.who
        );
    }
}
