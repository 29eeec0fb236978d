//! Each method of Hadoop's protocols, by each kind of caller.

use std::collections::BTreeSet;

use prost::Message;
use verbline_hadoop::classes;
use verbline_hadoop::messages::transfer::{ChecksumBlock, ChecksumKind, ReadBlock, WriteBlock};
use verbline_hadoop::messages::*;
use verbline_hadoop::transfer::Status;
use verbline_integration::assert_mentions;
use verbline_integration::hadoop::{
    CHECKSUM_BLOCK, HadoopClient, READ_BLOCK, WRITE_BLOCK, header_for, transfer,
};

use super::table::{Allows, OWNER, Outcome, Who, make_private_directory};
use crate::hadoop_door::{HOLDER, begin_block, first_block, new_file};
use crate::web::Site;

/// The owner's private directory, with the closed files `f` and `g`, and one that is being written.
struct Scene {
    directory: String,
    closed: LocatedBlock,
    open_file: u64,
    open: LocatedBlock,
}

type Row = (&'static str, Allows, Vec<u8>);

fn row(method: &'static str, allows: Allows, arguments: impl Message) -> Row {
    (method, allows, arguments.encode_length_delimited_to_vec())
}

#[rustfmt::skip]
fn table(Scene { directory, closed, open_file, open }: &Scene) -> Vec<Row> {
    use Allows::{AnyUser, Grantee, OwnerAndSuperuser as Owner, SecretOnly, Superuser};

    let at = |name: &str| format!("{directory}/{name}");
    let f = || OfPath { path: at("f") };
    let rename = || Rename { from: at("f"), to: at("moved"), overwrite: false };
    let permission = Permission { mode: 0o700 };
    let client = || HOLDER.to_owned();
    let block = || open.block.clone();
    let file_id = Some(*open_file);
    vec![
        row("getServerDefaults", AnyUser, ()),
        row("getFsStats", AnyUser, ()),
        row("getDelegationToken", AnyUser, ()),
        row("getEZForPath", AnyUser, f()),
        row("getErasureCodingPolicy", AnyUser, f()),
        row("msync", AnyUser, ()),
        row("renewLease", AnyUser, RenewLease { client: client() }),
        row("setSafeMode", SecretOnly, SetSafeMode { action: 2 }),
        row("getFileInfo", Owner, f()),
        row("getFileLinkInfo", Owner, f()),
        row("getListing", Owner, GetListing { path: at(""), needs_locations: true, after: Vec::new() }),
        row("getContentSummary", Owner, f()),
        row("getQuotaUsage", Owner, f()),
        row("getPreferredBlockSize", Owner, f()),
        row("isFileClosed", Owner, f()),
        row("checkAccess", Owner, CheckAccess { path: at("f"), rights: 4 }),
        row("getBlockLocations", Owner, GetBlockLocations { path: at("f"), offset: 0, length: 1 }),
        row("reportBadBlocks", Owner, ReportBadBlocks { blocks: vec![closed.clone()] }),
        row("mkdirs", Owner, Mkdirs { path: at("new"), permission: permission.clone(), parents: true }),
        row("rename", Owner, rename()),
        row("rename2", Owner, rename()),
        row("delete", Owner, Delete { path: at("f"), recursive: false }),
        row("concat", Owner, Concat { target: at("f"), sources: vec![at("g")] }),
        row("setPermission", Owner, SetPermission { path: at("f"), permission }),
        row("setTimes", Owner, SetTimes { path: at("f"), modified_ms: 1, accessed_ms: 1 }),
        row("setReplication", Owner, SetReplication { path: at("f"), replication: 2 }),
        row("setOwner", Superuser, SetOwner { path: at("f"), owner: Some("eve".into()), group: None }),
        row("create", Owner, new_file(&at("new"))),
        row("append", Owner, Append { path: at("f"), client: client() }),
        row("recoverLease", Owner, f()),
        row("addBlock", Grantee, AddBlock { client: client(), file_id, ..AddBlock::default() }),
        row("abandonBlock", Grantee, AbandonBlock { block: block(), path: at("open"), client: client(), file_id }),
        row("complete", Grantee, Complete { path: at("open"), client: client(), last: Some(Block { length: Some(1), stamp: 1, ..block() }), file_id }),
        row("fsync", Grantee, Fsync { client: client(), file_id, ..Fsync::default() }),
        row("getAdditionalDatanode", Grantee, GetAdditionalDatanode { block: block(), survivors: Vec::new(), client: client() }),
        row("updateBlockForPipeline", Grantee, UpdateBlockForPipeline { block: block(), client: client() }),
        row("updatePipeline", Grantee, UpdatePipeline { client: client(), block: block(), pipeline: vec![open.datanodes[0].id.clone()] }),
    ]
}

impl Site {
    async fn scene(&self, owner: &mut HadoopClient, directory: String) -> Scene {
        let native = self.cluster.client().await.as_user(OWNER);
        make_private_directory(&native, &directory).await;
        crate::write(&native, &format!("{directory}/g"), b"").await;
        let closed = first_block(owner, &format!("{directory}/f")).await;
        let (open_file, open) = begin_block(owner, &format!("{directory}/open")).await;
        Scene { directory, closed, open_file, open }
    }
}

#[tokio::test]
async fn each_method_lets_through_only_whom_the_table_says() {
    let site = Site::start(1, "-D dfs.replication=1").await;
    let address = site.cluster.namenode.address().await;
    let mut visitors = site.visitors().await;
    visitors.retain(|visitor| visitor.who != Who::Administrator);
    let mut owner = HadoopClient::connect(&address, &site.token(OWNER).await).await;
    let first = table(&site.scene(&mut owner, "/first".into()).await);

    let source = include_str!("../../../../namenode/src/hadoop_door/mod.rs");
    let dispatch = source.split_once("match call.method").unwrap().1;
    let served: BTreeSet<_> = dispatch.split('"').skip(1).step_by(2).collect();
    assert_eq!(served, first.iter().map(|row| row.0).collect());

    for place in 0..first.len() {
        for visitor in &visitors {
            let who = visitor.who;
            let scene = site.scene(&mut owner, format!("/{place}-{who:?}")).await;
            let (method, allows, arguments) = table(&scene).swap_remove(place);
            let name = visitor.token.as_ref().unwrap_or(&visitor.user);
            let mut client = HadoopClient::connect(&address, name).await;
            let answer = client.call_encoded::<()>(method, &arguments).await;
            let outcome = match answer.as_ref().map_err(|thrown| (&*thrown.class, &thrown.message))
            {
                Err((classes::INVALID_TOKEN, _)) => Outcome::TurnedAway,
                Err((_, text)) if text.contains("needs a token") => Outcome::TurnedAway,
                Err((classes::ACCESS_CONTROL | classes::LEASE_EXPIRED, _)) => Outcome::Denied,
                // The block that it names is not the one that is being written.
                Err((classes::ILLEGAL_ARGUMENT, _)) if method == "complete" => Outcome::LetThrough,
                Err(other) => panic!("{method} by {who:?} gave {other:?}"),
                Ok(()) => Outcome::LetThrough,
            };
            assert_eq!(outcome, allows.outcome_for(who), "{method} by {who:?}: {answer:?}");
        }
    }
    let refusal = HadoopClient::connect(&address, OWNER).await.call::<()>("msync", &()).await;
    assert_mentions(
        refusal.unwrap_err().message,
        &["verbline token", "HADOOP_TOKEN_FILE_LOCATION"],
    );
}

async fn read(located: &LocatedBlock) -> i32 {
    let header = header_for(located);
    let checksum = ChecksumBlock { header: header.base.clone(), options: None };
    let read = transfer(located, READ_BLOCK, &ReadBlock { header, offset: 0, length: 0 }).await;
    assert_eq!(transfer(located, CHECKSUM_BLOCK, &checksum).await.status, read.status);
    read.status
}

async fn write(located: &LocatedBlock, targets: Vec<Datanode>) -> i32 {
    let checksum = ChecksumKind { algorithm: CRC32C, chunk_size: 512 };
    let request =
        WriteBlock { header: header_for(located), targets, stage: 6, acknowledged: 0, checksum };
    transfer(located, WRITE_BLOCK, &request).await.status
}

#[tokio::test]
async fn a_ticket_opens_only_its_block_for_its_use_while_its_users_token_holds() {
    let site = Site::start(1, "-D dfs.replication=1").await;
    let token = site.token(OWNER).await;
    let mut owner = HadoopClient::connect(&site.cluster.namenode.address().await, &token).await;
    let Scene { closed, open, .. } = site.scene(&mut owner, "/one".into()).await;
    let other = site.scene(&mut owner, "/other".into()).await;
    let with = |located: &LocatedBlock, token: &Token| LocatedBlock {
        token: token.clone(),
        ..located.clone()
    };
    let unsigned = |located: &LocatedBlock| {
        with(located, &Token { password: vec![0; 32], ..located.token.clone() })
    };
    let mut stranger = open.datanodes[0].clone();
    stranger.id.uuid = uuid::Uuid::nil().to_string();
    let refused = [
        read(&with(&closed, &Token::default())).await,
        read(&unsigned(&closed)).await,
        read(&with(&closed, &other.closed.token)).await,
        write(&unsigned(&open), Vec::new()).await,
        write(&with(&open, &other.open.token), Vec::new()).await,
        write(&closed, Vec::new()).await,
        write(&open, vec![stranger]).await,
    ];
    assert_eq!(refused, [Status::BadToken as i32; 7]);
    assert_eq!([read(&closed).await, write(&open, Vec::new()).await], [Status::Success as i32; 2]);

    site.admin(&format!("-revokeToken {token}")).await;
    let refused = [read(&closed).await, write(&other.open, Vec::new()).await];
    assert_eq!(refused, [Status::BadToken as i32; 2]);
    assert_eq!(owner.call::<()>("msync", &()).await.unwrap_err().class, classes::INVALID_TOKEN);
    owner.closed().await;
}
