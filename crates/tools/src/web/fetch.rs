//! `FetchUrl`: downloads a page and gives it as text.

use std::sync::Arc;

use drover_engine::{Action, Grant, Input, Output, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_model::{Download, Downloader};
use drover_protocol::{Effect, ToolSpec};
use encoding_rs::{Encoding, UTF_8};
use futures_util::future::BoxFuture;
use serde_json::json;
use url::Url;

use super::{ERROR_BYTES, LARGEST_DOWNLOAD, excerpt, in_time, markdown, redirect, until_cancelled};
use crate::arguments::{Arguments, Names};
use crate::declaration::{description, spec, string};

const URL: Names = &["url", "uri", "link"];
const MOST_REDIRECTS: usize = 10;
const ACCEPT: (&str, &str) = ("accept", "text/markdown, text/html;q=0.9, */*;q=0.8");
/// The HTML standard has a page name its charset within this many bytes.
const HEAD_BYTES: usize = 1_024;
/// How the names of text types end, outside `text/`.
const TEXT_ENDINGS: &[&str] = &["json", "/xml", "+xml", "javascript", "yaml", "toml", "/x-sh"];

#[derive(Default)]
pub(crate) struct FetchUrl(Arc<Downloader>);

impl Tool for FetchUrl {
    fn name(&self) -> &'static str {
        "FetchUrl"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["WebFetch"]
    }

    fn is_rare(&self) -> bool {
        true
    }

    fn spellings(&self) -> &'static [Names] {
        &[URL]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let description = description(include_str!("../descriptions/fetch_url.md"), style);
        spec(self.name(), description, json!({"url": string()}), json!({}))
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, _workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new(self.name(), URL, input);
        let url = Url::parse(&arguments.required_text(URL)?).ok().filter(redirect::is_fetchable);
        let url = url.ok_or_else(|| arguments.wrong(URL, "an http or https URL with no user or password"))?;
        Ok(Box::new(Fetch { downloader: Arc::clone(&self.0), url }))
    }
}

struct Fetch {
    downloader: Arc<Downloader>,
    url: Url,
}

impl Action for Fetch {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Fetch { url: self.url.to_string() }]
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move { until_cancelled(&grant, self.fetch(&grant)).await })
    }
}

impl Fetch {
    async fn fetch(&self, grant: &Grant) -> Result<Output, String> {
        let (url, download) = self.follow(grant).await?;
        let (status, cut) = (download.status, download.cut);
        let (base, cancel) = (url.clone(), grant.cancel().clone());
        let content =
            tokio::task::spawn_blocking(move || read(&download, &base, &|| cancel.is_cancelled())).await;
        let content = content.unwrap_or_else(|_| Err("its conversion to text crashed".to_owned()));
        if !(200..300).contains(&status) {
            let start = excerpt(&content.unwrap_or_default(), ERROR_BYTES);
            return Err(format!("{url} answered with HTTP {status}.\n{start}").trim_end().to_owned());
        }
        let mut content = content.map_err(|reason| {
            format!("Cannot show {url}: {reason}. If you need it, download it with a command.")
        })?;
        if cut {
            content +=
                &format!("\n[Cut: only the first {} MB were downloaded.]", LARGEST_DOWNLOAD / 1_000_000);
        }
        if grant.in_script() {
            return Ok(Output::value(json!({"url": url.as_str(), "status": status, "content": content})));
        }
        if content.trim().is_empty() {
            content = "[The page has no text. It may need JavaScript.]".to_owned();
        }
        Ok(Output::text(if url == self.url { content } else { format!("[Redirected to {url}]\n{content}") }))
    }

    async fn follow(&self, grant: &Grant) -> Result<(Url, Download), String> {
        let mut url = self.url.clone();
        for _ in 0..=MOST_REDIRECTS {
            let download = in_time(&url, self.downloader.get(&url, &[ACCEPT], LARGEST_DOWNLOAD)).await?;
            let Some(location) = &download.location else { return Ok((url, download)) };
            let next = in_time(&url, redirect::next(&url, location)).await?;
            if next.host() != url.host() {
                let allowed = grant.extend(Effect::Fetch { url: next.to_string() }).await;
                allowed.map_err(|refusal| {
                    format!("{url} redirects to {}. {refusal}", excerpt(next.as_str(), 200))
                })?;
            }
            url = next;
        }
        Err(format!("{} redirects more than {MOST_REDIRECTS} times. Try another address.", self.url))
    }
}

/// The body as text, or why it is none.
fn read(download: &Download, url: &Url, cancelled: &dyn Fn() -> bool) -> Result<String, String> {
    let Download { content_type, body, .. } = download;
    let kind = content_type.split(';').next().unwrap_or_default().trim();
    let head = String::from_utf8_lossy(&body[..body.len().min(HEAD_BYTES)]).to_ascii_lowercase();
    let html = match kind {
        "text/html" | "application/xhtml+xml" => true,
        "" => ["<!doctype html", "<html"].iter().any(|start| head.trim_start().starts_with(start)),
        _ if kind.starts_with("text/") || TEXT_ENDINGS.iter().any(|end| kind.ends_with(end)) => false,
        _ => return Err(format!("its type is {}, which is not text", excerpt(kind, 100))),
    };
    // A label that could be read as ASCII cannot be right in saying UTF-16.
    let own = || charset(&head).filter(|_| html).map(Encoding::output_encoding);
    let (text, ..) = charset(content_type).or_else(own).unwrap_or(UTF_8).decode(body);
    if text.bytes().take(HEAD_BYTES).any(|byte| byte == 0) {
        return Err("it holds binary data".to_owned());
    }
    if html { markdown::convert(&text, url, cancelled) } else { Ok(text.into_owned()) }
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let (_, rest) = text.split_once("charset=")?;
    let label = rest.trim_start_matches(['"', '\'']).split(['"', '\'', ';', ' ', '/', '>']).next()?;
    Encoding::for_label(label.as_bytes())
}
