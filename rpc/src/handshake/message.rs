//! The handshake's messages. Each is a kind byte and its fields.

use std::time::Duration;

use crate::fabric::Candidate;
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

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Message {
    Hello(Hello),
    /// Ends the handshake, at any point.
    Refusal(Error),
    Proof(Proof),
    Terms(Terms),
    /// The client proposes a pair of ports, by their places in the two lists.
    Attempt {
        client: u8,
        server: u8,
        time_left: Duration,
        parameters: QueueParameters,
    },
    Parameters(QueueParameters),
    StepDone,
    /// Ends one attempt.
    StepFailed(Error),
    /// The client settles for TCP, for this reason.
    UseTcp(Error),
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
pub(crate) struct Terms {
    pub message_size: usize,
    pub calls: usize,
    pub sealing: Sealing,
    pub requires_rdma: bool,
    /// Best first and never empty, or why there are none.
    pub ports: Result<Vec<Candidate>, Error>,
}

impl Terms {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend((self.message_size as u32).to_le_bytes());
        out.extend((self.calls as u32).to_le_bytes());
        out.push(self.sealing as u8);
        out.push(self.requires_rdma.into());
        match &self.ports {
            Ok(ports) => {
                out.push(ports.len() as u8);
                ports.iter().for_each(|port| port.encode(out));
            }
            Err(cause) => {
                out.push(0);
                cause.encode(out);
            }
        }
    }

    fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (message_size, calls) = (reader.u32()? as usize, reader.u32()? as usize);
        if message_size < *Limits::MESSAGE_SIZES.start() || calls < *Limits::CALLS_IN_FLIGHT.start()
        {
            return Err(Malformed("its limits allow no call"));
        }
        let sealing = Sealing::LEVELS.get(usize::from(reader.u8()?));
        let sealing = *sealing.ok_or(Malformed("its level of sealing is unknown"))?;
        let requires_rdma = reader.u8()? != 0;
        let ports = match reader.u8()? {
            0 => Err(Error::decode(reader)?),
            count => Ok((0..count).map(|_| Candidate::decode(reader)).collect::<Result<_, _>>()?),
        };
        Ok(Self { message_size, calls, sealing, requires_rdma, ports })
    }
}

impl Message {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![self.kind()];
        match self {
            Self::Hello(hello) => hello.encode(&mut out),
            Self::Refusal(error) | Self::StepFailed(error) | Self::UseTcp(error) => {
                error.encode(&mut out)
            }
            Self::Proof(proof) => out.extend(proof),
            Self::Terms(terms) => terms.encode(&mut out),
            Self::Attempt { client, server, time_left, parameters } => {
                out.extend([client, server]);
                out.extend(u32::try_from(time_left.as_millis()).unwrap_or(u32::MAX).to_le_bytes());
                parameters.encode(&mut out);
            }
            Self::Parameters(parameters) => parameters.encode(&mut out),
            Self::StepDone => {}
        }
        out
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Hello(_) => HELLO,
            Self::Refusal(_) => REFUSAL,
            Self::Proof(_) => PROOF,
            Self::Terms(_) => TERMS,
            Self::Attempt { .. } => ATTEMPT,
            Self::Parameters(_) => PARAMETERS,
            Self::StepDone => STEP_DONE,
            Self::StepFailed(_) => STEP_FAILED,
            Self::UseTcp(_) => USE_TCP,
        }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let reader = &mut Reader::new(bytes);
        let message = match reader.u8()? {
            HELLO => Self::Hello(Hello::decode(reader)?),
            REFUSAL => Self::Refusal(Error::decode(reader)?),
            PROOF => Self::Proof(reader.array()?),
            TERMS => Self::Terms(Terms::decode(reader)?),
            ATTEMPT => Self::Attempt {
                client: reader.u8()?,
                server: reader.u8()?,
                time_left: Duration::from_millis(reader.u32()?.into()),
                parameters: QueueParameters::decode(reader)?,
            },
            PARAMETERS => Self::Parameters(QueueParameters::decode(reader)?),
            STEP_DONE => Self::StepDone,
            STEP_FAILED => Self::StepFailed(Error::decode(reader)?),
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
