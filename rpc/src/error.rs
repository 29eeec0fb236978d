//! Errors: a stable kind for programs, and a diagnosis for people.

use std::fmt::{self, Display};
use std::io;
use std::sync::Arc;

use crate::wire::{Malformed, Reader, put_text};

macro_rules! error_kinds {
    ($($(#[$doc:meta])* $name:ident = $code:literal,)*) => {
        /// What went wrong. Each kind travels between peers as a fixed code.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$doc])* $name = $code,)*
        }

        impl ErrorKind {
            pub(crate) fn from_code(code: u16) -> Self {
                match code {
                    $($code => Self::$name,)*
                    _ => Self::Other,
                }
            }
        }
    };
}

error_kinds! {
    /// A failure of the operating system.
    Other = 0,
    /// A setting or an address is not valid.
    InvalidSetting = 1,
    /// The address cannot be listened on.
    CannotListen = 2,

    /// The server's name does not resolve.
    UnknownHost = 10,
    /// Nothing listens at the address, or TCP cannot reach it.
    Unreachable = 11,
    /// The peer is some other program.
    NotVerbline = 12,
    /// The peers speak different versions of the protocol.
    VersionMismatch = 13,
    /// The peers do not hold the same secret, or the server does not take the client's key.
    AuthenticationFailed = 14,
    /// The peer did not finish the handshake in time.
    HandshakeTimedOut = 15,
    /// The peer sent something that the protocol does not allow.
    ProtocolViolation = 16,
    /// The peer closed the connection, or its process ended.
    ConnectionLost = 17,
    /// The peer stopped answering, although nothing was closed.
    PeerSilent = 18,
    /// A sealed message was changed, replayed, dropped or reordered on its way.
    SealBroken = 19,

    /// libibverbs cannot be loaded.
    LibraryMissing = 30,
    /// libibverbs has no provider for the device.
    ProviderMissing = 31,
    /// The kernel offers no verbs to programs.
    KernelUnsupported = 32,
    /// The files in `/dev/infiniband` are hidden or cannot be opened.
    DeviceFilesUnusable = 33,
    /// The host has no RDMA device.
    NoDevice = 34,
    /// The named device or port does not exist.
    NoSuchPort = 35,
    /// The port has no link.
    PortDown = 36,
    /// The port cannot carry a connection for another reason, such as a missing GID.
    PortUnusable = 37,
    /// RDMA is required, but the other end cannot or will not use it.
    PeerWithoutRdma = 38,
    /// No port at one end matches a port at the other.
    FabricMismatch = 39,
    /// The queue pair cannot be addressed to the peer: the move to RTR failed.
    NoRoute = 40,
    /// TCP reaches the peer, but RDMA packets do not.
    PathBlocked = 41,
    /// Small RDMA packets reach the peer, but full-size ones do not.
    LargePacketsDropped = 42,
    /// Too little memory may be locked.
    LockedMemory = 43,
    /// The RDMA device refused an operation.
    DeviceFailed = 44,
    /// A working RDMA path failed.
    PathFailed = 45,

    /// The call's deadline passed.
    DeadlineExceeded = 60,
    /// The server has no such method.
    UnknownMethod = 61,
    /// The arguments or the reply cannot be encoded, or are not what the method expects.
    BadMessage = 62,
    /// The message is over the size limit.
    TooLarge = 63,
    /// The server is at one of its limits.
    Overloaded = 64,
    /// The server is shutting down.
    ShuttingDown = 65,
    /// The method's handler panicked.
    HandlerPanicked = 66,
    /// A stream's source failed or panicked, or its call was given up.
    SourceFailed = 67,
    /// An interceptor has refused the call, or given it up; see [`Error::refusal`].
    Refused = 68,
    /// Bytes of a [`Region`](crate::Region) were not given up in time by whoever holds them.
    RegionHeld = 69,
}

impl ErrorKind {
    /// Whether the same call may well succeed a moment later, or at another server.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::UnknownHost
                | Self::Unreachable
                | Self::HandshakeTimedOut
                | Self::ConnectionLost
                | Self::PeerSilent
                | Self::PortDown
                | Self::NoRoute
                | Self::PathBlocked
                | Self::PathFailed
                | Self::Overloaded
                | Self::ShuttingDown
        )
    }
}

/// A failure of the library or of the network, as opposed to a service's own error.
///
/// The text is a diagnosis and may have several lines: what failed, the facts, what to try.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Arc<Details>);

/// Behind a pointer, so that a `Result` costs the calls that succeed next to nothing.
#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    may_have_run: bool,
    text: String,
    /// For [`ErrorKind::Refused`]: the encoded value that says why, if there is one.
    reason: Vec<u8>,
}

impl Error {
    /// Room for a diagnosis that lists many ports, within one frame.
    const MAX_WIRE_TEXT: usize = 3000;
    /// The bytes of a refusal's encoded reason: what that frame has left.
    pub(crate) const MAX_REASON: usize = 900;

    pub(crate) fn new(kind: ErrorKind, text: impl Display) -> Self {
        let text = text.to_string();
        Self(Arc::new(Details { kind, may_have_run: false, text, reason: Vec::new() }))
    }

    pub(crate) fn with_reason(mut self, reason: Vec<u8>) -> Self {
        Arc::make_mut(&mut self.0).reason = reason;
        self
    }

    pub(crate) fn reason(&self) -> &[u8] {
        &self.0.reason
    }

    pub(crate) fn invalid_setting(text: impl Display) -> Self {
        Self::new(ErrorKind::InvalidSetting, text)
    }

    pub(crate) fn violation(what: impl Display) -> Self {
        Self::new(ErrorKind::ProtocolViolation, format_args!("the peer broke the protocol: {what}"))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the server may have started the call's handler. If not, the call certainly had
    /// no effect and is safe to repeat.
    pub fn may_have_run(&self) -> bool {
        self.0.may_have_run
    }

    pub(crate) fn with_may_have_run(mut self, may_have_run: bool) -> Self {
        Arc::make_mut(&mut self.0).may_have_run = may_have_run;
        self
    }

    fn with_text(&self, text: String) -> Self {
        Self(Arc::new(Details { text, reason: self.0.reason.clone(), ..*self.0 }))
    }

    /// Puts `context` in front of the first line.
    pub(crate) fn within(self, context: impl Display) -> Self {
        self.with_text(format!("{context}: {self}"))
    }

    /// Adds an indented line.
    pub(crate) fn fact(self, line: impl Display) -> Self {
        self.with_text(format!("{self}\n  {line}"))
    }

    /// Adds the next thing to try.
    pub(crate) fn advice(self, advice: impl Display) -> Self {
        self.fact(format_args!("try: {advice}"))
    }

    pub(crate) fn headline(&self) -> &str {
        self.0.text.lines().next().unwrap_or_default()
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.extend((self.0.kind as u16).to_le_bytes());
        out.push(self.0.may_have_run.into());
        put_text(out, &self.0.text, Self::MAX_WIRE_TEXT);
        if self.0.kind == ErrorKind::Refused {
            out.extend((self.0.reason.len() as u16).to_le_bytes());
            out.extend(&self.0.reason);
        }
    }

    pub(crate) fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let kind = ErrorKind::from_code(reader.u16()?);
        let may_have_run = reader.u8()? != 0;
        let text = reader.paragraph()?;
        let reason = if kind == ErrorKind::Refused { reader.counted()? } else { &[] };
        if reason.len() > Self::MAX_REASON {
            return Err(Malformed("the reason of a refusal is too long"));
        }
        Ok(Self(Arc::new(Details { kind, may_have_run, text, reason: reason.to_vec() })))
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.text)
    }
}

impl fmt::Debug for Error {
    /// Keeps the diagnosis readable when `main` returns it or a test unwraps it.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}: {}", self.0.kind, self.0.text)
    }
}

impl std::error::Error for Error {}

/// With the nearest kind. [`io::Error::downcast`] gives the error back.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let kind = match error.kind() {
            InvalidSetting | TooLarge => io::ErrorKind::InvalidInput,
            Unreachable => io::ErrorKind::ConnectionRefused,
            UnknownHost | NoRoute | PathBlocked => io::ErrorKind::HostUnreachable,
            PortDown => io::ErrorKind::NetworkDown,
            AuthenticationFailed | Refused => io::ErrorKind::PermissionDenied,
            HandshakeTimedOut | PeerSilent | DeadlineExceeded => io::ErrorKind::TimedOut,
            ConnectionLost | PathFailed | ShuttingDown => io::ErrorKind::ConnectionAborted,
            NotVerbline | ProtocolViolation | SealBroken | BadMessage => io::ErrorKind::InvalidData,
            VersionMismatch | UnknownMethod => io::ErrorKind::Unsupported,
            Overloaded | RegionHeld => io::ErrorKind::ResourceBusy,
            LockedMemory => io::ErrorKind::OutOfMemory,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

impl From<Malformed> for Error {
    fn from(malformed: Malformed) -> Self {
        Self::violation(malformed)
    }
}

/// Why a call failed. It is a [`std::error::Error`], and so works with `?`, if `E` has `Debug`
/// and `Display`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallError<E> {
    /// The handler ran and returned this error.
    Service(E),
    /// The call did not get through, or its reply did not; see [`Error::may_have_run`].
    Rpc(Error),
}

impl<E> From<Error> for CallError<E> {
    fn from(error: Error) -> Self {
        Self::Rpc(error)
    }
}

impl<E: Display> Display for CallError<E> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service(error) => error.fmt(out),
            Self::Rpc(error) => Display::fmt(error, out),
        }
    }
}

impl<E: Display + fmt::Debug> std::error::Error for CallError<E> {}
