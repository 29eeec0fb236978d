//! WebHDFS: Hadoop's REST interface, with its JSON, status codes and redirects.

mod authentication;
mod changes;
mod create;
mod discard;
mod download;
mod exception;
mod locations;
mod queries;
mod redirect;
mod request;
mod upload;

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderValue, Method, header};
use axum::response::{IntoResponse, Response};

use self::exception::{Outcome, RemoteException};
use self::redirect::redirect;
use self::request::Request;
use crate::Daemon;
use crate::listener::Peer;
use crate::site::Site;

/// Hadoop's operations for features that Verbline lacks.
const UNSUPPORTED: &[&str] = &[
    "ALLOWSNAPSHOT",
    "CANCELDELEGATIONTOKEN",
    "CREATESNAPSHOT",
    "CREATESYMLINK",
    "DELETESNAPSHOT",
    "DISABLEECPOLICY",
    "DISALLOWSNAPSHOT",
    "ENABLEECPOLICY",
    "GETACLSTATUS",
    "GETALLSTORAGEPOLICY",
    "GETDELEGATIONTOKEN",
    "GETECCODECS",
    "GETECPOLICIES",
    "GETECPOLICY",
    "GETLINKTARGET",
    "GETSNAPSHOTDIFF",
    "GETSNAPSHOTDIFFLISTING",
    "GETSNAPSHOTLIST",
    "GETSNAPSHOTTABLEDIRECTORYLIST",
    "GETSTORAGEPOLICY",
    "GETTRASHROOTS",
    "GETXATTRS",
    "LISTXATTRS",
    "MODIFYACLENTRIES",
    "REMOVEACL",
    "REMOVEACLENTRIES",
    "REMOVEDEFAULTACL",
    "REMOVEXATTR",
    "RENAMESNAPSHOT",
    "RENEWDELEGATIONTOKEN",
    "SATISFYSTORAGEPOLICY",
    "SETACL",
    "SETECPOLICY",
    "SETQUOTA",
    "SETQUOTABYSTORAGETYPE",
    "SETSTORAGEPOLICY",
    "SETXATTR",
    "TRUNCATE",
    "UNSETECPOLICY",
    "UNSETSTORAGEPOLICY",
];

pub(crate) async fn handle(
    State(site): State<Arc<Site>>,
    Extension(peer): Extension<Peer>,
    http: axum::extract::Request,
) -> Response {
    let (head, body) = http.into_parts();
    let mut response = match Request::admit(&site, peer, head).await {
        Ok(request) => dispatch(&site, request, body).await.into_response(),
        Err(refusal) => refusal.into_response(),
    };
    // Whatever a file holds, no browser takes it for a page.
    for (name, value) in [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn dispatch(site: &Arc<Site>, request: Request, body: Body) -> Outcome {
    let operation = request.text("op").unwrap_or_default().to_ascii_uppercase();
    site.redirected_uploads.wait_until_begun(&request.client, &request.path, &operation).await;
    // HEAD is answered as GET is, and hyper leaves the body out.
    let method =
        if request.head.method == Method::HEAD { Method::GET } else { request.head.method.clone() };
    match (method.as_str(), operation.as_str()) {
        ("GET", "OPEN" | "GETFILECHECKSUM") | ("PUT", "CREATE") | ("POST", "APPEND")
            if site.daemon == Daemon::Namenode =>
        {
            redirect(site, &request, &operation).await
        }
        ("GET", "OPEN") => download::open(site, &request).await,
        ("PUT", "CREATE") => create::create(site, request, body).await,
        ("POST", "APPEND") => upload::append(site, request, body).await,
        ("GET", "GETFILECHECKSUM") => queries::checksum(&request).await,
        ("GET", "GETFILESTATUS" | "GETFILELINKSTATUS") => queries::status(&request).await,
        ("GET", "LISTSTATUS") => queries::list(&request).await,
        ("GET", "LISTSTATUS_BATCH") => queries::list_batch(&request).await,
        ("GET", "GETHOMEDIRECTORY") => queries::home(&request),
        ("GET", "GETTRASHROOT") => queries::trash_root(&request),
        ("GET", "GETCONTENTSUMMARY") => queries::summary(&request).await,
        ("GET", "GETQUOTAUSAGE") => queries::quota_usage(&request).await,
        ("GET", "GETSTATUS") => queries::space(&request).await,
        ("GET", "GETSERVERDEFAULTS") => queries::defaults(&request).await,
        ("GET", "CHECKACCESS") => queries::access(&request).await,
        ("GET", "GETFILEBLOCKLOCATIONS") => locations::block_locations(&request).await,
        ("GET", "GET_BLOCK_LOCATIONS") => locations::located_blocks(&request).await,
        ("PUT", "MKDIRS") => changes::make_directories(&request).await,
        ("PUT", "RENAME") => changes::rename(&request).await,
        ("POST", "CONCAT") => changes::concat(&request).await,
        ("DELETE", "DELETE") => changes::delete(&request).await,
        ("PUT", "SETPERMISSION") => changes::set_permission(&request).await,
        ("PUT", "SETOWNER") => changes::set_owner(&request).await,
        ("PUT", "SETTIMES") => changes::set_times(&request).await,
        ("PUT", "SETREPLICATION") => changes::set_replication(&request).await,
        (_, known) if UNSUPPORTED.contains(&known) => Err(RemoteException::unsupported(known)),
        (method, _) => Err(RemoteException::bad_parameter(
            "op",
            format_args!("{operation:?} is no operation of {method}"),
        )),
    }
}
