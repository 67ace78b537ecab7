//! `/api/v1/analytics/KIND`: a manager gets everyone's figures, and a member their own.

use std::sync::Mutex;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use drover_analytics::{Error, Params};
use drover_protocol::Role;

use super::refusal;
use crate::tokens::Caller;
use crate::{Daemon, aside, lock};

/// Reports take turns, so that several which are asked for at once read a changed log only once.
static TURN: Mutex<()> = Mutex::new(());

pub(super) async fn report(
    State(daemon): State<Daemon>,
    Extension(caller): Extension<Caller>,
    Path(kind): Path<String>,
    params: Result<Query<Params>, QueryRejection>,
) -> Response {
    let only_user = match caller.role {
        Role::Guest => return refusal(StatusCode::FORBIDDEN, "a guest may only watch the shared session"),
        Role::Member => Some(caller.user),
        Role::Manager => None,
    };
    let Query(params) = match params {
        Ok(params) => params,
        Err(rejection) => return refusal(StatusCode::BAD_REQUEST, rejection.body_text()),
    };
    let report = aside(move || {
        let _turn = lock(&TURN);
        Ok(drover_analytics::report(&daemon.0.home, &kind, &params, only_user.as_deref()))
    });
    match report.await {
        Ok(Ok(report)) => Json(report).into_response(),
        Ok(Err(error @ Error::UnknownKind(_))) => refusal(StatusCode::NOT_FOUND, error),
        Ok(Err(error @ Error::BadParameter(_))) => refusal(StatusCode::BAD_REQUEST, error),
        Ok(Err(error @ Error::Unreadable { .. })) => refusal(StatusCode::INTERNAL_SERVER_ERROR, error),
        Err(error) => refusal(StatusCode::INTERNAL_SERVER_ERROR, error),
    }
}
