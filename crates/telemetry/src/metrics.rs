//! The metrics: two histograms of the GenAI conventions, and counters of what analytics counts.

use std::time::Duration;

use drover_analytics::{Count, Measure, NANODOLLARS};
use drover_protocol::Usage;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Histogram, Meter};

/// A measure, its metric and unit, and the attribute that holds a count's name.
const COUNTERS: [(Measure, &str, &str, Option<&str>); 11] = [
    (Measure::Prompts, "drover.prompts", "{prompt}", None),
    (Measure::Cost, "drover.cost", "USD", Some("drover.model")),
    (Measure::CacheBreaks, "drover.cache.breaks", "{request}", Some("drover.cause")),
    (Measure::ToolCalls, "drover.tool.invocations", "{call}", Some("gen_ai.tool.name")),
    (Measure::Skills, "drover.skill.invocations", "{call}", Some("drover.skill")),
    (Measure::SlashCommands, "drover.slash_command.invocations", "{call}", Some("drover.command")),
    (Measure::Hooks, "drover.hook.invocations", "{call}", Some("drover.event")),
    (Measure::FilesCreated, "drover.code.files_created", "{file}", None),
    (Measure::FilesEdited, "drover.code.files_edited", "{file}", None),
    (Measure::Commits, "drover.git.commits", "{commit}", None),
    (Measure::PullRequests, "drover.git.pull_requests", "{pull_request}", None),
];

pub(crate) struct Instruments {
    tokens: Histogram<u64>,
    durations: Histogram<f64>,
    /// In the order of [`COUNTERS`].
    counters: [Counter<f64>; COUNTERS.len()],
}

impl Instruments {
    pub(crate) fn new(meter: &Meter) -> Self {
        // The conventions advise these buckets.
        let buckets = |first: f64, factor: f64| (0..14).map(|step| first * factor.powi(step)).collect();
        let tokens = meter.u64_histogram("gen_ai.client.token.usage").with_unit("{token}");
        let durations = meter.f64_histogram("gen_ai.client.operation.duration").with_unit("s");
        Self {
            tokens: tokens.with_boundaries(buckets(1.0, 4.0)).build(),
            durations: durations.with_boundaries(buckets(0.01, 2.0)).build(),
            counters: COUNTERS.map(|(_, name, unit, _)| meter.f64_counter(name).with_unit(unit).build()),
        }
    }

    pub(crate) fn time(&self, duration: Duration, labels: &[KeyValue]) {
        self.durations.record(duration.as_secs_f64(), labels);
    }

    pub(crate) fn spend(&self, usage: &Usage, labels: &[KeyValue]) {
        for (kind, tokens) in [("input", usage.prompt_tokens()), ("output", usage.output_tokens)] {
            self.tokens.record(tokens, &[labels, &[KeyValue::new("gen_ai.token.type", kind)]].concat());
        }
    }

    pub(crate) fn count(&self, Count { measure, name, amount }: Count, user: &KeyValue) {
        let Some(place) = COUNTERS.iter().position(|row| row.0 == measure) else { return };
        // A hook's name goes on to its command line, which is content.
        let name = COUNTERS[place]
            .3
            .zip(name.split('\0').next())
            .map(|(key, name)| KeyValue::new(key, name.to_owned()));
        let amount = amount as f64 / if measure == Measure::Cost { NANODOLLARS } else { 1.0 };
        self.counters[place].add(amount, &Vec::from_iter(name.into_iter().chain([user.clone()])));
    }
}
