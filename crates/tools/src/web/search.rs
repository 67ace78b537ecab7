//! `WebSearch`: asks the configured search service, or else the model's provider.

use std::sync::Arc;

use drover_config::SearchService;
use drover_engine::{Action, Grant, Input, Output, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_model::{Downloader, Found, Hit};
use drover_protocol::{Effect, Spend, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::{ERROR_BYTES, LARGEST_DOWNLOAD, excerpt, in_time, until_cancelled};
use crate::arguments::{Arguments, Names};
use crate::declaration::{description, spec, string};

const QUERY: Names = &["query", "q", "search_term"];
const MOST_RESULTS: usize = 10;
const TITLE_BYTES: usize = 200;
const SNIPPET_BYTES: usize = 500;
const BRAVE_URL: &str = "https://api.search.brave.com";
const BRAVE_KEY: &str = "BRAVE_API_KEY";
const HOW_TO_CONFIGURE: &str = concat!(
    r#"The user can name a search service in settings.json: "webSearch": {"provider": "searxng", "url": "..."}, "#,
    r#"or "webSearch": {"provider": "brave"} with BRAVE_API_KEY set."#
);

/// How one search service is asked, and where its answer keeps things.
struct Api {
    /// Used when the configured URL has none.
    path: &'static str,
    parameters: &'static [(&'static str, &'static str)],
    /// A JSON pointer.
    results: &'static str,
    snippet: &'static str,
    remedy: &'static str,
}

const SEARXNG: Api = Api {
    path: "/search",
    parameters: &[("format", "json")],
    results: "/results",
    snippet: "content",
    remedy: "Check the `webSearch` URL in the settings, and that the instance lists json in `search.formats`.",
};

const BRAVE: Api = Api {
    path: "/res/v1/web/search",
    parameters: &[("count", "10"), ("text_decorations", "false")],
    results: "/web/results",
    snippet: "description",
    remedy: "Check BRAVE_API_KEY and its quota, and `webSearch` in the settings.",
};

#[derive(Default)]
pub(crate) struct WebSearch(Arc<Downloader>);

impl Tool for WebSearch {
    fn name(&self) -> &'static str {
        "WebSearch"
    }

    fn is_rare(&self) -> bool {
        true
    }

    fn spellings(&self) -> &'static [Names] {
        &[QUERY]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let description = description(include_str!("../descriptions/web_search.md"), style);
        spec(self.name(), description, json!({"query": string()}), json!({}))
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, _workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new(self.name(), QUERY, input);
        let query = arguments.required_text(QUERY)?.trim().to_owned();
        if query.is_empty() {
            return Err(arguments.missing(QUERY));
        }
        Ok(Box::new(Search { downloader: Arc::clone(&self.0), query }))
    }
}

struct Search {
    downloader: Arc<Downloader>,
    query: String,
}

impl Action for Search {
    /// The user chose the service, and the caller chooses only the query, so that is what the URL names.
    fn effects(&self) -> Vec<Effect> {
        let query: String = form_urlencoded::byte_serialize(self.query.as_bytes()).collect();
        vec![Effect::Fetch { url: format!("search:?q={query}") }]
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move {
            let mut spend = Spend { source: "web search".to_owned(), ..Spend::default() };
            let output = until_cancelled(&grant, self.search(&grant, &mut spend)).await;
            if spend.usage != Default::default()
                && let Err(error) = grant.charge(spend)
            {
                return Output::error(error.to_string());
            }
            output
        })
    }
}

impl Search {
    async fn search(&self, grant: &Grant, spend: &mut Spend) -> Result<Output, String> {
        let found = match &grant.options().settings.web_search {
            Some(SearchService::Searxng { url }) => self.ask(&SEARXNG, url, None).await?,
            Some(SearchService::Brave { url }) => {
                let key = (grant.options().env)(BRAVE_KEY).filter(|key| !key.trim().is_empty());
                let key =
                    key.ok_or_else(|| format!("Brave search needs a key. The user must set {BRAVE_KEY}."))?;
                self.ask(&BRAVE, url.as_deref().unwrap_or(BRAVE_URL), Some(key.trim())).await?
            }
            None => {
                let none = || format!("There is no web search for this model. {HOW_TO_CONFIGURE}");
                let found =
                    grant.client().ok_or_else(none)?.search(&self.query, spend).await.ok_or_else(none)?;
                found.map_err(|error| format!("The search failed: {error}\n{HOW_TO_CONFIGURE}"))?
            }
        };
        Ok(report(found))
    }

    async fn ask(&self, api: &Api, address: &str, key: Option<&str>) -> Result<Found, String> {
        let mut url = Url::parse(address).map_err(|error| {
            format!("The `webSearch` URL is not valid: {error}. The user must correct the settings.")
        })?;
        if url.path() == "/" {
            url.set_path(api.path);
        }
        url.query_pairs_mut().append_pair("q", &self.query).extend_pairs(api.parameters);
        let mut headers = vec![("accept", "application/json")];
        headers.extend(key.map(|key| ("x-subscription-token", key)));
        let download = in_time(&url, self.downloader.get(&url, &headers, LARGEST_DOWNLOAD)).await?;
        let json = serde_json::from_slice::<Value>(&download.body).ok();
        let Some(json) = json.filter(|json| download.status == 200 && json.is_object()) else {
            let body = String::from_utf8_lossy(&download.body);
            // Some servers quote the key that they refuse.
            let body = key.map_or_else(|| body.to_string(), |key| body.replace(key, "[key]"));
            let (server, start) = (url.origin().ascii_serialization(), excerpt(&body, ERROR_BYTES));
            return Err(format!(
                "{server} gave no search results (HTTP {}): {start}\n{}",
                download.status, api.remedy
            ));
        };
        let hit = |result: &Value| {
            let [title, url, snippet] =
                ["title", "url", api.snippet].map(|key| result[key].as_str().unwrap_or_default().to_owned());
            (!url.is_empty()).then_some(Hit { title, url, snippet })
        };
        let results = json.pointer(api.results).and_then(Value::as_array).into_iter().flatten();
        Ok(Found { results: results.filter_map(hit).collect(), answer: String::new() })
    }
}

fn report(mut found: Found) -> Output {
    found.results.truncate(MOST_RESULTS);
    let mut paragraphs = Vec::from_iter((!found.answer.is_empty()).then(|| found.answer.clone()));
    for (number, hit) in (1..).zip(&mut found.results) {
        (hit.title, hit.snippet) = (excerpt(&hit.title, TITLE_BYTES), excerpt(&hit.snippet, SNIPPET_BYTES));
        paragraphs
            .push(format!("{number}. {}\n{}\n{}", hit.title, hit.url, hit.snippet).trim_end().to_owned());
    }
    let text = if paragraphs.is_empty() {
        "No results. Try other words.".to_owned()
    } else {
        paragraphs.join("\n\n")
    };
    Output { value: Some(json!(found)), ..Output::text(text) }
}
