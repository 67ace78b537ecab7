//! Shows the machine's missions to a manager, and passes on their orders.

use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use drover_mission::{Missions, Stored};
use drover_protocol::{MissionOrder, Role};
use serde_json::json;

use super::refusal;
use crate::tokens::Caller;
use crate::{Daemon, aside};

const MANAGERS_ONLY: &str = "only a manager may see and steer missions";

pub(super) async fn list(State(daemon): State<Daemon>, Extension(caller): Extension<Caller>) -> Response {
    if caller.role < Role::Manager {
        return refusal(StatusCode::FORBIDDEN, MANAGERS_ONLY);
    }
    let views = aside(move || {
        Ok(Missions::new(&daemon.0.home).list(None).iter().map(Stored::view).collect::<Vec<_>>())
    });
    match views.await {
        Ok(missions) => Json(json!({"missions": missions})).into_response(),
        Err(error) => refusal(StatusCode::INTERNAL_SERVER_ERROR, error),
    }
}

pub(super) async fn order(
    State(daemon): State<Daemon>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    order: Result<Json<MissionOrder>, JsonRejection>,
) -> Response {
    if caller.role < Role::Manager {
        return refusal(StatusCode::FORBIDDEN, MANAGERS_ONLY);
    }
    match (Missions::new(&daemon.0.home).find(&id), order) {
        (_, Err(fault)) => refusal(fault.status(), fault.body_text()),
        (Err(error), _) => refusal(StatusCode::INTERNAL_SERVER_ERROR, error),
        (Ok(None), _) => refusal(StatusCode::NOT_FOUND, "there is no such mission"),
        (Ok(Some(mut stored)), Ok(Json(order))) => match stored.order_and_launch(order).await {
            Ok(()) => Json(stored.view()).into_response(),
            Err(reason) => refusal(StatusCode::CONFLICT, reason),
        },
    }
}
