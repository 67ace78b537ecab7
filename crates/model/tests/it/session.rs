//! A conversation with the scripted server, kept as the engine would keep it.

use std::sync::Arc;

use drover_model::{Body, Client, Model, ModelError, Timeouts, encode};
use drover_protocol::{
    CallInput, Image, Message, Part, Progress, Reply, Request, Setup, ToolInput, ToolResult, ToolSpec,
};
use drover_testkit::{ModelServer, Recorded, Step};
use serde_json::{Value, json};

pub(crate) const CLAUDE: &str = "anthropic/claude-sonnet-5-5";
pub(crate) const GPT: &str = "openai/gpt-6.2-sol";
pub(crate) const GLM: &str = "openai-chat/glm-5.4";
/// A model on each wire.
pub(crate) const WIRES: [&str; 3] = [CLAUDE, GPT, GLM];
pub(crate) const KEY: &str = "sk-test-0123456789";

pub(crate) struct Session {
    pub(crate) server: ModelServer,
    pub(crate) client: Client,
    pub(crate) setup: Setup,
    pub(crate) messages: Vec<Message>,
    pub(crate) progress: Vec<Progress>,
}

/// The model, with every provider pointed at `url`.
pub(crate) fn model_at(spec: &str, url: &str) -> Model {
    let env = |name: &str| match name {
        _ if name.ends_with("_BASE_URL") || name == "OLLAMA_HOST" => Some(url.to_owned()),
        "AWS_REGION" => Some("eu-west-1".into()),
        "AWS_BEARER_TOKEN_BEDROCK" => Some(KEY.into()),
        _ => name.ends_with("_API_KEY").then(|| KEY.to_owned()),
    };
    Model::resolve(spec, &env).unwrap()
}

pub(crate) fn user(text: &str) -> Message {
    Message::User(vec![Part::Text(text.to_owned())])
}

pub(crate) fn image(blob: &str) -> Image {
    Image { media_type: "image/png".to_owned(), blob: blob.to_owned() }
}

pub(crate) fn result(text: &str) -> ToolResult {
    ToolResult { text: text.to_owned(), ..ToolResult::default() }
}

/// Each call as `[name, arguments]`, with a broken call's text under `broken`.
pub(crate) fn calls(reply: &Reply) -> Value {
    let input = |input: &CallInput| match input {
        CallInput::Json(value) => value.clone(),
        CallInput::Text(text) => json!(text),
        CallInput::Broken(text) => json!({"broken": text}),
    };
    reply.calls.iter().map(|call| json!([call.name, input(&call.input)])).collect()
}

pub(crate) fn stream(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("data: {event}\n\n")).collect()
}

impl Session {
    pub(crate) fn new(spec: &str, steps: impl IntoIterator<Item = Step>) -> Self {
        let server = ModelServer::start(steps);
        let client = Client::new(model_at(spec, &server.url()), Timeouts::default());
        let tool =
            |name: &str, input| ToolSpec { name: name.to_owned(), description: format!("{name} it."), input };
        let schema = json!({"type": "object", "properties": {"file_path": {"type": "string"}}});
        let setup = Setup {
            model: spec.to_owned(),
            profile: "default".to_owned(),
            effort: None,
            system: "Be brief.".to_owned(),
            tools: vec![
                tool("Read", ToolInput::Json { schema }),
                tool("Patch", ToolInput::Text { grammar: Some("start: /.+/".to_owned()) }),
            ],
            ..Setup::default()
        };
        Self { server, client, setup, messages: vec![user("Hello")], progress: Vec::new() }
    }

    pub(crate) fn switch_to(&mut self, spec: &str) {
        self.client = Client::new(model_at(spec, &self.server.url()), Timeouts::default());
    }

    pub(crate) fn with_timeouts(mut self, timeouts: Timeouts) -> Self {
        self.client = Client::new(self.client.model().clone(), timeouts);
        self
    }

    pub(crate) fn with_window(mut self, window: u64) -> Self {
        let mut model = self.client.model().clone();
        model.set_window(window);
        self.client = Client::new(model, Timeouts::default());
        self
    }

    /// An image's blob stands for its base64, and the blob `lost` for one that is gone.
    pub(crate) fn body(&self) -> Body {
        let request = Request {
            cache_key: "cache-1",
            setup: &self.setup,
            messages: &self.messages,
            max_output_tokens: None,
        };
        encode(self.client.model(), request, &|image| {
            (image.blob != "lost").then(|| image.blob.as_str().into())
        })
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(self.body().bytes()).unwrap()
    }

    /// Asks, and adds the reply to the history as it would come back from a log.
    pub(crate) async fn ask(&mut self) -> Result<Reply, ModelError> {
        let body = self.body();
        let reply = self.client.infer(&body, &mut |news| self.progress.push(news)).await?;
        let logged: Reply = serde_json::from_str(&serde_json::to_string(&reply).unwrap()).unwrap();
        self.messages.push(Message::Assistant(Arc::new(logged)));
        Ok(reply)
    }

    /// Asks, then answers the reply's calls or, without any, says more.
    pub(crate) async fn turn(&mut self) -> Reply {
        let reply = self.ask().await.unwrap();
        self.messages.push(match reply.calls.len() {
            0 => user("Go on"),
            count => Message::Results(vec![result("done"); count]),
        });
        reply
    }

    /// The next request as the server gets it, checked to be one that a provider would take.
    pub(crate) async fn next_request(&mut self) -> Recorded {
        self.server.push([Step::text("Fine")]);
        self.turn().await;
        let request = self.server.requests().pop().unwrap();
        assert_eq!(request.problems(), [""; 0], "{}", request.body);
        request
    }

    pub(crate) fn waits(&self) -> Vec<u64> {
        let wait = |news: &Progress| {
            if let Progress::Retrying { wait_ms, .. } = news { Some(*wait_ms) } else { None }
        };
        self.progress.iter().filter_map(wait).collect()
    }
}
