//! What flows have found out about repositories: readiness reports, and wikis for the console.

use std::path::PathBuf;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use drover_protocol::Role;
use drover_readiness::{CRITERIA, Reports};
use drover_wiki::Shelf;
use serde::Deserialize;
use serde_json::json;

use super::refusal;
use crate::tokens::Caller;
use crate::{Daemon, aside};

const USUAL_LIMIT: usize = 10;
const MOST_REPORTS: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    repo_id: Option<String>,
    limit: Option<usize>,
    start_after: Option<String>,
}

#[derive(Deserialize)]
struct Reading {
    folder: PathBuf,
    version: Option<String>,
    /// Asks for this file of the wiki, in place of its pages.
    picture: Option<String>,
}

pub(super) fn routes() -> Router<Daemon> {
    Router::new()
        .route("/api/organization/agent-readiness-reports", get(reports))
        .route("/api/console/criteria", get(async || Json(&*CRITERIA)))
        .route("/api/console/wiki", get(wiki))
        .route_layer(middleware::from_fn(bar_guests))
}

async fn bar_guests(Extension(caller): Extension<Caller>, request: Request, next: Next) -> Response {
    match caller.role {
        Role::Guest => refusal(StatusCode::FORBIDDEN, "a guest may only watch the shared session"),
        Role::Member | Role::Manager => next.run(request).await,
    }
}

async fn reports(State(daemon): State<Daemon>, query: Result<Query<Listing>, QueryRejection>) -> Response {
    let Query(Listing { repo_id, limit, start_after }) = match query {
        Ok(query) => query,
        Err(rejection) => return refusal(StatusCode::BAD_REQUEST, rejection.body_text()),
    };
    let limit = limit.unwrap_or(USUAL_LIMIT);
    if !(1..=MOST_REPORTS).contains(&limit) {
        return refusal(StatusCode::BAD_REQUEST, format!("limit must be from 1 to {MOST_REPORTS}"));
    }
    let list =
        move || Ok(Reports::new(&daemon.0.home).list(repo_id.as_deref(), start_after.as_deref(), limit));
    match aside(list).await {
        Ok(reports) => Json(json!({"reports": reports})).into_response(),
        Err(error) => refusal(StatusCode::INTERNAL_SERVER_ERROR, error),
    }
}

async fn wiki(Query(Reading { folder, version, picture }): Query<Reading>) -> Response {
    let root = folder.ancestors().find(|it| it.is_absolute() && it.join(".git").exists());
    let Some(root) = root.map(PathBuf::from) else {
        return Json(json!({"pages": [], "diagrams": [], "versions": []})).into_response();
    };
    if let Some(path) = picture {
        return match drover_wiki::picture(&root, version.as_deref(), &path).await {
            Some(bytes) => Json(STANDARD.encode(bytes)).into_response(),
            None => refusal(StatusCode::NOT_FOUND, "the wiki has no such picture"),
        };
    }
    let versions = drover_wiki::versions(&root).await;
    let shelf = match version {
        Some(commit) => Shelf::at(&root, &commit).await.map_err(|halt| halt.to_string()),
        None => aside(move || Ok(Shelf::read(&root, &|_| true))).await.map_err(|error| error.to_string()),
    };
    match shelf {
        Ok(Shelf { pages, .. }) => {
            let texts = pages.iter().map(|page| page.text.as_str());
            let diagrams: Vec<_> = texts.flat_map(drover_wiki::diagrams).collect();
            Json(json!({"pages": pages, "diagrams": diagrams, "versions": versions})).into_response()
        }
        Err(reason) => refusal(StatusCode::NOT_FOUND, reason),
    }
}
