//! A request's user, path and parameters. It may hold a token, so it is never logged.

use std::collections::HashMap;
use std::str::FromStr;
use std::time::SystemTime;

use axum::http::request::Parts;
use percent_encoding::percent_decode_str;
use verbline_client::{Client, ErrorKind};

use super::error::{Outcome, RemoteException};
use crate::Site;

/// As in Hadoop.
const ANONYMOUS: &str = "dr.who";

pub(super) struct Request {
    pub head: Parts,
    /// Acts as the request's user.
    pub client: Client,
    pub path: String,
    /// By their names in lower case.
    parameters: HashMap<String, String>,
}

impl Request {
    pub async fn admit(site: &Site, head: Parts) -> Outcome<Self> {
        let pairs = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
            .filter(|(_, value)| !value.is_empty());
        let parameters: HashMap<_, _> =
            pairs.map(|(name, value)| (name.to_ascii_lowercase(), value.into_owned())).collect();
        let user = match (&site.tokens, parameters.get("delegation")) {
            (Some(tokens), Some(token)) => {
                tokens.check(token, SystemTime::now()).map_err(RemoteException::unauthenticated)?
            }
            (Some(_), None) => {
                return Err(RemoteException::unauthenticated("this cluster needs a token"));
            }
            (None, _) if site.own.is_foreign(&head.headers) => {
                return Err(ErrorKind::PermissionDenied
                    .because("requests from web pages, or under an unknown host name, are refused")
                    .into());
            }
            (None, _) => parameters
                .get("doas")
                .or(parameters.get("user.name"))
                .map_or(ANONYMOUS, String::as_str)
                .to_owned(),
        };
        let path =
            percent_decode_str(head.uri.path().strip_prefix("/webhdfs/v1").unwrap_or_default())
                .decode_utf8()
                .map_err(|_| ErrorKind::BadName.because("the path is not UTF-8"))?;
        let path = format!("/{}", path.trim_matches('/'));
        Ok(Self { client: site.client().await?.as_user(&user), head, path, parameters })
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    fn parsed<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Outcome<Option<T>> {
        let given = self.text(name).filter(|text| *text != "null");
        given
            .map(|text| {
                parse(text).ok_or_else(|| {
                    RemoteException::bad_parameter(name, format_args!("{text:?} is not {expected}"))
                })
            })
            .transpose()
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Outcome<Option<T>> {
        self.parsed(name, "a number in its range", |text| text.parse().ok())
    }

    pub fn switch(&self, name: &str) -> Outcome<bool> {
        Ok(self
            .parsed(name, "true or false", |text| text.to_ascii_lowercase().parse().ok())?
            .unwrap_or(false))
    }

    pub fn mode(&self, default: u16) -> Outcome<u16> {
        Ok(self
            .parsed("permission", "octal, up to 1777", |text| {
                u16::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o1777)
            })?
            .unwrap_or(default))
    }
}
