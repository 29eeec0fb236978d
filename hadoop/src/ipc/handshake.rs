//! Finds out whom a connection speaks for.
//!
//! With a secret, a client proves a token by SASL, or gives the whole token as its user's name. Any
//! other is told, in the answer to its first call, how to get one.

use std::io;
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost::Message;
use verbline_access::TokenList;
use verbline_rpc::network::Place;

use super::frames::{CONTEXT_CALL_ID, Frame, FramedSocket, PING_CALL_ID, SASL_CALL_ID};
use super::service::Service;
use crate::digest_md5::{Challenge, REALM, Response};
use crate::messages::ipc::{ConnectionContext, Sasl, SaslAuth};
use crate::{Exception, Outcome, classes};

/// Of `SaslState`.
const SUCCESS: i32 = 0;
const NEGOTIATE: i32 = 1;

const HOW_TO_GET_A_TOKEN: &str = "make one with `verbline token USER --file FILE`, and set \
    HADOOP_TOKEN_FILE_LOCATION=FILE; or give the text of `verbline token USER` as the user's name";

fn bad_token(problem: impl std::fmt::Display) -> Exception {
    Exception::new(classes::INVALID_TOKEN, format_args!("{problem}; {HOW_TO_GET_A_TOKEN}"))
}

fn forged() -> Exception {
    bad_token("the token is damaged, or was made from another secret")
}

async fn next_frame(frames: &mut FramedSocket) -> io::Result<Frame> {
    frames.next().await?.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

/// Reads a connection up to its first call, and returns whom it speaks for.
///
/// A client sends the preamble, any SASL messages, and then its connection context. Each SASL
/// message is answered, and a refusal of one ends the connection. The context gets no answer, so a
/// client that is refused after it learns why from the answer to its first call. The caller bounds
/// the time of all this.
pub(super) async fn authenticate<S: Service>(
    service: &S,
    frames: &mut FramedSocket,
    address: IpAddr,
    place: &mut Place,
) -> io::Result<S::Identity> {
    frames.read_preamble().await?;
    let mut handshake = Handshake { service, address, challenge: None, proved: None };
    let context = loop {
        let Frame { header, body } = next_frame(frames).await?;
        match header.call_id {
            SASL_CALL_ID => match handshake.answer_sasl(Sasl::decode_length_delimited(body)?) {
                Ok(reply) => frames.answer(header, Ok(reply.encode_to_vec())).await?,
                Err(refusal) => {
                    frames.answer(header, Err(refusal.clone())).await?;
                    return Err(io::Error::other(refusal.message));
                }
            },
            CONTEXT_CALL_ID => break ConnectionContext::decode_length_delimited(body)?,
            _ => return Err(io::Error::other("it has made a call before saying who it is")),
        }
    };
    let stated = context.user.and_then(|user| user.effective_user).unwrap_or_default();
    let admitted = handshake.into_identity(stated).and_then(|identity| {
        place.admit().map_err(|full| Exception::new(classes::RETRIABLE, full))?;
        Ok(identity)
    });
    frames.allow_calls(service.gate().limits());
    match admitted {
        Ok(identity) => Ok(identity),
        Err(refusal) => Err(turn_away(frames, refusal).await),
    }
}

/// Answers the client's first call with the `refusal`, since clients show no other error.
async fn turn_away(frames: &mut FramedSocket, refusal: Exception) -> io::Error {
    let answer_first_call = async {
        loop {
            let Frame { header, .. } = next_frame(frames).await?;
            if header.call_id != PING_CALL_ID {
                return frames.answer(header, Err(refusal.clone())).await;
            }
        }
    };
    answer_first_call.await.err().unwrap_or_else(|| io::Error::other(refusal.message))
}

/// The state of SASL on one connection.
struct Handshake<'a, S: Service> {
    service: &'a S,
    address: IpAddr,
    /// The one that was offered last, until the client responds. Each serves only once.
    challenge: Option<Challenge>,
    /// Set once SASL has proved a token.
    proved: Option<S::Identity>,
}

impl<S: Service> Handshake<'_, S> {
    fn check_not_shut(&self) -> Outcome<()> {
        let shut = self.service.gate().why_shut();
        shut.map_or(Ok(()), |why| Err(Exception::new(classes::ACCESS_CONTROL, why)))
    }

    fn answer_sasl(&mut self, message: Sasl) -> Outcome<Sasl> {
        self.check_not_shut()?;
        if self.service.gate().authority.is_none() {
            // The client then goes on without its token.
            return Ok(Sasl { state: SUCCESS, ..Sasl::default() });
        }
        if message.state == NEGOTIATE {
            return self.offer_mechanisms();
        }
        let proof = self.check_response(message.token());
        let proof = proof.inspect_err(|_| self.service.note_stranger(self.address))?;
        Ok(Sasl { state: SUCCESS, token: Some(proof), auths: Vec::new() })
    }

    /// A client with no token for this cluster takes `SIMPLE`, and is then told what it lacks.
    fn offer_mechanisms(&mut self) -> Outcome<Sasl> {
        debug_assert!(self.service.gate().authority.is_some(), "a challenge needs the secret");
        let challenge = Challenge::new().map_err(|error| Exception::new(classes::IO, error))?;
        let token = SaslAuth {
            method: "TOKEN".into(),
            mechanism: "DIGEST-MD5".into(),
            protocol: Some(String::new()),
            server_id: Some(REALM.into()),
            challenge: Some(self.challenge.insert(challenge).to_bytes()),
        };
        let simple = SaslAuth { method: "SIMPLE".into(), ..SaslAuth::default() };
        Ok(Sasl { state: NEGOTIATE, token: None, auths: vec![token, simple] })
    }

    /// Returns the server's own proof.
    fn check_response(&mut self, response: &[u8]) -> Outcome<Vec<u8>> {
        let challenge = self.challenge.take().ok_or_else(forged)?;
        let response = Response::parse(response).ok_or_else(forged)?;
        let identifier = response.identifier().ok_or_else(forged)?;
        let (identity, password) = self.service.find_token(&identifier).map_err(|_| forged())?;
        let proof = challenge.verify(&response, &STANDARD.encode(password)).ok_or_else(forged)?;
        self.service.check_standing(&identity)?;
        self.proved = Some(identity);
        Ok(proof)
    }

    /// The `stated` name may be a token, so it must not appear in an error or in the log.
    fn into_identity(self, stated: String) -> Outcome<S::Identity> {
        self.check_not_shut()?;
        if self.service.gate().authority.is_none() {
            return Ok(self.service.believe(stated));
        }
        if let Some(identity) = self.proved {
            return Ok(identity);
        }
        self.check_name_as_token(&stated).inspect_err(|_| self.service.note_stranger(self.address))
    }

    fn check_name_as_token(&self, name: &str) -> Outcome<S::Identity> {
        let list = TokenList::from_text(name).map_err(|_| {
            let text = format_args!("this cluster needs a token; {HOW_TO_GET_A_TOKEN}");
            Exception::new(classes::ACCESS_CONTROL, text)
        })?;
        let authority = self.service.gate().authority.as_ref().ok_or_else(forged)?;
        let token = list.tokens().find(|token| authority.has_issued(token)).ok_or_else(forged)?;
        let (identity, _password) = self.service.find_token(&token.identifier.encode())?;
        self.service.check_standing(&identity)?;
        Ok(identity)
    }
}
