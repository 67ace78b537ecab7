//! Serves the web console: its files, which are part of the binary, and the Markdown that it draws.

mod markdown;

use axum::extract::Path;
use axum::http::{StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use include_dir::{Dir, include_dir};

use super::{guard, refusal};
use crate::{Daemon, aside};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console/app");
const MEDIA_TYPES: [(&str, &str); 6] = [
    (".html", "text/html; charset=utf-8"),
    (".js", "text/javascript; charset=utf-8"),
    (".css", "text/css; charset=utf-8"),
    (".svg", "image/svg+xml"),
    (".png", "image/png"),
    (".webmanifest", "application/manifest+json"),
];
/// The sign-in page is constant and can load no file, so its style is inline.
const SIGN_IN_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

/// None of them reads anything of a user's, so a guest may use them all.
pub(super) fn routes() -> Router<Daemon> {
    Router::new()
        .route("/", get(async || file("index.html")))
        .route("/app/{*name}", get(async |Path(name): Path<String>| file(&name)))
        .route("/sign-in", get(async || sign_in(StatusCode::OK)))
        .route("/api/console/markdown", post(parse))
}

/// Where a person comes in, the guard's refusal becomes the page that asks for a token.
pub(super) async fn invite(uri: Uri, response: Response) -> Response {
    match (response.status(), uri.path()) {
        (status @ StatusCode::UNAUTHORIZED, "/" | "/sign-in") => guard::harden(sign_in(status)),
        _ => response,
    }
}

fn sign_in(status: StatusCode) -> Response {
    let page = Html(include_str!("../../console/sign-in.html"));
    (status, [(header::CONTENT_SECURITY_POLICY, SIGN_IN_POLICY)], page).into_response()
}

fn file(name: &str) -> Response {
    match FILES.get_file(name).zip(MEDIA_TYPES.iter().find(|(extension, _)| name.ends_with(extension))) {
        Some((file, &(_, media))) => ([(header::CONTENT_TYPE, media)], file.contents()).into_response(),
        None => refusal(StatusCode::NOT_FOUND, "the console has no such file"),
    }
}

/// axum refuses a body of over 2 MB.
async fn parse(Json(texts): Json<Vec<String>>) -> Response {
    match aside(move || Ok(Vec::from_iter(texts.iter().map(|text| markdown::parse(text))))).await {
        Ok(trees) => Json(trees).into_response(),
        Err(error) => refusal(StatusCode::INTERNAL_SERVER_ERROR, error),
    }
}
