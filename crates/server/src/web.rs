//! The HTTP routes. [`guard`] stands before all of them but [`hooks`].

mod analytics;
mod console;
mod guard;
mod hooks;
mod missions;
pub(crate) mod relay;
mod repositories;

use std::io;

use axum::extract::ws::{Message, WebSocket};
use axum::extract::{State, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Extension, Json, Router, middleware};
use drover_sdk::wire::{self, Transport};
use futures_util::{SinkExt, StreamExt, future};
use serde_json::json;
use tokio::net::TcpListener;

use self::guard::Guard;
use crate::tokens::Caller;
use crate::{Daemon, LONGEST_MESSAGE, connection};

pub(crate) async fn serve(daemon: Daemon, listener: TcpListener, hosts: Vec<String>) -> io::Result<()> {
    let guard = Guard::new(daemon.0.tokens.clone(), hosts, listener.local_addr()?.port());
    let routes = Router::new()
        .route("/api/v1/missions", get(missions::list))
        .route("/api/v1/missions/{id}/orders", post(missions::order))
        .route("/rpc", get(upgrade))
        .route("/api/v1/analytics/{kind}", get(analytics::report))
        .route("/api/v1/schema", get(async || Json(drover_protocol::schema())))
        .merge(console::routes())
        .merge(repositories::routes())
        .fallback(async || refusal(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(middleware::from_fn_with_state(guard, guard::check))
        .layer(middleware::map_response(console::invite))
        .with_state(daemon.clone())
        .merge(hooks::routes(daemon));
    axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).await
}

fn refusal(status: StatusCode, detail: impl ToString) -> Response {
    let body =
        json!({"title": status.canonical_reason(), "status": status.as_u16(), "detail": detail.to_string()});
    (status, Json(body)).into_response()
}

async fn upgrade(
    State(daemon): State<Daemon>,
    Extension(caller): Extension<Caller>,
    upgrade: WebSocketUpgrade,
) -> Response {
    let upgrade = upgrade
        .protocols([guard::SUBPROTOCOL])
        .max_message_size(LONGEST_MESSAGE)
        .max_frame_size(LONGEST_MESSAGE);
    upgrade.on_upgrade(|socket| connection::serve(daemon.0, frames(socket), caller))
}

fn frames(socket: WebSocket) -> Transport {
    let (outgoing, incoming) = socket.split();
    let incoming = incoming.filter_map(|message| {
        future::ready(match message {
            Ok(Message::Text(text)) => Some(Ok(text.to_string())),
            Ok(Message::Binary(_)) => Some(Err(drover_sdk::Error::failed("a message is a text frame"))),
            Ok(_) => None,
            // Any other fault leaves nobody to tell.
            Err(_) => Some(Err(wire::too_long(LONGEST_MESSAGE))),
        })
    });
    let outgoing = outgoing.sink_map_err(drop).with(|text: String| future::ok(Message::text(text)));
    Transport { incoming: Box::pin(incoming), outgoing: Box::pin(outgoing) }
}
