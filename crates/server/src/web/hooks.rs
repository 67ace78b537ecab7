//! Takes webhooks for experts. A signature stands in for the token, and each event is on disk before it is answered.

use std::num::NonZero;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use drover_expert::{Delivery, History, Refusal};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use serde_json::json;

use super::refusal;
use crate::{Daemon, lock};

/// The most that GitHub sends.
const LARGEST_BODY: usize = 25 << 20;
const A_SECOND: NonZero<u32> = NonZero::new(50).unwrap();
const BURST: NonZero<u32> = NonZero::new(200).unwrap();

struct Door {
    daemon: Daemon,
    rate: DefaultDirectRateLimiter,
    /// Opened by the first event. The lock also makes two deliveries of one event take turns.
    history: Mutex<Option<History>>,
}

pub(super) fn routes(daemon: Daemon) -> Router {
    let rate = RateLimiter::direct(Quota::per_second(A_SECOND).allow_burst(BURST));
    Router::new().route("/hooks/{expert}", post(take)).with_state(Arc::new(Door {
        daemon,
        rate,
        history: Mutex::default(),
    }))
}

async fn take(State(door): State<Arc<Door>>, Path(name): Path<String>, request: Request) -> Response {
    if door.rate.check().is_err() {
        return refusal(
            StatusCode::TOO_MANY_REQUESTS,
            format!("the daemon takes {A_SECOND} webhooks a second"),
        );
    }
    let (head, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, LARGEST_BODY).await else {
        return refusal(StatusCode::PAYLOAD_TOO_LARGE, "a webhook has at most 25 MB");
    };
    let stored = tokio::task::spawn_blocking(move || door.store(&name, &head.headers, &body)).await;
    stored.unwrap_or_else(|error| refusal(StatusCode::INTERNAL_SERVER_ERROR, error))
}

impl Door {
    fn store(&self, name: &str, headers: &HeaderMap, body: &Bytes) -> Response {
        let (hub, unsigned) =
            (&self.daemon.0, "no expert of this name has the secret that this was signed with");
        let expert = drover_expert::load(&hub.home).0.into_iter().find(|expert| expert.agent.name == name);
        let secret =
            expert.as_ref().and_then(|expert| hub.secrets.now().named_in(expert.secret.as_ref()?).pop());
        let Some((expert, (_, secret))) = expert.zip(secret) else {
            return refusal(StatusCode::UNAUTHORIZED, unsigned);
        };
        let delivery = match Delivery::verify(&secret, |name| headers.get(name)?.to_str().ok(), body) {
            Ok(delivery) => delivery,
            Err(Refusal::Unsigned) => return refusal(StatusCode::UNAUTHORIZED, unsigned),
            Err(Refusal::Malformed(reason)) => return refusal(StatusCode::BAD_REQUEST, reason),
        };
        let mut history = lock(&self.history);
        let opened = history.take().map_or_else(|| History::open(&hub.home), Ok);
        match opened.and_then(|opened| history.insert(opened).receive(&expert, &delivery)) {
            Ok(Some((run, is_new))) => {
                hub.events.notify_one();
                let answer = json!({"id": run.id, "state": run.ending.state, "duplicate": !is_new});
                (StatusCode::ACCEPTED, Json(answer)).into_response()
            }
            Ok(None) => refusal(StatusCode::TOO_MANY_REQUESTS, "too many events are waiting"),
            Err(error) => refusal(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }
}
