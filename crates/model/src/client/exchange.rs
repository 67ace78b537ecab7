//! One try: a request, and its stream read to the terminal event.

use std::sync::OnceLock;
use std::time::Duration;

use drover_protocol::Reply;
use reqwest::Response;
use reqwest::header::{ACCEPT, HeaderValue};
use serde_json::Value;
use tokio::time::timeout;

use crate::body::Body;
use crate::failure::{Complaint, Failure, Trouble};
use crate::frames::Frames;
use crate::model::Model;
use crate::transport::read_up_to;
use crate::wire::{Flow, Reader, Sink, Wire};

/// Of event data. A token can cost a few hundred bytes, so this is still several times the longest reply.
const LARGEST_REPLY: usize = 64 << 20;
const LARGEST_ERROR: usize = 64 << 10;
/// How long to wait for what is not needed: usage after a finish reason, or the end of a response.
const GRACE: Duration = Duration::from_secs(5);

/// Sees each event of the stream, for what a [`Reply`] does not keep.
pub(super) type Watch<'a> = &'a (dyn Fn(&Value) + Sync);

pub(super) struct Exchange<'a> {
    pub(super) model: &'a Model,
    pub(super) body: &'a Body,
    pub(super) idle: Duration,
    pub(super) watch: Watch<'a>,
    /// The model that the stream names.
    pub(super) named: OnceLock<String>,
}

impl Exchange<'_> {
    pub(super) async fn run(&self, http: &reqwest::Client, progress: Sink<'_>) -> Result<Reply, Failure> {
        self.receive(self.send(http).await?, progress).await
    }

    pub(super) async fn receive(&self, mut response: Response, progress: Sink<'_>) -> Result<Reply, Failure> {
        let mut reader = self.model.wire().reader(self.model);
        self.read(&mut response, &mut *reader, progress).await?;
        // A connection is reused only if its response was read to the end, which nobody needs to wait for.
        tokio::spawn(timeout(GRACE, read_up_to(response, LARGEST_ERROR)));
        // A dated snapshot of the model that was asked is that model.
        let served_by = self
            .named
            .get()
            .filter(|id| {
                !id.is_empty() && !id.starts_with(self.model.id().split('@').next().unwrap_or_default())
            })
            .cloned();
        Ok(Reply { served_by, ..reader.finish() })
    }

    async fn send(&self, http: &reqwest::Client) -> Result<Response, Failure> {
        let Self { model, body, idle, .. } = *self;
        let mut response = self.post(http).await?;
        // A helper's key may be withdrawn before its time is up.
        if let Some(helper) = model.endpoint.helper().filter(|_| response.status() == 401) {
            helper.expire();
            response = self.post(http).await?;
        }
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = timeout(idle.min(GRACE), read_up_to(response, LARGEST_ERROR)).await.unwrap_or_default();
        Err(Complaint::of_response(status, &headers, &text).judge(model, body))
    }

    async fn post(&self, http: &reqwest::Client) -> Result<Response, Failure> {
        let Self { model, body, idle, .. } = *self;
        if let Some(helper) = model.endpoint.helper() {
            helper.key().await.map_err(Failure::fatal)?;
        }
        let mut request = model.endpoint.request(http, model.url(), Some(body.shared_bytes()));
        let is_binary = model.wire() == Wire::Converse;
        request = request.header(
            ACCEPT,
            if is_binary { "application/vnd.amazon.eventstream" } else { "text/event-stream" },
        );
        if let Some(account) = &model.endpoint.account {
            request = account.authorise(request, &model.url(), body.bytes()).await.map_err(Failure::fatal)?;
        }
        if let (Some(name), Ok(key)) = (model.dialect.session_header, HeaderValue::from_str(&body.cache_key))
        {
            request = request.header(name, key);
        }
        tracing::debug!(model = model.name(), bytes = body.bytes().len(), "sending a model request");
        let response = timeout(idle, request.send()).await.map_err(|_| self.silent())?;
        response.map_err(|error| Failure::of_transport(error, model))
    }

    async fn read(
        &self,
        response: &mut Response,
        reader: &mut dyn Reader,
        progress: Sink<'_>,
    ) -> Result<(), Failure> {
        let mut events = Frames::of(self.model.wire());
        let mut data_bytes = 0;
        // What came before any event, in case the response is no stream at all.
        let mut opening = Vec::new();
        loop {
            let whole = reader.may_end(false);
            let chunk =
                match timeout(if whole { self.idle.min(GRACE) } else { self.idle }, response.chunk()).await {
                    Ok(Ok(Some(chunk))) => chunk,
                    Ok(Ok(None)) => break,
                    _ if whole => return Ok(()),
                    Ok(Err(error)) => return Err(Failure::of_transport(error, self.model)),
                    Err(_) => return Err(self.silent()),
                };
            if data_bytes == 0 && opening.len() < LARGEST_ERROR {
                opening.extend_from_slice(&chunk);
            }
            let mut input = &chunk[..];
            while let Some(data) = events.next(&mut input) {
                data_bytes += data.len();
                if self.event(&data, reader, progress)? {
                    return Ok(());
                }
            }
            if events.is_oversized() || data_bytes > LARGEST_REPLY {
                let server = &self.model.endpoint;
                return Err(Failure::fatal(format!(
                    "{server} sent far more than any reply holds. Check the server."
                )));
            }
        }
        if self.event(&events.rest(), reader, progress)? || reader.may_end(true) {
            return Ok(());
        }
        Err(if data_bytes == 0 { self.not_a_stream(&opening) } else { self.cut() })
    }

    /// Whether the event ends the reply.
    fn event(&self, data: &[u8], reader: &mut dyn Reader, progress: Sink<'_>) -> Result<bool, Failure> {
        if data == b"[DONE]" {
            return if self.model.wire() == Wire::Chat { Ok(true) } else { Err(self.cut()) };
        }
        let text = String::from_utf8_lossy(data);
        let flow = match serde_json::from_str::<Value>(&text) {
            Ok(mut event) if !event["error"].is_null() => Flow::Failed(event["error"].take()),
            Ok(event) if event["type"] == "error" || event["object"] == "error" => Flow::Failed(event),
            Ok(event) => {
                (self.watch)(&event);
                let holders = [&event, &event["message"], &event["response"]];
                if let Some(id) = holders
                    .iter()
                    .find_map(|holder| holder["model"].as_str().or(holder["modelVersion"].as_str()))
                {
                    self.named.get_or_init(|| id.into());
                }
                reader.event(event, progress)
            }
            // Passing over a damaged event could leave a hole in a file that the model is writing.
            Err(_) if text.starts_with('{') => return Err(self.cut()),
            Err(_) => Flow::More,
        };
        match flow {
            Flow::More => Ok(false),
            Flow::Done => Ok(true),
            Flow::Failed(error) => Err(Complaint::in_stream(error).judge(self.model, self.body)),
        }
    }

    fn not_a_stream(&self, opening: &[u8]) -> Failure {
        let server = &self.model.endpoint;
        match serde_json::from_slice::<Value>(opening) {
            Ok(mut json) if !json["error"].is_null() => {
                Complaint::in_stream(json["error"].take()).judge(self.model, self.body)
            }
            _ if matches!(opening.trim_ascii_start().first(), Some(b'{' | b'<')) => Failure::fatal(format!(
                "{server} did not answer with an event stream. Check that {} names a model server that streams.",
                server.url_var()
            )),
            _ => self.cut(),
        }
    }

    fn cut(&self) -> Failure {
        Failure::passing(Trouble::Lost, format!("The reply from {} broke off.", self.model.name()))
    }

    fn silent(&self) -> Failure {
        Failure::passing(Trouble::Silent, format!("{} sent nothing for {:?}.", self.model.name(), self.idle))
    }
}
