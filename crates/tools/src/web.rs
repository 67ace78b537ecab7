//! The tools that reach the web, and the limits that they share.

mod fetch;
mod markdown;
mod redirect;
mod search;

use std::time::Duration;

use drover_engine::{Grant, Output};
pub(crate) use fetch::FetchUrl;
pub(crate) use redirect::is_fetchable;
pub(crate) use search::WebSearch;

const LARGEST_DOWNLOAD: usize = 5_000_000;
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// How much of an error's body is shown.
const ERROR_BYTES: usize = 1_000;

pub(crate) async fn until_cancelled(
    grant: &Grant,
    work: impl Future<Output = Result<Output, String>>,
) -> Output {
    match grant.cancel().run_until_cancelled(work).await {
        Some(outcome) => outcome.unwrap_or_else(Output::error),
        None => Output::error("Interrupted before there was an answer."),
    }
}

async fn in_time<T>(server: &url::Url, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    tokio::time::timeout(TIME_LIMIT, work).await.unwrap_or_else(|_| {
        let server = server.origin().ascii_serialization();
        Err(format!("{server} gave no whole answer in {} s. Try again later.", TIME_LIMIT.as_secs()))
    })
}

/// The start of `text`, on one line.
fn excerpt(text: &str, bytes: usize) -> String {
    let line = text.split_whitespace().take(bytes).collect::<Vec<_>>().join(" ");
    let end = line.floor_char_boundary(bytes);
    format!("{}{}", &line[..end], if end < line.len() { "…" } else { "" })
}
