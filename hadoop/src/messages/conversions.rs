//! Verbline's values as Hadoop's, and back.

use verbline_protocol::{self as own, BlockId, ClusterId, ErrorKind, FsResult, GenerationStamp};

use super::{Block, Datanode, DatanodeId, FileStatus, LocatedBlock, Permission, Token};

const POOL_PREFIX: &str = "BP-";
/// Of `FileType`.
const DIRECTORY: i32 = 1;
const FILE: i32 = 2;
/// Of `StorageTypeProto`.
const DISK: i32 = 1;

impl Block {
    pub fn new(cluster: ClusterId, block: own::Block) -> Self {
        Self {
            pool: format!("{POOL_PREFIX}{cluster}"),
            id: block.id.0,
            stamp: block.stamp.0,
            length: Some(block.length),
        }
    }

    pub fn to_own(&self) -> own::Block {
        own::Block {
            id: BlockId(self.id),
            stamp: GenerationStamp(self.stamp),
            length: self.length(),
        }
    }

    pub fn cluster(&self) -> FsResult<ClusterId> {
        let id = self.pool.strip_prefix(POOL_PREFIX).and_then(|id| id.parse().ok());
        id.map(ClusterId)
            .ok_or_else(|| ErrorKind::WrongDatanode.because("the block is not one of Verbline's"))
    }
}

impl DatanodeId {
    pub fn to_own(&self) -> FsResult<own::DatanodeId> {
        let id = self.uuid.parse().map(own::DatanodeId);
        id.map_err(|_| ErrorKind::InvalidArgument.because("a datanode's id is not a UUID"))
    }
}

impl From<&own::DatanodeAddress> for Datanode {
    /// One port serves both of Hadoop's protocols.
    fn from(node: &own::DatanodeAddress) -> Self {
        let (host, port) = node.address.rsplit_once(':').unwrap_or_default();
        let port = port.parse().unwrap_or_default();
        let id = DatanodeId {
            ip_address: host.into(),
            host_name: host.into(),
            uuid: node.id.to_string(),
            transfer_port: port,
            http_port: 0,
            ipc_port: port,
        };
        Self { id, rack: Some("/default-rack".into()) }
    }
}

impl LocatedBlock {
    pub fn new<'a>(
        block: Block,
        offset: u64,
        datanodes: impl IntoIterator<Item = &'a own::DatanodeAddress>,
        token: Token,
    ) -> Self {
        let datanodes: Vec<Datanode> = datanodes.into_iter().map(Datanode::from).collect();
        Self {
            block,
            offset,
            is_corrupt: false,
            token,
            // Some clients index these by the datanode's position in the list.
            storage_types: vec![DISK; datanodes.len()],
            storage_ids: datanodes.iter().map(|node| format!("DS-{}", node.id.uuid)).collect(),
            datanodes,
        }
    }
}

impl Permission {
    /// A mode that is too large stays invalid, for the namenode to refuse.
    pub fn to_own(&self) -> u16 {
        self.mode.try_into().unwrap_or(u16::MAX)
    }
}

impl From<own::FileStatus> for FileStatus {
    fn from(status: own::FileStatus) -> Self {
        Self {
            file_type: if status.is_directory { DIRECTORY } else { FILE },
            name: status.name.into(),
            length: status.length,
            permission: Permission { mode: status.mode.into() },
            owner: status.owner,
            group: status.group,
            modified_ms: status.modified_ms,
            accessed_ms: status.accessed_ms,
            replication: Some(status.replication.into()),
            block_size: Some(status.block_size),
            locations: None,
            file_id: Some(status.inode),
            entries: Some(status.entries.try_into().unwrap_or(i32::MAX)),
        }
    }
}
