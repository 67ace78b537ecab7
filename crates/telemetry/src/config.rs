//! Reads where to send, from OpenTelemetry's own variables or Droid's. The SDK reads the rest itself.

use std::collections::HashMap;

use url::Url;

pub(crate) struct Config {
    pub(crate) traces: Option<Url>,
    pub(crate) metrics: Option<Url>,
    /// Beside those of `OTEL_EXPORTER_OTLP_HEADERS`. The SDK decodes their values.
    pub(crate) headers: HashMap<String, String>,
    pub(crate) with_content: bool,
    /// The user has chosen a `service.name`.
    pub(crate) names_service: bool,
}

impl Config {
    pub(crate) fn from_environment() -> Result<Option<Self>, String> {
        if is_on("OTEL_SDK_DISABLED") {
            return Ok(None);
        }
        let (traces, metrics) = (endpoint("TRACES")?, endpoint("METRICS")?);
        if traces.is_none() && metrics.is_none() {
            return Ok(None);
        }
        let headers = variable("OTEL_TELEMETRY_HEADERS").unwrap_or_default();
        let header = |pair: &str| {
            let (name, value) =
                pair.split_once('=').ok_or("OTEL_TELEMETRY_HEADERS must be NAME=VALUE,NAME=VALUE")?;
            Ok((name.trim().to_owned(), value.trim().to_owned()))
        };
        let attributes = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
        let mut named = attributes.split(',').filter_map(|pair| pair.split_once('='));
        Ok(Some(Self {
            traces,
            metrics,
            headers: headers
                .split(',')
                .filter(|pair| !pair.trim().is_empty())
                .map(header)
                .collect::<Result<_, &str>>()?,
            with_content: is_on("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
                || is_on("OTEL_LOG_MESSAGE_CONTENT"),
            names_service: variable("OTEL_SERVICE_NAME").is_some()
                || named.any(|(name, _)| name.trim() == "service.name"),
        }))
    }
}

/// A signal's own variable is its whole URL, and a shared one has the signal's path added.
fn endpoint(signal: &str) -> Result<Option<Url>, String> {
    let own = format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT");
    let names = [&own, "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_TELEMETRY_ENDPOINT"];
    let is_wanted = variable(&format!("OTEL_{signal}_EXPORTER"))
        .is_none_or(|exporters| exporters.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")));
    let given = names.into_iter().find_map(|name| Some((name, variable(name)?)));
    let Some((name, text)) = given.filter(|_| is_wanted) else { return Ok(None) };
    let protocol = variable(&format!("OTEL_EXPORTER_OTLP_{signal}_PROTOCOL"));
    let protocol = protocol.or_else(|| variable("OTEL_EXPORTER_OTLP_PROTOCOL"));
    if protocol.is_some_and(|name| name.eq_ignore_ascii_case("grpc")) {
        return Err(
            "drover sends OTLP over HTTP, and not gRPC. Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, \
            and give the collector's HTTP port, which is usually 4318"
                .into(),
        );
    }
    let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| format!("{name} must be a URL, such as http://localhost:4318"))?;
    if name != own {
        url.set_path(&format!("{}/v1/{}", url.path().trim_end_matches('/'), signal.to_lowercase()));
    }
    Ok(Some(url))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The last two are how other GenAI libraries are told to put content on spans.
fn is_on(name: &str) -> bool {
    variable(name)
        .is_some_and(|value| ["true", "1", "span_only", "span_and_event"].contains(&&*value.to_lowercase()))
}
