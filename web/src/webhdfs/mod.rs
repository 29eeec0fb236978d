//! WebHDFS: Hadoop's REST interface, with its JSON, status codes and redirects.

mod changes;
mod data;
mod error;
mod queries;
mod request;

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use verbline_client::{DatanodeReport, ErrorKind, Health};

use self::error::{Outcome, RemoteException};
use self::request::Request;
use crate::{Daemon, Site};

/// Hadoop's operations that there is no feature for.
const UNSUPPORTED: &[&str] = &[
    "ALLOWSNAPSHOT",
    "CANCELDELEGATIONTOKEN",
    "CONCAT",
    "CREATESNAPSHOT",
    "CREATESYMLINK",
    "DELETESNAPSHOT",
    "DISALLOWSNAPSHOT",
    "GETACLSTATUS",
    "GETALLSTORAGEPOLICY",
    "GETDELEGATIONTOKEN",
    "GETECPOLICY",
    "GETSTORAGEPOLICY",
    "GETTRASHROOT",
    "GETTRASHROOTS",
    "GETXATTRS",
    "LISTXATTRS",
    "MODIFYACLENTRIES",
    "REMOVEACL",
    "REMOVEXATTR",
    "RENEWDELEGATIONTOKEN",
    "SETACL",
    "SETECPOLICY",
    "SETQUOTA",
    "SETSTORAGEPOLICY",
    "SETXATTR",
    "TRUNCATE",
];

pub(crate) async fn handle(
    State(site): State<Arc<Site>>,
    http: axum::extract::Request,
) -> Response {
    let (head, body) = http.into_parts();
    let mut response = async { dispatch(&site, Request::admit(&site, head).await?, body).await }
        .await
        .into_response();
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
    match (request.head.method.as_str(), operation.as_str()) {
        ("GET", "OPEN" | "GETFILECHECKSUM") | ("PUT", "CREATE") | ("POST", "APPEND")
            if site.daemon == Daemon::Namenode =>
        {
            redirect(&request, &operation).await
        }
        ("GET", "OPEN") => data::open(site, &request).await,
        ("PUT", "CREATE") => data::create(site, request, body).await,
        ("POST", "APPEND") => data::append(site, request, body).await,
        ("GET", "GETFILECHECKSUM") => queries::checksum(&request).await,
        ("GET", "GETFILESTATUS" | "GETFILELINKSTATUS") => queries::status(&request).await,
        ("GET", "LISTSTATUS") => queries::list(&request).await,
        ("GET", "LISTSTATUS_BATCH") => queries::list_batch(&request).await,
        ("GET", "GETHOMEDIRECTORY") => queries::home(&request),
        ("GET", "GETCONTENTSUMMARY") => queries::summary(&request).await,
        ("GET", "GETQUOTAUSAGE") => queries::quota_usage(&request).await,
        ("GET", "GETSTATUS") => queries::space(&request).await,
        ("GET", "GETSERVERDEFAULTS") => queries::defaults(&site.config),
        ("GET", "CHECKACCESS") => queries::access(&request).await,
        ("GET", "GETFILEBLOCKLOCATIONS") => queries::locations(&request).await,
        ("PUT", "MKDIRS") => changes::make_directories(&request).await,
        ("PUT", "RENAME") => changes::rename(&request).await,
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

/// Sends the same request on to a datanode; for a read, to one that has its first byte. What would
/// fail there is refused here, before the client has begun to send.
async fn redirect(request: &Request, operation: &str) -> Outcome {
    let mut holders = Vec::new();
    match operation {
        "CREATE" => data::check_creatable(request).await?,
        "APPEND" => data::check_writable(request).await?,
        _ => {
            let offset = request.number::<u64>("offset")?.unwrap_or(0);
            let mut blocks = request.client.blocks(&request.path).await?.into_iter();
            holders.extend(
                blocks
                    .rfind(|block| block.offset <= offset)
                    .into_iter()
                    .flat_map(|first| first.holders),
            );
        }
    }
    let mut datanodes = request.client.cluster_report().await?.datanodes;
    fastrand::shuffle(&mut datanodes);
    let is_excluded = |node: &DatanodeReport| {
        request.text("excludedatanodes").is_some_and(|list| {
            list.split(',').any(|address| node.http_address.as_deref() == Some(address))
        })
    };
    let usable =
        datanodes.iter().filter(|node| node.health != Health::Dead && node.http_address.is_some());
    let best = usable
        .min_by_key(|node| (is_excluded(node), node.health, !holders.contains(&node.address)))
        .and_then(|node| node.http_address.as_ref());
    let address =
        best.ok_or_else(|| ErrorKind::Unavailable.because("no live datanode serves HTTP"))?;
    let location = format!(
        "http://{address}{}",
        request.head.uri.path_and_query().map_or("", |rest| rest.as_str())
    );
    Ok(match request.switch("noredirect")? {
        true => Json(serde_json::json!({ "Location": location })).into_response(),
        false => (StatusCode::TEMPORARY_REDIRECT, [(header::LOCATION, location)]).into_response(),
    })
}
