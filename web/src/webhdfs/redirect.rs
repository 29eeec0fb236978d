//! The namenode's part in moving data: it sends the same request on to a datanode. What would fail
//! there is refused here, before the client has begun to send, and where every client looks for it.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use verbline_client::{DatanodeReport, ErrorKind, Health};

use super::exception::Outcome;
use super::request::Request;
use super::{create, download, upload};
use crate::Scheme;
use crate::redirected_uploads::UploadKind;
use crate::site::Site;

fn web_address(node: &DatanodeReport, scheme: Scheme) -> Option<&str> {
    match scheme {
        Scheme::Http => node.http_address.as_deref(),
        Scheme::Https => node.https_address.as_deref(),
    }
}

/// The datanodes that have the first byte of a read.
async fn first_holders(request: &Request) -> Outcome<Vec<String>> {
    let file = request.fetch_file_status().await?;
    // Only its datanodes know where a block that is being written ends.
    let length = if file.is_being_written { u64::MAX } else { file.length };
    let offset = download::offset_within(request, length)?;
    let asked = download::asked_range(&request.head.headers, length - offset);
    let offset = offset.saturating_add(asked.map_or(0, |range| range.start));
    let mut blocks = request.client.blocks_of(&file, offset..offset.saturating_add(1)).await?;
    Ok(blocks.pop().map_or(Vec::new(), |first| first.holders))
}

/// The web address of the best datanode, at random among equals. In order, it is one that the
/// client has not excluded, the healthiest, one that is not retiring, and one of the `holders`.
fn choose_datanode(
    request: &Request,
    mut datanodes: Vec<DatanodeReport>,
    holders: &[String],
) -> Option<String> {
    fastrand::shuffle(&mut datanodes);
    let excluded: Vec<_> =
        request.text("excludedatanodes").iter().flat_map(|list| list.split(',')).collect();
    let alive = datanodes.iter().filter(|node| node.health != Health::Dead);
    // Never by another scheme, or a token that came over TLS would go on in the clear.
    let usable = alive.filter_map(|node| Some((node, web_address(node, request.scheme)?)));
    let (_, address) = usable.min_by_key(|(node, address)| {
        let is_excluded = excluded.contains(address);
        let is_retiring = node.retirement.is_some();
        let lacks_block = !holders.contains(&node.address);
        (is_excluded, node.health, is_retiring, lacks_block)
    })?;
    Some(address.to_owned())
}

pub(super) async fn redirect(site: &Site, request: &Request, operation: &str) -> Outcome {
    let mut holders = Vec::new();
    match operation {
        "CREATE" => {
            create::Creation::check(request).await?;
            site.redirected_uploads.add(&request.path, UploadKind::Create);
        }
        "APPEND" => {
            let before = upload::check_appendable(request).await?;
            site.redirected_uploads.add(&request.path, UploadKind::Append { before });
        }
        _ => holders = first_holders(request).await?,
    }
    let datanodes = request.client.cluster_report().await?.datanodes;
    let scheme = request.scheme.name();
    let address = choose_datanode(request, datanodes, &holders).ok_or_else(|| {
        ErrorKind::Unavailable
            .because(format_args!("no live datanode serves {}", scheme.to_uppercase()))
    })?;
    let location = format!("{scheme}://{address}{}", request.redirect_path_and_query());
    if request.boolean("noredirect")?.unwrap_or(false) {
        return Ok(Json(serde_json::json!({ "Location": location })).into_response());
    }
    Ok((StatusCode::TEMPORARY_REDIRECT, [(header::LOCATION, location)]).into_response())
}
