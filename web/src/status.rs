//! The status page, its data, and `/health`. None of it names a file, so none needs a token.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};

use crate::call_history::SAMPLE_INTERVAL;
use crate::site::Site;

const CONTENT_SECURITY_POLICY: &str = "default-src 'self'; frame-ancestors 'none'";

/// Those of the status page.
pub(crate) fn routes() -> Router<Arc<Site>> {
    let page = include_str!("../assets/index.html");
    let style = include_str!("../assets/status.css");
    let script = include_str!("../assets/status.js");
    Router::new()
        .route("/", asset("text/html; charset=utf-8", page))
        .route("/status.css", asset("text/css", style))
        .route("/status.js", asset("text/javascript; charset=utf-8", script))
        .route("/status.json", get(status_json))
}

fn asset(content_type: &'static str, text: &'static str) -> MethodRouter<Arc<Site>> {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    get(move || async move { (headers, text) })
}

fn unavailable(error: impl std::fmt::Display) -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")).into_response()
}

async fn status_json(State(site): State<Arc<Site>>) -> Response {
    let report = match site.fetch_cluster_report().await {
        Ok(report) => report,
        Err(error) => return unavailable(error),
    };
    let status = serde_json::json!({
        "version": env!("CARGO_PKG_VERSION"),
        "cluster": report,
        "sample_seconds": SAMPLE_INTERVAL.as_secs(),
        "history": site.call_history.samples(),
    });
    Json(status).into_response()
}

/// Either daemon is of use only while the namenode answers it, and a datanode only with a volume.
pub(crate) async fn health(State(site): State<Arc<Site>>) -> Response {
    let volumes = (site.volumes)();
    let sick = volumes.iter().filter(|volume| volume.fault.is_some());
    let lines: String = sick.clone().map(|volume| format!("\n{volume}")).collect();
    if !volumes.is_empty() && sick.count() == volumes.len() {
        return unavailable(format_args!("no volume works{lines}"));
    }
    match site.fetch_cluster_report().await {
        Ok(report) => {
            let mode = if report.safe_mode.is_some() { ", in safe mode" } else { "" };
            let but = if lines.is_empty() { "" } else { ", but" };
            format!("ok{mode}{but}{lines}\n").into_response()
        }
        Err(error) => unavailable(format_args!("{error}{lines}")),
    }
}
