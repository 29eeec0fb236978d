//! Signs and checks the tokens without which no user touches a block.

use std::time::Duration;

use hmac::Mac;
use verbline_protocol::{
    BlockAccess, BlockId, BlockToken, ClusterId, ErrorKind, FsResult, OpenWrite, WriteKind,
    WriteScope,
};

use crate::Authority;
use crate::authority::{Signer, format_time};

const READ_LIFETIME: Duration = Duration::from_secs(10 * 3600);
/// For opening a write, which may then go on for any time.
const WRITE_LIFETIME: Duration = Duration::from_secs(10 * 60);

/// What a user asks of a replica.
#[derive(Debug, Clone, Copy)]
pub enum BlockUse<'a> {
    /// Its bytes, its length or its checksums.
    Read,
    /// To open this write.
    Write(&'a OpenWrite),
    /// To make durable what the user has written, however long ago.
    Sync,
}

/// Adds fields to a signature so that no two lists of them give the same bytes.
struct FieldSigner(Signer);

impl FieldSigner {
    fn add_number(&mut self, number: u64) {
        self.0.update(&number.to_le_bytes());
    }

    fn add_bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.add_number(bytes.as_ref().len() as u64);
        self.0.update(bytes.as_ref());
    }

    fn add_scope(&mut self, scope: &WriteScope) {
        let WriteScope { stamp, block_size, position, pipeline } = scope;
        for number in [stamp.0, *block_size, position.epoch, position.index] {
            self.add_number(number);
        }
        for node in pipeline {
            self.add_bytes(node.cluster.0);
            self.add_bytes(node.id.0);
            self.add_bytes(&node.address);
        }
    }
}

/// A writer may leave datanodes out of its pipeline, but can change nothing else.
fn allows(scope: &WriteScope, write: &OpenWrite) -> bool {
    write.stamp == scope.stamp
        && write.block_size == scope.block_size
        && write.position == scope.position
        && write.kind != WriteKind::Copy
        && write.pipeline.len() <= scope.pipeline.len()
        && write.pipeline.iter().all(|node| scope.pipeline.contains(node))
}

impl Authority {
    fn block_signature(
        &self,
        cluster: ClusterId,
        user: &str,
        block: BlockId,
        access: &BlockAccess,
        issued_ms: u64,
    ) -> Signer {
        let mut fields = FieldSigner(self.blocks.clone());
        fields.add_bytes(cluster.0);
        fields.add_bytes(user);
        fields.add_number(block.0);
        fields.add_number(issued_ms);
        if let BlockAccess::Write(scope) = access {
            fields.add_scope(scope);
        }
        fields.0
    }

    /// Issues a block token. The namenode must have checked the user's rights.
    pub fn sign_block(
        &self,
        cluster: ClusterId,
        user: &str,
        block: BlockId,
        access: BlockAccess,
    ) -> BlockToken {
        let issued_ms = self.now_ms();
        let signature = self.block_signature(cluster, user, block, &access, issued_ms);
        BlockToken { access, issued_ms, signature: signature.finalize().into_bytes().into() }
    }

    /// Checks at a datanode that `token` is genuine, has not expired, and allows what is `asked`.
    pub fn check_block(
        &self,
        cluster: ClusterId,
        user: &str,
        block: BlockId,
        token: Option<&BlockToken>,
        asked: BlockUse<'_>,
    ) -> FsResult<()> {
        self.check_revocations_known()?;
        let denied = || {
            ErrorKind::PermissionDenied.because(format_args!(
                "Permission denied: the namenode has not granted user={user} this use of {block}"
            ))
        };
        let BlockToken { access, issued_ms, signature } = token.ok_or_else(denied)?;
        let expected = self.block_signature(cluster, user, block, access, *issued_ms);
        expected.verify_slice(signature).map_err(|_| denied())?;
        let lifetime = match (asked, access) {
            (BlockUse::Read, BlockAccess::Read) => READ_LIFETIME,
            (BlockUse::Write(write), BlockAccess::Write(scope)) if allows(scope, write) => {
                WRITE_LIFETIME
            }
            (BlockUse::Sync, BlockAccess::Write(_)) => Duration::MAX,
            _ => return Err(denied()),
        };
        let now_ms = self.now_ms();
        if Duration::from_millis(now_ms.saturating_sub(*issued_ms)) > lifetime {
            return Err(ErrorKind::RetryLater.because(format_args!(
                "the token for {block} has expired: the namenode issued it at {}, and the \
                 datanode's clock says {}",
                format_time(*issued_ms),
                format_time(now_ms)
            )));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;
    use uuid::Uuid;
    use verbline_protocol::{
        DatanodeAddress, DatanodeId, GenerationStamp, JournalPosition, Revocations,
    };

    use super::*;
    use crate::authority::tests::authority;

    const CLUSTER: ClusterId = ClusterId(Uuid::max());
    const BLOCK: BlockId = BlockId(5);

    fn node(number: u8) -> DatanodeAddress {
        let id = DatanodeId(Uuid::from_u128(number.into()));
        DatanodeAddress { cluster: CLUSTER, id, address: format!("node{number}:1") }
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_for_reading_fits_one_user_block_and_cluster_for_its_time() {
        let own = authority("a");
        let token = own.sign_block(CLUSTER, "bob", BLOCK, BlockAccess::Read);
        let check = |cluster, user, block, token, asked| {
            own.check_block(cluster, user, block, token, asked).map_err(|error| error.kind())
        };
        let read = |token| check(CLUSTER, "bob", BLOCK, token, BlockUse::Read);
        assert_eq!(read(Some(&token)), Err(ErrorKind::RetryLater));
        own.set_revocations(Revocations::default());
        assert_eq!(read(Some(&token)), Ok(()));
        let prolonged = BlockToken { issued_ms: token.issued_ms + 1, ..token.clone() };
        for outcome in [
            read(None),
            read(Some(&prolonged)),
            check(ClusterId(Uuid::nil()), "bob", BLOCK, Some(&token), BlockUse::Read),
            check(CLUSTER, "ann", BLOCK, Some(&token), BlockUse::Read),
            check(CLUSTER, "bob", BlockId(6), Some(&token), BlockUse::Read),
            check(CLUSTER, "bob", BLOCK, Some(&token), BlockUse::Sync),
        ] {
            assert_eq!(outcome, Err(ErrorKind::PermissionDenied));
        }
        advance(READ_LIFETIME + Duration::from_secs(1)).await;
        assert_eq!(read(Some(&token)), Err(ErrorKind::RetryLater));
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_for_writing_fits_only_the_granted_write_or_a_shorter_pipeline() {
        let own = authority("a");
        own.set_revocations(Revocations::default());
        let write = OpenWrite {
            block: BLOCK,
            stamp: GenerationStamp(7),
            block_size: 512,
            kind: WriteKind::New,
            position: JournalPosition { epoch: 1, index: 2 },
            timeout: Duration::ZERO,
            pipeline: vec![node(1), node(2)],
            token: None,
        };
        let OpenWrite { stamp, block_size, position, pipeline, .. } = write.clone();
        let scope = WriteScope { stamp, block_size, position, pipeline };
        let token = own.sign_block(CLUSTER, "bob", BLOCK, BlockAccess::Write(scope.clone().into()));
        let passes = |token, asked: BlockUse<'_>| {
            own.check_block(CLUSTER, "bob", BLOCK, Some(token), asked).is_ok()
        };
        let opens = |write: OpenWrite| passes(&token, BlockUse::Write(&write));
        assert!(
            opens(write.clone()) && opens(OpenWrite { pipeline: vec![node(2)], ..write.clone() })
        );
        let elsewhere = DatanodeAddress { address: "elsewhere:1".into(), ..node(2) };
        let strayed = OpenWrite { pipeline: vec![node(1), elsewhere], ..write.clone() };
        for changed in [
            OpenWrite { stamp: GenerationStamp(8), ..write.clone() },
            OpenWrite { block_size: 1024, ..write.clone() },
            OpenWrite { position: JournalPosition { epoch: 9, index: 2 }, ..write.clone() },
            OpenWrite { kind: WriteKind::Copy, ..write.clone() },
            strayed.clone(),
        ] {
            assert!(!opens(changed));
        }
        let widened = WriteScope { pipeline: strayed.pipeline.clone(), ..scope };
        let widened = BlockToken { access: BlockAccess::Write(widened.into()), ..token.clone() };
        assert!(!passes(&widened, BlockUse::Write(&strayed)) && !passes(&token, BlockUse::Read));
        advance(WRITE_LIFETIME + Duration::from_secs(1)).await;
        assert!(!opens(write) && passes(&token, BlockUse::Sync));
    }
}
