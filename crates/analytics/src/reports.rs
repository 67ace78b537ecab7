//! The five reports, as JSON. Their fields are a public contract, which `docs/analytics.md` describes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use crate::Measure::{self, *};
use crate::cache::Cache;
use crate::params::{Day, Kind, Question, date};
use crate::tally::{Tally, Visit, distinct, split, sum};
use crate::{NANODOLLARS, languages};

const TOKENS: [Measure; 4] = [InputTokens, OutputTokens, CacheReadTokens, CacheWriteTokens];
const FILES: [Measure; 2] = [FilesCreated, FilesEdited];
const BYTES_PER_TOKEN: i64 = 4;
const WEEK: Day = 7;
const MONTH: Day = 30;

/// The users of each day, by client.
type Presence<'a> = BTreeMap<Day, BTreeSet<(&'a str, &'a str)>>;

pub(crate) fn answer(cache: &Cache, question: &Question, only_user: Option<&str>) -> Value {
    let Question { kind, first, last, .. } = *question;
    let (mut visits, mut presence) = (Vec::new(), Presence::new());
    for (session, own) in cache.sessions.iter().enumerate() {
        let (user, client) = (own.user.as_str(), own.client.as_str());
        for (day, amounts) in own.days.iter().filter(|_| only_user.is_none_or(|only| only == user)) {
            if (first..=last).contains(day) {
                visits.push(Visit { session, day: *day, user, client, keys: &cache.keys, amounts });
            }
            if kind == Kind::Activity {
                presence.entry(*day).or_default().insert((client, user));
            }
        }
    }
    let mut meta = json!({"start_date": date(first), "end_date": date(last)});
    if only_user.is_none() {
        meta["unreadable_sessions"] = cache.unreadable.into();
    }
    let row: fn(&[Visit]) -> Value = match kind {
        Kind::Tokens => tokens,
        Kind::Tools => tools,
        Kind::Activity => activity,
        Kind::Productivity => productivity,
        Kind::Users => return users(&visits, question, meta),
    };
    let (days, mut data) = (split(&visits, |visit| visit.day), Vec::new());
    for day in first..=last {
        let visits = days.get(&day).map_or(&[][..], Vec::as_slice);
        let rows = if question.grouped { groups(kind, visits) } else { vec![(None, row(visits))] };
        for (group, row) in rows {
            let mut lead = json!({"date": date(day)});
            if let Some(group) = group {
                lead["group_key"] = group.into();
            }
            let active = (kind == Kind::Activity).then(|| active_users(&presence, day, group));
            data.push(joined([lead, active.unwrap_or_default(), row]));
        }
    }
    let active = (kind == Kind::Activity).then(|| json!({"active_users": users_among(&visits, |_| true)}));
    json!({"data": data, "total": joined([active.unwrap_or_default(), row(&visits)]), "meta": meta})
}

fn groups<'a>(kind: Kind, visits: &[Visit<'a>]) -> Vec<(Option<&'a str>, Value)> {
    let tally = Tally::of(visits);
    match kind {
        Kind::Tokens => models(&tally).map(|model| (Some(model), spending(&tally, Some(model)))).collect(),
        Kind::Tools => {
            let ranked = tally.ranked(&[ToolCalls]).into_iter();
            ranked.map(|(tool, calls)| (Some(tool), json!({"tool_calls": calls}))).collect()
        }
        _ => {
            let clients = split(visits, |visit| visit.client).into_iter();
            clients.map(|(client, visits)| (Some(client), activity(&visits))).collect()
        }
    }
}

fn tokens(visits: &[Visit]) -> Value {
    let tally = Tally::of(visits);
    let by_model =
        models(&tally).map(|model| joined([json!({"model_id": model}), spending(&tally, Some(model))]));
    let by_user = split(visits, |visit| visit.user)
        .into_iter()
        .map(|(user, visits)| joined([json!({"user_id": user}), spending(&Tally::of(&visits), None)]));
    let breaks = tally.ranked(&[CacheBreaks]).into_iter().map(|(cause, count)| {
        json!({"cause": cause, "count": count, "lost_tokens": tally.get(CacheTokensLost, Some(cause))})
    });
    let details = json!({
        "by_model": Value::from_iter(by_model),
        "by_user": Value::from_iter(by_user),
        "cache_breaks": Value::from_iter(breaks),
        "script_calls": tally.sum(ScriptCalls),
        "script_saved_tokens": tally.sum(ScriptBytesSaved) / BYTES_PER_TOKEN,
        "routed_replies": tally.sum(RoutedReplies),
        "router_saved_usd": tally.sum(RouterSaving) as f64 / NANODOLLARS,
    });
    joined([spending(&tally, None), details])
}

fn models<'a>(tally: &Tally<'a>) -> impl Iterator<Item = &'a str> {
    tally.ranked(&TOKENS).into_iter().map(|(model, _)| model)
}

fn spending(tally: &Tally, model: Option<&str>) -> Value {
    let [input, output, read, written] = TOKENS.map(|measure| tally.get(measure, model));
    json!({
        "billable_tokens": sum([input, output, read, written]),
        "input_tokens": input,
        "output_tokens": output,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_hit_rate": ratio(read, sum([input, read, written])),
        "cost_usd": tally.get(Cost, model) as f64 / NANODOLLARS,
        "unpriced_replies": tally.get(UnpricedReplies, model),
    })
}

fn tools(visits: &[Visit]) -> Value {
    let tally = Tally::of(visits);
    let sessions = split(visits, |visit| visit.session);
    let of_session = |visits: &Vec<Visit>| {
        let [calls, prompts] =
            [ToolCalls, Prompts].map(|measure| sum(visits.iter().map(|visit| visit.sum(measure))));
        ratio(calls, prompts)
    };
    let mut ratios: Vec<_> = sessions.values().filter_map(of_session).collect();
    ratios.sort_by(f64::total_cmp);
    let percentile = |rank: usize| ratios.get((ratios.len() * rank).div_ceil(100).saturating_sub(1));
    let hooks = tally.ranked(&[Hooks]).into_iter().map(|(name, count)| {
        let mut parts = name.splitn(3, '\0');
        json!({"event": parts.next(), "matcher": parts.next(), "command": parts.next(), "count": count})
    });
    let levels = tally.ranked(&[CallsAtLevel]).into_iter();
    let levels = levels.map(|(level, calls)| (level, ratio(calls, tally.sum(CallsAtLevel))));
    let uses_mcp = |visit: &Visit| visit.counts(ToolCalls).any(|(tool, _)| mcp_server(tool).is_some());
    json!({
        "tool_calls": tally.sum(ToolCalls),
        "by_tool": listed("tool", "invocations", tally.ranked(&[ToolCalls])),
        "mcp_users_with_mcp": users_among(visits, uses_mcp),
        "mcp_by_server": listed("server", "invocations", tally.ranked_as(&[ToolCalls], mcp_server)),
        "skills_invocations": tally.sum(Skills),
        "skills_by_name": listed("name", "count", tally.ranked(&[Skills])),
        "slash_commands_invocations": tally.sum(SlashCommands),
        "slash_commands_by_name": listed("name", "count", tally.ranked(&[SlashCommands])),
        "hooks_invocations": tally.sum(Hooks),
        "hooks_by_event": Value::from_iter(hooks),
        "web_users": users_among(visits, |visit| visit.client == "web"),
        "autonomy_ratio_avg": (!ratios.is_empty()).then(|| rounded(ratios.iter().sum::<f64>() / ratios.len() as f64)),
        "autonomy_ratio_p50": percentile(50),
        "autonomy_ratio_p90": percentile(90),
        "tool_calls_per_session_avg": ratio(tally.sum(ToolCalls), sessions.len() as i64),
        "user_turns_per_session_avg": ratio(tally.sum(Prompts), sessions.len() as i64),
        "tool_autonomy_level_ratio": Value::from_iter(levels),
    })
}

fn activity(visits: &[Visit]) -> Value {
    let [prompts, replies] =
        [Prompts, Replies].map(|measure| sum(visits.iter().map(|visit| visit.sum(measure))));
    json!({
        "sessions": distinct(visits.iter().map(|visit| visit.session)),
        "messages": sum([prompts, replies]),
        "user_messages": prompts,
    })
}

fn active_users(presence: &Presence, day: Day, only_client: Option<&str>) -> Value {
    let within = |days: Day| {
        let present = presence.range(day - days + 1..=day).flat_map(|(_, present)| present);
        present.filter(|(client, _)| only_client.is_none_or(|only| only == *client))
    };
    let users = |days| distinct(within(days).map(|(_, user)| user));
    let mut active = json!({
        "daily_active_users": users(1),
        "weekly_active_users": users(WEEK),
        "monthly_active_users": users(MONTH),
    });
    if only_client.is_none() {
        let mut by_client = BTreeMap::<&str, usize>::new();
        within(1).for_each(|(client, _)| *by_client.entry(client).or_default() += 1);
        active["daily_active_users_by_client"] = json!(by_client);
    }
    active
}

fn productivity(visits: &[Visit]) -> Value {
    let tally = Tally::of(visits);
    let details = json!({
        "by_extension": listed("extension", "count", tally.ranked(&FILES)),
        "by_language": listed("language", "count", tally.ranked_as(&FILES, languages::of)),
    });
    joined([output(&tally), details])
}

fn output(tally: &Tally) -> Value {
    json!({
        "files_created": tally.sum(FilesCreated),
        "files_edited": tally.sum(FilesEdited),
        "git_commits": tally.sum(Commits),
        "git_prs_created": tally.sum(PullRequests),
    })
}

/// In the order of their ids, so that a cursor holds while the figures change.
fn users(visits: &[Visit], question: &Question, mut meta: Value) -> Value {
    let mut users = Vec::from_iter(split(visits, |visit| visit.user));
    users.retain(|(user, _)| question.cursor.as_deref().is_none_or(|cursor| *user > cursor));
    let has_more = users.len() > question.limit;
    users.truncate(question.limit);
    meta["next_cursor"] = users.last().filter(|_| has_more).map(|(user, _)| *user).into();
    let row = |(user, visits): &(&str, Vec<Visit>)| {
        let tally = Tally::of(visits);
        let most = |measure| tally.ranked(&[measure]).first().map(|(name, _)| *name);
        let languages = tally.ranked_as(&FILES, languages::of).into_iter().map(|(language, _)| language);
        let details = json!({
            "assistant_messages": tally.sum(Replies),
            "primary_model": most(Replies),
            "tool_calls": tally.sum(ToolCalls),
            "mcp_calls": sum(tally.ranked_as(&[ToolCalls], mcp_server).into_iter().map(|(_, calls)| calls)),
            "skill_calls": tally.sum(Skills),
            "slash_commands": tally.sum(SlashCommands),
            "hooks": tally.sum(Hooks),
            "autonomy_ratio": ratio(tally.sum(ToolCalls), tally.sum(Prompts)),
            "delegation_level": most(CallsAtLevel),
            "languages": Value::from_iter(languages),
        });
        joined([json!({"user_id": user}), activity(visits), details, spending(&tally, None), output(&tally)])
    };
    json!({"data": Value::from_iter(users.iter().map(row)), "meta": meta})
}

fn users_among(visits: &[Visit], wanted: impl Fn(&Visit) -> bool) -> usize {
    distinct(visits.iter().filter(|visit| wanted(visit)).map(|visit| visit.user))
}

fn mcp_server(tool: &str) -> Option<&str> {
    Some(tool.strip_prefix("mcp__")?.split_once("__")?.0)
}

fn listed(name_field: &str, amount_field: &str, ranked: Vec<(&str, i64)>) -> Value {
    ranked.into_iter().map(|(name, amount)| json!({name_field: name, amount_field: amount})).collect()
}

/// One object with the fields of all.
fn joined<const N: usize>(parts: [Value; N]) -> Value {
    let fields = |part| if let Value::Object(fields) = part { fields } else { Map::new() };
    Value::Object(parts.into_iter().flat_map(fields).collect())
}

fn ratio(part: i64, whole: i64) -> Option<f64> {
    (whole != 0).then(|| rounded(part as f64 / whole as f64))
}

fn rounded(number: f64) -> f64 {
    (number * 1e4).round() / 1e4
}
