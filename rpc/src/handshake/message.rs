//! The handshake's messages. Each is a kind byte and its fields.

use std::time::Duration;

use crate::fabric::{Offering, Remark, RemarkKind};
use crate::seal::Proof;
use crate::transport::rdma::QueueParameters;
use crate::wire::{Malformed, Reader};
use crate::{Error, Limits, Sealing};

const HELLO: u8 = 1;
const REFUSAL: u8 = 2;
const PROOF: u8 = 3;
const TERMS: u8 = 4;
const ATTEMPT: u8 = 5;
const PARAMETERS: u8 = 6;
const STEP_DONE: u8 = 7;
const STEP_FAILED: u8 = 8;
const USE_TCP: u8 = 9;
const USE: u8 = 10;
const READY: u8 = 11;
const NOT_READY: u8 = 12;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum HandshakeMessage {
    Hello(Hello),
    /// Ends the handshake, at any point.
    Refusal(Error),
    /// With the identity of a client that has a key of its own. Otherwise that is empty.
    Proof(Proof, Vec<u8>),
    Terms(StatedTerms),
    Attempt(Proposal),
    /// A step of the attempt with this number.
    Progress(u16, StepReport),
    /// The client settles for TCP, for this reason.
    UseTcp(Error),
    /// The client keeps these attempts as its rails, in this order, and gives up all others.
    Use {
        attempts: Vec<u16>,
        remark: Option<Remark>,
    },
    /// The server's answer to `Use`: its rails can carry calls.
    Ready,
    /// Or they cannot, for this reason.
    NotReady(Error),
}

/// The client proposes a pair of ports.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Proposal {
    pub number: u16,
    /// Those of the client's and the server's candidate, in the lists that they have offered.
    pub indexes: [u8; 2],
    /// A trial is not used, however it ends.
    pub is_trial: bool,
    pub time_left: Duration,
    pub parameters: QueueParameters,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum StepReport {
    /// The server has joined the attempt.
    Parameters(QueueParameters),
    Done,
    /// Ends the attempt.
    Failed(Error),
}

impl Proposal {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.number.to_le_bytes());
        out.extend(self.indexes);
        out.push(self.is_trial.into());
        out.extend(u32::try_from(self.time_left.as_millis()).unwrap_or(u32::MAX).to_le_bytes());
        self.parameters.encode(out);
    }

    fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self {
            number: reader.u16()?,
            indexes: reader.array()?,
            is_trial: reader.u8()? != 0,
            time_left: Duration::from_millis(reader.u32()?.into()),
            parameters: QueueParameters::decode(reader)?,
        })
    }
}

fn encode_use(attempts: &[u16], remark: Option<&Remark>, out: &mut Vec<u8>) {
    out.push(attempts.len() as u8);
    out.extend(attempts.iter().flat_map(|number| number.to_le_bytes()));
    out.push(remark.map_or(0, |remark| remark.kind as u8 + 1));
    if let Some(remark) = remark {
        remark.cause.encode(out);
    }
}

fn decode_use(reader: &mut Reader<'_>) -> Result<HandshakeMessage, Malformed> {
    let attempts = (0..reader.u8()?).map(|_| reader.u16()).collect::<Result<_, _>>()?;
    let Some(kind) = reader.u8()?.checked_sub(1) else {
        return Ok(HandshakeMessage::Use { attempts, remark: None });
    };
    let kind = RemarkKind::ALL.get(usize::from(kind));
    let kind = *kind.ok_or(Malformed("a remark is of an unknown kind"))?;
    Ok(HandshakeMessage::Use {
        attempts,
        remark: Some(Remark { kind, cause: Error::decode(reader)? }),
    })
}

/// Its layout is the same in every version, so that any two releases can name each other's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Hello {
    pub version: u16,
    pub has_secret: bool,
    pub nonce: [u8; 32],
}

impl Hello {
    fn encode(&self, out: &mut Vec<u8>) {
        let version = self.version.to_le_bytes();
        out.extend([version, version, [0; 2], [0; 2]].as_flattened());
        out.push(self.has_secret.into());
        out.extend(self.nonce);
    }

    fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let version = reader.u16()?;
        let _padding = reader.bytes(6)?;
        Ok(Self { version, has_secret: reader.u8()? != 0, nonce: reader.array()? })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct StatedTerms {
    pub message_size: usize,
    pub calls: usize,
    pub sealing: Sealing,
    pub requires_rdma: bool,
    /// The RDMA ports that this end offers, or why it has none.
    pub ports: Result<Offering, Error>,
}

impl StatedTerms {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend((self.message_size as u32).to_le_bytes());
        out.extend((self.calls as u32).to_le_bytes());
        out.push(self.sealing as u8);
        out.push(self.requires_rdma.into());
        match &self.ports {
            Ok(offering) => offering.encode(out),
            Err(cause) => {
                out.push(0);
                cause.encode(out);
            }
        }
    }

    fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let message_size = reader.u32()? as usize;
        let calls = reader.u32()? as usize;
        if message_size < *Limits::MESSAGE_SIZES.start() || calls < *Limits::CALLS_IN_FLIGHT.start()
        {
            return Err(Malformed("its limits allow no call"));
        }
        let sealing = Sealing::LEVELS.get(usize::from(reader.u8()?));
        let sealing = *sealing.ok_or(Malformed("its level of sealing is unknown"))?;
        let requires_rdma = reader.u8()? != 0;
        let ports = match reader.u8()? {
            0 => Err(Error::decode(reader)?),
            count => Ok(Offering::decode(count, reader)?),
        };
        Ok(Self { message_size, calls, sealing, requires_rdma, ports })
    }
}

impl HandshakeMessage {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![self.kind()];
        match self {
            Self::Hello(hello) => hello.encode(&mut out),
            Self::Refusal(error) | Self::NotReady(error) | Self::UseTcp(error) => {
                error.encode(&mut out)
            }
            Self::Proof(proof, identity) => {
                out.extend(proof);
                out.extend((identity.len() as u16).to_le_bytes());
                out.extend(identity);
            }
            Self::Terms(terms) => terms.encode(&mut out),
            Self::Attempt(proposal) => proposal.encode(&mut out),
            Self::Progress(number, progress) => {
                out.extend(number.to_le_bytes());
                match progress {
                    StepReport::Parameters(parameters) => parameters.encode(&mut out),
                    StepReport::Done => {}
                    StepReport::Failed(cause) => cause.encode(&mut out),
                }
            }
            Self::Use { attempts, remark } => encode_use(attempts, remark.as_ref(), &mut out),
            Self::Ready => {}
        }
        out
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Hello(_) => HELLO,
            Self::Refusal(_) => REFUSAL,
            Self::Proof(..) => PROOF,
            Self::Terms(_) => TERMS,
            Self::Attempt(_) => ATTEMPT,
            Self::Progress(_, StepReport::Parameters(_)) => PARAMETERS,
            Self::Progress(_, StepReport::Done) => STEP_DONE,
            Self::Progress(_, StepReport::Failed(_)) => STEP_FAILED,
            Self::Use { .. } => USE,
            Self::Ready => READY,
            Self::NotReady(_) => NOT_READY,
            Self::UseTcp(_) => USE_TCP,
        }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let reader = &mut Reader::new(bytes);
        let message = match reader.u8()? {
            HELLO => Self::Hello(Hello::decode(reader)?),
            REFUSAL => Self::Refusal(Error::decode(reader)?),
            PROOF => {
                let proof = reader.array()?;
                let length = reader.u16()?;
                Self::Proof(proof, reader.bytes(length.into())?.to_vec())
            }
            TERMS => Self::Terms(StatedTerms::decode(reader)?),
            ATTEMPT => Self::Attempt(Proposal::decode(reader)?),
            PARAMETERS => Self::Progress(
                reader.u16()?,
                StepReport::Parameters(QueueParameters::decode(reader)?),
            ),
            STEP_DONE => Self::Progress(reader.u16()?, StepReport::Done),
            STEP_FAILED => {
                Self::Progress(reader.u16()?, StepReport::Failed(Error::decode(reader)?))
            }
            USE => decode_use(reader)?,
            READY => Self::Ready,
            NOT_READY => Self::NotReady(Error::decode(reader)?),
            USE_TCP => Self::UseTcp(Error::decode(reader)?),
            _ => return Err(Malformed("a handshake message is of an unknown kind")),
        };
        reader.end()?;
        Ok(message)
    }

    /// The error for this message coming out of turn.
    pub fn unexpected(&self) -> Error {
        Error::violation(format_args!(
            "a handshake message of kind {} came out of turn",
            self.kind()
        ))
    }
}
