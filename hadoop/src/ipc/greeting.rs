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

use super::Service;
use super::frames::{CONTEXT, Frame, Frames, PING, SASL};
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

async fn next_frame(frames: &mut Frames) -> io::Result<Frame> {
    frames.next().await?.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

pub(super) async fn greet<S: Service>(
    service: &S,
    frames: &mut Frames,
    address: IpAddr,
    place: &mut Place,
) -> io::Result<S::Identity> {
    frames.read_preamble().await?;
    let mut greeting = Greeting { service, address, challenge: None, proved: None };
    let context = loop {
        let Frame { header, body } = next_frame(frames).await?;
        match header.call_id {
            SASL => match greeting.step(Sasl::decode_length_delimited(body)?) {
                Ok(reply) => frames.answer(header, Ok(reply.encode_to_vec())).await?,
                Err(refusal) => {
                    frames.answer(header, Err(refusal.clone())).await?;
                    return Err(io::Error::other(refusal.message));
                }
            },
            CONTEXT => break ConnectionContext::decode_length_delimited(body)?,
            _ => return Err(io::Error::other("it has made a call before saying who it is")),
        }
    };
    let stated = context.user.and_then(|user| user.effective_user).unwrap_or_default();
    let admitted = greeting.conclude(stated).and_then(|identity| {
        place.admit().map_err(|full| Exception::new(classes::RETRIABLE, full))?;
        Ok(identity)
    });
    frames.allow_calls(service.gate().limits());
    match admitted {
        Ok(identity) => Ok(identity),
        Err(refusal) => Err(turn_away(frames, refusal).await),
    }
}

/// Clients report only what answers a call.
async fn turn_away(frames: &mut Frames, refusal: Exception) -> io::Error {
    let answer_first_call = async {
        loop {
            let Frame { header, .. } = next_frame(frames).await?;
            if header.call_id != PING {
                return frames.answer(header, Err(refusal.clone())).await;
            }
        }
    };
    answer_first_call.await.err().unwrap_or_else(|| io::Error::other(refusal.message))
}

struct Greeting<'a, S: Service> {
    service: &'a S,
    address: IpAddr,
    /// Until it is answered.
    challenge: Option<Challenge>,
    proved: Option<S::Identity>,
}

impl<S: Service> Greeting<'_, S> {
    fn check_open(&self) -> Outcome<()> {
        let shut = self.service.gate().why_shut();
        shut.map_or(Ok(()), |why| Err(Exception::new(classes::ACCESS_CONTROL, why)))
    }

    fn step(&mut self, message: Sasl) -> Outcome<Sasl> {
        self.check_open()?;
        if self.service.gate().authority.is_none() {
            // The client then goes on without its token.
            return Ok(Sasl { state: SUCCESS, ..Sasl::default() });
        }
        if message.state == NEGOTIATE {
            return self.offer();
        }
        let proof = self.check_response(message.token());
        let proof = proof.inspect_err(|_| self.service.note_stranger(self.address))?;
        Ok(Sasl { state: SUCCESS, token: Some(proof), auths: Vec::new() })
    }

    /// A client with no token for this cluster takes the second offer, and so learns what it lacks.
    fn offer(&mut self) -> Outcome<Sasl> {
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

    /// The `stated` name may be a token, so nothing repeats it.
    fn conclude(self, stated: String) -> Outcome<S::Identity> {
        self.check_open()?;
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
        let authority = self.service.gate().authority.as_ref();
        let mut tokens = list.tokens();
        let own = tokens.find(|token| authority.is_some_and(|own| own.has_issued(token)));
        let (identity, _) =
            self.service.find_token(&own.ok_or_else(forged)?.identifier.encode())?;
        self.service.check_standing(&identity).map(|()| identity)
    }
}
