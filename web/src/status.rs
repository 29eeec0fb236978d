//! The status page, its data, and `/health`. None of it names a file, so none needs a token.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde::Serialize;
use verbline_client::{ClusterReport, ErrorKind};

use crate::Site;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);
const SAMPLES: usize = 300;
const REPORT_TIME: Duration = Duration::from_secs(5);
const POLICY: &str = "default-src 'self'; frame-ancestors 'none'";
const ASSETS: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("../assets/index.html")),
    ("/status.css", "text/css", include_str!("../assets/status.css")),
    ("/status.js", "text/javascript; charset=utf-8", include_str!("../assets/status.js")),
];

/// Oldest first.
#[derive(Default)]
pub(crate) struct History(Mutex<VecDeque<Sample>>);

#[derive(Clone, Copy, Serialize)]
struct Sample {
    calls_per_s: f64,
    /// `None` if there were no calls.
    mean_ms: Option<f64>,
}

impl Site {
    pub(crate) async fn report(&self) -> verbline_client::Result<ClusterReport> {
        let asked = tokio::time::timeout(REPORT_TIME, self.hasty_client.cluster_report()).await;
        asked.map_err(|_| {
            ErrorKind::Unavailable
                .because(format_args!("the namenode has not answered within {REPORT_TIME:?}"))
        })?
    }
}

pub(crate) async fn keep_history(site: Arc<Site>) {
    let (mut calls, mut seconds, mut last) = (0, 0.0, Instant::now());
    loop {
        tokio::time::sleep(SAMPLE_INTERVAL).await;
        let totals = site
            .calls
            .totals()
            .into_iter()
            .fold((0, 0.0), |(calls, seconds), method| (calls + method.1, seconds + method.2));
        let new_calls = totals.0.saturating_sub(calls) as f64;
        let sample = Sample {
            calls_per_s: new_calls / last.elapsed().as_secs_f64(),
            mean_ms: (new_calls > 0.0).then(|| (totals.1 - seconds) * 1e3 / new_calls),
        };
        ((calls, seconds), last) = (totals, Instant::now());
        let mut history = site.history.0.lock();
        if history.len() == SAMPLES {
            history.pop_front();
        }
        history.push_back(sample);
    }
}

pub(crate) fn routes() -> Router<Arc<Site>> {
    ASSETS.into_iter().fold(
        Router::new().route("/status.json", get(data)),
        |routes, (path, kind, text)| {
            routes.route(
                path,
                get(move || async move {
                    (
                        [
                            (header::CONTENT_TYPE, kind),
                            (header::CONTENT_SECURITY_POLICY, POLICY),
                            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
                        ],
                        text,
                    )
                }),
            )
        },
    )
}

fn unavailable(error: impl std::fmt::Display) -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")).into_response()
}

async fn data(State(site): State<Arc<Site>>) -> Response {
    site.report().await.map_or_else(unavailable, |report| {
        let history = site.history.0.lock().clone();
        let page = serde_json::json!({
            "version": env!("CARGO_PKG_VERSION"),
            "cluster": report,
            "sample_seconds": SAMPLE_INTERVAL.as_secs(),
            "history": history,
        });
        Json(page).into_response()
    })
}

/// Either daemon is of use only while the namenode answers it, and a datanode only with a volume.
pub(crate) async fn health(State(site): State<Arc<Site>>) -> Response {
    let volumes = (site.volumes)();
    let sick = volumes.iter().filter(|volume| volume.sickness.is_some());
    let lines: String = sick.clone().map(|volume| format!("\n{volume}")).collect();
    if !volumes.is_empty() && sick.count() == volumes.len() {
        return unavailable(format_args!("no volume works{lines}"));
    }
    match site.report().await {
        Ok(report) => {
            let mode = if report.safe_mode.is_some() { ", in safe mode" } else { "" };
            let but = if lines.is_empty() { "" } else { ", but" };
            format!("ok{mode}{but}{lines}\n").into_response()
        }
        Err(error) => unavailable(format_args!("{error}{lines}")),
    }
}
