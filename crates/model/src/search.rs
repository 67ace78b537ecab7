//! A web search that the model's provider runs, in a request apart from the conversation.

use std::sync::Arc;

use drover_protocol::{Effort, Finish, Message, Part, Request, Setup, Spend};
use serde::Serialize;
use serde_json::{Value, json};

use crate::body::{Extra, encode_with};
use crate::catalogue::Reasoning;
use crate::client::Client;
use crate::failure::ModelError;
use crate::wire::{Wire, list, string};

const SYSTEM: &str =
    "Search the web for the user's query. Answer briefly from what you find, and cite your sources.";
/// The first request, and those that resume a paused turn.
const MOST_REQUESTS: usize = 4;
const MOST_SEARCHES: u64 = 5;
const OUTPUT_CAP: u64 = 8_000;

/// What a search found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Found {
    pub results: Vec<Hit>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub answer: String,
}

/// One page. Only its URL is never empty.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Hit {
    pub title: String,
    pub url: String,
    pub snippet: String,
}

impl Client {
    /// None where the wire has no search. Each reply is added to `spend` as it comes, so that a search
    /// which fails or is dropped can still be charged.
    pub async fn search(&self, query: &str, spend: &mut Spend) -> Option<Result<Found, ModelError>> {
        let tool = match self.model().wire() {
            // The oldest version, since it is the one that the most models take.
            Wire::Messages => {
                json!({"type": "web_search_20250305", "name": "web_search", "max_uses": MOST_SEARCHES})
            }
            Wire::Responses => json!({"type": "web_search"}),
            Wire::Chat | Wire::Gemini | Wire::Converse => return None,
        };
        Some(self.search_with(&tool, query, spend).await)
    }

    async fn search_with(&self, tool: &Value, query: &str, spend: &mut Spend) -> Result<Found, ModelError> {
        let model = self.model();
        let effort = matches!(model.reasoning(), Some(Reasoning::Levels(_))).then_some(Effort::Low);
        let setup =
            Setup { model: model.name().to_owned(), system: SYSTEM.to_owned(), effort, ..Setup::default() };
        let mut messages = vec![Message::User(vec![Part::Text(query.to_owned())])];
        let (mut answer, mut blocks) = (String::new(), Vec::new());
        for _ in 0..MOST_REQUESTS {
            let request = Request {
                cache_key: "",
                setup: &setup,
                messages: &messages,
                max_output_tokens: Some(OUTPUT_CAP),
            };
            let body = encode_with(model, request, &|_| None, Extra::ServerTool(tool));
            let reply = self.infer(&body, &mut |_| {}).await?;
            spend.usage += reply.usage;
            spend.cost_usd += reply.cost_usd.unwrap_or(0.0);
            answer.push_str(&reply.text);
            blocks.extend(reply.native.iter().cloned());
            if reply.finish != Finish::Paused {
                break;
            }
            messages.push(Message::Assistant(Arc::new(reply)));
        }
        let results = sources(&blocks);
        if results.is_empty()
            && let Some(failure) = failure(&blocks)
        {
            return Err(ModelError::Failed(format!("{} {failure}.", model.name())));
        }
        Ok(Found { results, answer: answer.trim().to_owned() })
    }
}

/// The pages that the answer cites, then those that were only found.
fn sources(blocks: &[Value]) -> Vec<Hit> {
    let contents = || blocks.iter().flat_map(|block| list(&block["content"]));
    let citations = blocks.iter().flat_map(|block| list(&block["citations"]));
    let annotations = contents().flat_map(|part| list(&part["annotations"]));
    let mut hits = Vec::<Hit>::new();
    for source in citations.chain(annotations).chain(contents()) {
        let [title, url, snippet] = ["title", "url", "cited_text"].map(|key| string(&source[key]).to_owned());
        if !url.is_empty() && hits.iter().all(|hit| hit.url != url) {
            hits.push(Hit { title, url, snippet });
        }
    }
    hits
}

/// A server that ignores the tool answers from memory, which must not pass for a search.
fn failure(blocks: &[Value]) -> Option<String> {
    if let Some(code) = blocks.iter().find_map(|block| block["content"]["error_code"].as_str()) {
        return Some(format!("could not search: {code}"));
    }
    let searched = blocks.iter().any(|block| string(&block["type"]).starts_with("web_search_"));
    (!searched).then(|| "ran no search".to_owned())
}
