//! A request's user, path and parameters. It may hold a token, so it is never logged.

use std::collections::HashMap;
use std::str::FromStr;

use axum::http::request::Parts;
use percent_encoding::percent_decode_str;
use verbline_access::{Identifier, Refusal};
use verbline_client::{Client, ErrorKind, FileStatus};
use verbline_protocol::Origin;

use super::authentication::{TOKEN_HEADER, authenticate, bearer_token};
use super::exception::{Outcome, RemoteException};
use crate::Scheme;
use crate::listener::Peer;
use crate::site::Site;

pub(super) struct Request {
    pub head: Parts,
    /// Acts as the request's user.
    pub client: Client,
    /// Acts as the same user, even once the token is revoked, so that a broken upload can be
    /// removed.
    pub clean_up_client: Client,
    pub path: String,
    pub scheme: Scheme,
    token: Option<Identifier>,
    /// By their names in lower case.
    parameters: HashMap<String, String>,
}

fn encoded_path(head: &Parts) -> &str {
    head.uri.path().strip_prefix("/webhdfs/v1").unwrap_or_default()
}

/// Names are in lower case. As in Hadoop, an empty value counts as none, and the first of two
/// counts.
fn parse_query(head: &Parts) -> HashMap<String, String> {
    let mut parameters = HashMap::new();
    for (name, value) in form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()) {
        if !value.is_empty() {
            parameters.entry(name.to_ascii_lowercase()).or_insert(value.into_owned());
        }
    }
    parameters
}

/// As in HDFS. A name that a script has pasted into a URL must not lead to another directory.
fn check_no_dots(path: &str) -> Outcome<()> {
    match path.split('/').find(|name| matches!(*name, "." | "..")) {
        Some(name) => Err(ErrorKind::BadName
            .because(format_args!("Invalid path name {path}: it has {name:?} in it"))
            .into()),
        None => Ok(()),
    }
}

impl Request {
    /// Authenticates a request, and checks its path.
    pub async fn admit(site: &Site, peer: Peer, head: Parts) -> Outcome<Self> {
        if !site.serves_webhdfs {
            let refusal = "WebHDFS is turned off (dfs.webhdfs.enabled)";
            return Err(ErrorKind::PermissionDenied.because(refusal).into());
        }
        let parameters = parse_query(&head);
        let path = percent_decode_str(encoded_path(&head));
        let shown = path.clone().decode_utf8_lossy();
        let user = authenticate(site, peer, &head, &parameters, &shown).await?;
        let path =
            path.decode_utf8().map_err(|_| ErrorKind::BadName.because("the path is not UTF-8"))?;
        let path = format!("/{}", path.trim_matches('/'));
        check_no_dots(&path)?;
        let client = site.client.relaying(&user.name, user.origin);
        let origin = Origin { token_issued_ms: None, ..user.origin };
        let clean_up_client = site.client.relaying(&user.name, origin);
        Ok(Self {
            head,
            client,
            clean_up_client,
            path,
            scheme: peer.scheme,
            token: user.token,
            parameters,
        })
    }

    /// Completes once its token is revoked, which must end a transfer.
    pub fn revoked(&self, site: &Site) -> impl Future<Output = Refusal> + use<> {
        let revoked = match (&site.authority, &self.token) {
            (Some(authority), Some(token)) => Some(authority.revoked(token.clone())),
            _ => None,
        };
        async {
            match revoked {
                Some(revoked) => revoked.await,
                None => std::future::pending().await,
            }
        }
    }

    /// Asks the namenode about the request's path, which must be a file.
    pub async fn fetch_file_status(&self) -> Outcome<FileStatus> {
        let status = self.client.status(&self.path).await?;
        if status.is_directory {
            let text = format!("Path is not a file: {}", self.path);
            return Err(ErrorKind::IsDirectory.because(text).into());
        }
        Ok(status)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    /// The path and query with which to repeat this request at another host. Clients drop
    /// `Authorization` there, so its token moves into the query.
    pub fn redirect_path_and_query(&self) -> String {
        let original = self.head.uri.path_and_query().map_or("", |rest| rest.as_str());
        match bearer_token(&self.head) {
            Some(token) if !self.head.headers.contains_key(TOKEN_HEADER) => {
                let token = String::from_iter(form_urlencoded::byte_serialize(token.as_bytes()));
                format!("{original}&delegation={token}")
            }
            _ => original.to_owned(),
        }
    }

    /// The path as it came in the URL.
    pub fn encoded_path(&self) -> &str {
        encoded_path(&self.head)
    }

    pub fn destination(&self) -> Outcome<&str> {
        let path = self
            .text("destination")
            .ok_or_else(|| RemoteException::bad_parameter("destination", "it is missing"))?;
        check_no_dots(path)?;
        Ok(path)
    }

    pub fn sources(&self) -> Outcome<Vec<&str>> {
        let list = self
            .text("sources")
            .ok_or_else(|| RemoteException::bad_parameter("sources", "it is missing"))?;
        list.split(',').map(|path| check_no_dots(path).map(|()| path)).collect()
    }

    /// A list with commas, in upper case. Each of its words must be among `known`.
    pub fn flags(&self, name: &str, known: &[&str]) -> Outcome<Vec<String>> {
        let words = self.text(name).unwrap_or_default().split(',').map(str::trim);
        let flags: Vec<_> =
            words.filter(|word| !word.is_empty()).map(str::to_ascii_uppercase).collect();
        match flags.iter().find(|flag| !known.contains(&flag.as_str())) {
            Some(other) => Err(RemoteException::bad_parameter(
                name,
                format_args!("{other:?} is not one of {}", known.join(", ")),
            )),
            None => Ok(flags),
        }
    }

    fn parsed<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Outcome<Option<T>> {
        let Some(text) = self.text(name).filter(|text| *text != "null") else { return Ok(None) };
        match parse(text) {
            Some(value) => Ok(Some(value)),
            None => Err(RemoteException::bad_parameter(
                name,
                format_args!("{text:?} is not {expected}"),
            )),
        }
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Outcome<Option<T>> {
        self.parsed(name, "a number in its range", |text| text.parse().ok())
    }

    pub fn boolean(&self, name: &str) -> Outcome<Option<bool>> {
        self.parsed(name, "true or false", |text| text.to_ascii_lowercase().parse().ok())
    }

    /// The parameter `permission`.
    pub fn mode_or(&self, default: u16) -> Outcome<u16> {
        let parse = |text: &str| u16::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o1777);
        Ok(self.parsed("permission", "octal, up to 1777", parse)?.unwrap_or(default))
    }
}
