//! OpenTelemetry traces and metrics, by the GenAI conventions of version 1.41.
//!
//! They are a view of the log: each session's entries are turned into spans and counts as they are appended. The
//! SDK's own threads send them, so a session never waits for the collector.

mod config;
mod content;
mod courier;
mod metrics;
mod spans;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Once, OnceLock, PoisonError};

use drover_protocol::{Entry, Event, Header, Update};
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_otlp::{
    MetricExporter, Protocol, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use url::Url;

use crate::config::Config;
use crate::courier::{Courier, Pulse};
use crate::metrics::Instruments;
use crate::spans::Track;

const CONVENTIONS: &str = "https://opentelemetry.io/schemas/1.41.0";

static CONFIG: LazyLock<Result<Option<Config>, String>> = LazyLock::new(Config::from_environment);
/// Made when a session first logs something.
static PIPELINE: OnceLock<Option<Pipeline>> = OnceLock::new();

struct Pipeline {
    traces: SdkTracerProvider,
    metrics: SdkMeterProvider,
    tracer: SdkTracer,
    instruments: Instruments,
    with_content: bool,
    pulse: Arc<Pulse>,
    greeted: Once,
}

/// Why nothing is sent, though an endpoint is set.
pub fn problem() -> Option<String> {
    CONFIG.as_ref().err().map(|reason| format!("OpenTelemetry is off: {reason}"))
}

/// What to call with each update of one session, which is on `model` until an entry says otherwise.
/// Gives nothing, and has started nothing, unless an endpoint is set.
pub fn observer(header: Header, model: String) -> Option<impl Fn(&Update) + Send> {
    let config = CONFIG.as_ref().ok()?.as_ref()?;
    let tracks = Mutex::new(HashMap::from([(String::new(), Track::root(&header, model))]));
    Some(move |update: &Update| {
        let (agent, entry) = match update {
            Update::Entry(entry) => ("", entry),
            Update::Subagent { agent, entry } => (agent.as_str(), entry),
            Update::Progress(_) => return,
        };
        let start = || {
            Pipeline::start(config).inspect_err(|error| tracing::warn!(%error, "OpenTelemetry is off")).ok()
        };
        if let Some(pipeline) = PIPELINE.get_or_init(start) {
            pipeline.record(&mut lock(&tracks), &header, agent, entry);
        }
    })
}

/// Sends what is left, for as long as the collector shows signs of life.
pub fn finish() {
    let Some(Some(pipeline)) = PIPELINE.get() else { return };
    let traces = Box::new(move || drop(pipeline.traces.shutdown()));
    pipeline.pulse.attend([traces, Box::new(move || drop(pipeline.metrics.shutdown()))]);
}

impl Pipeline {
    fn start(config: &Config) -> Result<Self, Box<dyn std::error::Error>> {
        let mut resource = Resource::builder().with_attributes([
            KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
            // Each process has totals of its own, which a backend must not take for one series.
            KeyValue::new("service.instance.id", uuid::Uuid::new_v4().to_string()),
        ]);
        if !config.names_service {
            resource = resource.with_service_name("drover");
        }
        let (resource, pulse, runtime) = (resource.build(), Arc::<Pulse>::default(), courier::runtime()?);
        let courier = |url: &Url| Courier::new(url.clone(), runtime.clone(), Arc::clone(&pulse));
        let mut traces = SdkTracerProvider::builder().with_resource(resource.clone());
        if let Some(url) = &config.traces {
            let exporter = aim(SpanExporter::builder().with_http(), config, url, courier(url));
            traces = traces.with_batch_exporter(exporter.build()?);
        }
        let mut metrics = SdkMeterProvider::builder().with_resource(resource);
        if let Some(url) = &config.metrics {
            let exporter = aim(MetricExporter::builder().with_http(), config, url, courier(url));
            metrics = metrics.with_periodic_exporter(exporter.build()?);
        }
        let (traces, metrics) = (traces.build(), metrics.build());
        let scope = InstrumentationScope::builder("drover").with_version(env!("CARGO_PKG_VERSION"));
        let scope = scope.with_schema_url(CONVENTIONS).build();
        Ok(Self {
            tracer: traces.tracer_with_scope(scope.clone()),
            instruments: Instruments::new(&metrics.meter_with_scope(scope)),
            with_content: config.with_content,
            greeted: Once::new(),
            traces,
            metrics,
            pulse,
        })
    }

    /// `tracks` has the session's own under the empty name, and each subagent's under its path.
    fn record(
        &'static self,
        tracks: &mut HashMap<String, Track>,
        header: &Header,
        agent: &str,
        entry: &Entry,
    ) {
        let prompt = if let Event::Prompted(prompt) = &entry.event { Some(&prompt.text) } else { None };
        let above = agent.rsplit_once('/').map_or("", |(above, _)| above);
        let caller =
            prompt.filter(|_| !agent.is_empty()).and_then(|task| tracks.get_mut(above)?.delegator_of(task));
        let track = tracks.entry(agent.into()).or_insert_with(|| Track::subagent(header, agent));
        track.enter(self, entry, caller);
        // The first count goes at once, so that by the exit it is known whether the collector is there.
        if prompt.is_some() {
            self.greeted
                .call_once(|| drop(std::thread::Builder::new().spawn(move || self.metrics.force_flush())));
        }
    }
}

fn aim<B: WithExportConfig + WithHttpConfig>(exporter: B, config: &Config, url: &Url, courier: Courier) -> B {
    let exporter = exporter.with_protocol(Protocol::HttpBinary).with_endpoint(url.as_str());
    // An exit would wait out the pauses between retries.
    exporter
        .with_retry_policy(RetryPolicy::disabled())
        .with_http_client(courier)
        .with_headers(config.headers.clone())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
