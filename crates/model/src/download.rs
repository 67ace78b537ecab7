//! Bounded requests, over the same kind of connection as model traffic.

use url::Url;

use crate::http::{Route, is_untrusted, root_cause, untrusted};

/// Keeps no cookies and follows no redirects. Nothing is loaded before the first request.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Downloader;

/// A response of any status.
#[derive(Debug)]
pub struct Download {
    pub status: u16,
    /// In lower case, and empty when the server names none.
    pub content_type: String,
    pub location: Option<String>,
    pub body: Vec<u8>,
    /// There was more than the limit.
    pub cut: bool,
}

impl Downloader {
    /// Reads up to `limit` bytes. Drop the future to cancel.
    ///
    /// # Errors
    /// Why there is no whole response, and what to do about it.
    pub async fn get(&self, url: &Url, headers: &[(&str, &str)], limit: usize) -> Result<Download, String> {
        let request = Route::to(url).connect().map_err(|error| explain(&error, url))?.get(url.clone());
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        Self::receive(request, url, limit).await
    }

    /// Sends JSON, and reads up to `limit` bytes.
    ///
    /// # Errors
    /// As for [`get`](Self::get).
    pub async fn post(
        &self,
        url: &str,
        headers: &[(String, String)],
        json: String,
        limit: usize,
    ) -> Result<Download, String> {
        let url = Url::parse(url).map_err(|error| format!("Its address is not valid: {error}"))?;
        let request = Route::to(&url).connect().map_err(|error| explain(&error, &url))?.post(url.clone());
        let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        Self::receive(request.header("content-type", "application/json").body(json), &url, limit).await
    }

    async fn receive(request: reqwest::RequestBuilder, url: &Url, limit: usize) -> Result<Download, String> {
        let failed = |error| explain(&error, url);
        let mut response = request.header("accept-encoding", "identity").send().await.map_err(failed)?;
        let header =
            |name| Some(String::from_utf8_lossy(response.headers().get(name)?.as_bytes()).into_owned());
        let mut download = Download {
            status: response.status().as_u16(),
            content_type: header("content-type").unwrap_or_default().to_ascii_lowercase(),
            location: header("location").filter(|_| response.status().is_redirection()),
            body: Vec::new(),
            cut: false,
        };
        while download.location.is_none()
            && !download.cut
            && let Some(chunk) = response.chunk().await.map_err(failed)?
        {
            download.body.extend_from_slice(&chunk);
            download.cut = download.body.len() > limit;
        }
        download.body.truncate(limit);
        Ok(download)
    }
}

fn explain(error: &reqwest::Error, url: &Url) -> String {
    let (server, detail) = (url.origin().ascii_serialization(), root_cause(error));
    if is_untrusted(error) {
        untrusted(server, &detail)
    } else if error.is_builder() {
        format!("A request to {server} cannot be made: {detail}")
    } else if error.is_connect() {
        format!("Cannot reach {server}: {detail}\nCheck the address, the network and HTTPS_PROXY.")
    } else {
        format!("The connection to {server} broke: {detail}\nTry again.")
    }
}
