//! Finds out whose a request is. Each one that is turned away goes to the audit log.

use std::collections::HashMap;

use axum::http::header;
use axum::http::request::Parts;
use verbline_access::{Authority, Identifier, Refusal, TokenList};
use verbline_client::ErrorKind;
use verbline_protocol::{Door, Origin, Stranger};

use super::exception::{Outcome, RemoteException};
use crate::listener::Peer;
use crate::site::Site;

/// As in Hadoop.
const ANONYMOUS: &str = "dr.who";
/// Hadoop's own header for a token. Unlike `Authorization`, clients keep it across a redirect.
pub(super) const TOKEN_HEADER: &str = "x-hadoop-delegation-token";

pub(super) struct User {
    pub name: String,
    pub origin: Origin,
    pub token: Option<Identifier>,
}

struct Identity {
    name: String,
    token: Option<Identifier>,
}

struct TurnedAway {
    answer: RemoteException,
    /// For the audit log: the user of a genuine token that has expired or been revoked.
    user: Option<String>,
}

/// The token in `Authorization: Bearer TOKEN`.
pub(super) fn bearer_token(head: &Parts) -> Option<&str> {
    let (scheme, token) =
        head.headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

fn check_token(authority: &Authority, text: Option<&str>) -> Result<Identifier, TurnedAway> {
    let stranger = |problem: &str| TurnedAway {
        answer: RemoteException::unauthenticated(problem),
        user: None,
    };
    let text = text.ok_or_else(|| stranger("this cluster needs a token"))?;
    let list = TokenList::from_text(text).map_err(|problem| stranger(&problem.to_string()))?;
    list.tokens().try_for_each(|token| authority.check(token)).map_err(|refusal| {
        let answer = stranger(&refusal.to_string());
        match refusal {
            Refusal::Forged => answer,
            Refusal::Expired(token) | Refusal::Revoked(token) => {
                TurnedAway { user: Some(token.user), ..answer }
            }
        }
    })?;
    Ok(list.choose(&[]).identifier)
}

/// Who is calling, and by which token. With no `authority`, the stated name is believed.
fn identify(
    site: &Site,
    head: &Parts,
    parameters: &HashMap<String, String>,
) -> Result<Identity, TurnedAway> {
    if let Some(authority) = &site.authority {
        let text = (parameters.get("delegation").map(String::as_str))
            .or_else(|| head.headers.get(TOKEN_HEADER)?.to_str().ok())
            .or_else(|| bearer_token(head));
        let token = check_token(authority, text)?;
        return Ok(Identity { name: token.user.clone(), token: Some(token) });
    }
    if site.cross_site.is_foreign(&head.headers) {
        let refusal = "requests from web pages, or under an unknown host name, are refused";
        let answer = ErrorKind::PermissionDenied.because(refusal).into();
        return Err(TurnedAway { answer, user: None });
    }
    let stated = parameters.get("doas").or(parameters.get("user.name"));
    Ok(Identity { name: stated.map_or(ANONYMOUS, String::as_str).into(), token: None })
}

pub(super) async fn authenticate(
    site: &Site,
    peer: Peer,
    head: &Parts,
    parameters: &HashMap<String, String>,
    path: &str,
) -> Outcome<User> {
    let door = Door::WebHdfs;
    let address = peer.address;
    match identify(site, head, parameters) {
        Ok(Identity { name, token }) => {
            if let Some(authority) = &site.authority {
                authority.check_revocations_known()?;
            }
            let token_issued_ms = token.as_ref().map(|token| token.issued_ms);
            let origin = Origin { door, address, has_token: token.is_some(), token_issued_ms };
            Ok(User { name, origin, token })
        }
        Err(TurnedAway { answer, user }) => {
            let stranger = Stranger { door, address, user, path: Some(path.into()) };
            if let Err(error) = site.client_without_retries.audit_stranger(stranger).await {
                tracing::warn!("the audit log lacks a refused request from {address}: {error}");
            }
            Err(answer)
        }
    }
}
