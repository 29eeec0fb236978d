//! Errors as Hadoop's clients expect them. They branch on the exact name of the Java class.

use std::fmt::Display;

use verbline_protocol::{ErrorKind, FsError};

/// The names of Java's exceptions.
#[allow(missing_docs, reason = "each name says what it is for")]
#[rustfmt::skip]
pub mod classes {
    pub const ACCESS_CONTROL: &str = "org.apache.hadoop.security.AccessControlException";
    pub const ACL: &str = "org.apache.hadoop.hdfs.protocol.AclException";
    pub const ALREADY_BEING_CREATED: &str = "org.apache.hadoop.hdfs.protocol.AlreadyBeingCreatedException";
    pub const ALREADY_EXISTS: &str = "org.apache.hadoop.fs.FileAlreadyExistsException";
    pub const ILLEGAL_ARGUMENT: &str = "org.apache.hadoop.HadoopIllegalArgumentException";
    pub const INVALID_PATH: &str = "org.apache.hadoop.fs.InvalidPathException";
    pub const INVALID_TOKEN: &str = "org.apache.hadoop.security.token.SecretManager$InvalidToken";
    pub const IO: &str = "java.io.IOException";
    pub const LEASE_EXPIRED: &str = "org.apache.hadoop.hdfs.server.namenode.LeaseExpiredException";
    pub const NO_SUCH_METHOD: &str = "org.apache.hadoop.ipc.RpcNoSuchMethodException";
    pub const NOT_EMPTY: &str = "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException";
    pub const NOT_FOUND: &str = "java.io.FileNotFoundException";
    pub const NOT_REPLICATED_YET: &str = "org.apache.hadoop.hdfs.server.namenode.NotReplicatedYetException";
    pub const PARENT_NOT_DIRECTORY: &str = "org.apache.hadoop.fs.ParentNotDirectoryException";
    pub const RECOVERY_IN_PROGRESS: &str = "org.apache.hadoop.hdfs.protocol.RecoveryInProgressException";
    pub const REPLICA_NOT_FOUND: &str = "org.apache.hadoop.hdfs.server.datanode.ReplicaNotFoundException";
    pub const RETRIABLE: &str = "org.apache.hadoop.ipc.RetriableException";
    pub const SAFE_MODE: &str = "org.apache.hadoop.hdfs.server.namenode.SafeModeException";
    pub const SNAPSHOT: &str = "org.apache.hadoop.hdfs.protocol.SnapshotException";
    pub const STANDBY: &str = "org.apache.hadoop.ipc.StandbyException";
    pub const UNSUPPORTED: &str = "java.lang.UnsupportedOperationException";
}

/// The result of one of Hadoop's calls.
pub type Outcome<T> = Result<T, Exception>;

/// A failed call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exception {
    /// One of the [`classes`].
    pub class: &'static str,
    /// For people.
    pub message: String,
}

impl Exception {
    /// An exception of this `class`.
    pub fn new(class: &'static str, message: impl Display) -> Self {
        Self { class, message: message.to_string() }
    }

    /// For a feature that HDFS has.
    pub fn unsupported(feature: impl Display) -> Self {
        Self::new(classes::UNSUPPORTED, format_args!("Verbline does not support {feature}"))
    }

    /// For a method that is not known at all.
    pub fn no_such_method(method: &str) -> Self {
        Self::new(classes::NO_SUCH_METHOD, format_args!("Verbline has no method {method:?} here"))
    }
}

/// The class that HDFS throws where Verbline has this `kind`.
pub fn class_of(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::NotFound | ErrorKind::IsDirectory => classes::NOT_FOUND,
        ErrorKind::AlreadyExists => classes::ALREADY_EXISTS,
        ErrorKind::NotDirectory => classes::PARENT_NOT_DIRECTORY,
        ErrorKind::NotEmpty => classes::NOT_EMPTY,
        ErrorKind::PermissionDenied => classes::ACCESS_CONTROL,
        ErrorKind::AnotherWriter => classes::ALREADY_BEING_CREATED,
        ErrorKind::LeaseLost => classes::LEASE_EXPIRED,
        ErrorKind::BadName => classes::INVALID_PATH,
        ErrorKind::InvalidArgument => classes::ILLEGAL_ARGUMENT,
        ErrorKind::SafeMode => classes::SAFE_MODE,
        ErrorKind::RetryLater => classes::RETRIABLE,
        ErrorKind::NotLeader => classes::STANDBY,
        _ => classes::IO,
    }
}

impl From<FsError> for Exception {
    fn from(error: FsError) -> Self {
        Self::new(class_of(error.kind()), error)
    }
}

impl From<prost::DecodeError> for Exception {
    fn from(error: prost::DecodeError) -> Self {
        Self::new(classes::IO, format_args!("the request is malformed: {error}"))
    }
}
