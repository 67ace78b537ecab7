//! Says when an expert's schedule is next due, and whether a delivery is one that it wants.

use croner::Cron;
use drover_config::experts::{Expert, Kind, Trigger};
use drover_policy::wildcard;
use jiff::Timestamp;
use serde_json::Value;

use crate::Delivery;

pub(crate) fn schedules(expert: &Expert) -> impl Iterator<Item = Result<Cron, String>> {
    let crons = expert.triggers.iter().filter(|trigger| trigger.kind == Kind::Cron);
    crons.map(|Trigger { pattern, .. }| {
        pattern.parse().map_err(|error| format!("`{pattern}` is no schedule: {error}"))
    })
}

/// The first whole second after `since` at which the expert is due, by the machine's own time zone.
pub fn next_time(expert: &Expert, since: Timestamp) -> Option<Timestamp> {
    let since = chrono::DateTime::from_timestamp(since.as_second(), 0)?.with_timezone(&chrono::Local);
    let next =
        schedules(expert).filter_map(|cron| cron.ok()?.find_next_occurrence(&since, false).ok()).min()?;
    Timestamp::from_second(next.timestamp()).ok()
}

pub(crate) fn wants(expert: &Expert, Delivery { kind, event, payload, .. }: &Delivery) -> bool {
    let holds = |(path, wanted): (&String, &Value)| {
        let wanted = wanted.as_array().map_or(std::slice::from_ref(wanted), Vec::as_slice);
        values(payload, path).into_iter().any(|value| wanted.iter().any(|wanted| is_like(value, wanted)))
    };
    // `pull_request` stands for `pull_request.opened` too.
    let names = [event.as_str(), event.split('.').next().unwrap_or_default()];
    expert.triggers.iter().any(|trigger| {
        trigger.kind == *kind
            && names.iter().any(|name| wildcard(&trigger.pattern, name))
            && trigger.when.iter().all(holds)
            && !trigger.unless.iter().any(holds)
    })
}

/// What is under a dotted path. A list on the way stands for each of its items.
pub(crate) fn values<'a>(payload: &'a Value, path: &str) -> Vec<&'a Value> {
    let spread = |value: &'a Value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    path.split('.').fold(vec![payload], |found, key| {
        found.iter().filter_map(|it| it.get(key)).flat_map(spread).collect()
    })
}

fn is_like(value: &Value, wanted: &Value) -> bool {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into).to_lowercase();
    if value.is_null() { wanted.is_null() } else { wildcard(&text(wanted), &text(value)) }
}
