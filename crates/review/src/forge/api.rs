//! A forge's REST API: its token, its pages and its rate limits.

use std::time::Duration;

use drover_flow::{Halt, Result};
use reqwest::header::HeaderMap;
use reqwest::{Client, Method};
use serde_json::Value;
use url::Url;

const TRIES: u32 = 4;
const TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_WAIT_SECONDS: u64 = 300;
const MOST_PAGES: usize = 100;

pub(super) struct Api {
    client: Client,
    root: Url,
    token: Option<String>,
    token_variable: &'static str,
    tell: fn(&str),
}

impl Api {
    pub(super) fn new(
        root: &str,
        token: Option<String>,
        token_variable: &'static str,
        tell: fn(&str),
    ) -> Result<Self> {
        let root = Url::parse(&format!("{}/", root.trim_end_matches('/')));
        let root =
            root.map_err(|error| Halt::Broken(format!("the address of the forge's API is no URL: {error}")))?;
        let client = drover_model::http_client(&root)
            .and_then(|it| it.timeout(TIMEOUT).build())
            .map_err(Halt::broken)?;
        Ok(Self { client, root, token, token_variable, tell })
    }

    pub(super) fn check_token(&self, purpose: &str) -> Result<()> {
        self.token
            .as_ref()
            .map(drop)
            .ok_or_else(|| Halt::Broken(format!("{purpose}, set {}", self.token_variable)))
    }

    pub(super) async fn get(&self, route: &str) -> Result<Value> {
        self.call(Method::GET, route, None).await
    }

    pub(super) async fn call(&self, method: Method, route: &str, body: Option<Value>) -> Result<Value> {
        Ok(self.send(method, self.root.join(route).map_err(Halt::broken)?, body).await?.0)
    }

    /// The items of every page.
    pub(super) async fn list(&self, route: &str) -> Result<Vec<Value>> {
        let (mut url, mut items) =
            (self.root.join(&format!("{route}?per_page=100")).map_err(Halt::broken)?, Vec::new());
        for _ in 0..MOST_PAGES {
            let (Value::Array(page), headers) = self.send(Method::GET, url, None).await? else {
                return Err(Halt::Broken(format!("the forge's answer for {route} is not a list")));
            };
            items.extend(page);
            let next = header(&headers, "link")
                .unwrap_or_default()
                .split('<')
                .find(|link| link.contains("rel=\"next\""));
            let Some((next, _)) = next.and_then(|link| link.split_once('>')) else { return Ok(items) };
            let next = self.root.join(next).ok().filter(|next| next.origin() == self.root.origin());
            url = next.ok_or_else(|| {
                Halt::broken("the forge's next page is on another host, which gets no token")
            })?;
        }
        Err(Halt::Broken(format!("{route} has over {MOST_PAGES} pages")))
    }

    async fn send(&self, method: Method, url: Url, body: Option<Value>) -> Result<(Value, HeaderMap)> {
        let (what, mut tries) = (format!("{method} {}", url.path()), 0);
        let unreached =
            |error: reqwest::Error| Halt::Broken(format!("{what} did not reach the forge: {error}"));
        loop {
            tries += 1;
            let mut request =
                self.client.request(method.clone(), url.clone()).header("accept", "application/json");
            if let Some(token) = &self.token {
                request = request.bearer_auth(token);
            }
            if let Some(body) = &body {
                request = request.header("content-type", "application/json").body(body.to_string());
            }
            let response = request.send().await.map_err(unreached)?;
            let (status, headers) = (response.status(), response.headers().clone());
            let answer: Value =
                serde_json::from_slice(&response.bytes().await.map_err(unreached)?).unwrap_or_default();
            let wait = match status.as_u16() {
                200..300 => return Ok((answer, headers)),
                429 => Some(rate_limit(&headers).unwrap_or(60)),
                403 => rate_limit(&headers),
                // A write that failed so may have taken effect.
                500.. if method == Method::GET => Some(tries.into()),
                _ => None,
            };
            match wait {
                Some(seconds) if tries < TRIES && seconds <= LONGEST_WAIT_SECONDS => {
                    (self.tell)(&format!("The forge answers {status}. Trying again in {seconds} s"));
                    tokio::time::sleep(Duration::from_secs(seconds)).await;
                }
                _ => {
                    let advice = match (wait, status.as_u16()) {
                        (Some(seconds), _) => format!(" Run this again in {seconds} s."),
                        (None, 401 | 403 | 404) => {
                            format!(" Check that it exists, and what {} may do.", self.token_variable)
                        }
                        (None, _) if status.is_redirection() => {
                            " If the project has moved, change the remote `origin`.".into()
                        }
                        _ => String::new(),
                    };
                    let said = ["message", "error", "errors"].iter().filter_map(|key| answer.get(key));
                    let said = said.map(|it| format!(" {it}")).collect::<String>();
                    return Err(Halt::Broken(format!(
                        "the forge answers {what} with {status}{said:.400}.{advice}"
                    )));
                }
            }
        }
    }
}

/// How many seconds the forge wants to be left alone.
fn rate_limit(headers: &HeaderMap) -> Option<u64> {
    let number = |name: &str| header(headers, name)?.trim().parse::<u64>().ok();
    let until_reset = |prefix: &str| {
        let reset = number(&format!("{prefix}-reset"))
            .filter(|_| number(&format!("{prefix}-remaining")) == Some(0))?;
        Some(reset.saturating_sub(jiff::Timestamp::now().as_second().unsigned_abs()).saturating_add(1))
    };
    number("retry-after").or_else(|| until_reset("x-ratelimit")).or_else(|| until_reset("ratelimit"))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
