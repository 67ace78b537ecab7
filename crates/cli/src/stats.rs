//! `drover stats`: the analytics reports, as tables or as JSON.

use clap::builder::PossibleValuesParser;
use drover_analytics::{Error, Figures, KINDS, Params};
use serde_json::Value;

use crate::exit::{Exit, Failure};
use crate::{place, terminal};

/// Each column's heading and field.
type Columns = &'static [(&'static str, &'static str)];

const SPENDING: Columns = &[
    ("Input", "input_tokens"),
    ("Output", "output_tokens"),
    ("Cache read", "cache_read_tokens"),
    ("Cache write", "cache_write_tokens"),
    ("Hit rate", "cache_hit_rate"),
    ("Cost", "cost_usd"),
];
const COUNT: Columns = &[("Times", "count")];
const CALLS: Columns = &[("Calls", "invocations")];
/// For each report, the columns of its rows.
const ROWS: [(&str, Columns); 5] = [
    ("tokens", SPENDING),
    (
        "tools",
        &[
            ("Calls", "tool_calls"),
            ("Calls a prompt", "autonomy_ratio_avg"),
            ("Skills", "skills_invocations"),
            ("Commands", "slash_commands_invocations"),
            ("Hooks", "hooks_invocations"),
        ],
    ),
    ("activity", &[("Sessions", "sessions"), ("Prompts", "user_messages"), ("Messages", "messages")]),
    (
        "productivity",
        &[
            ("Files created", "files_created"),
            ("Files edited", "files_edited"),
            ("Commits", "git_commits"),
            ("Pull requests", "git_prs_created"),
        ],
    ),
    (
        "users",
        &[
            ("Sessions", "sessions"),
            ("Prompts", "user_messages"),
            ("Calls", "tool_calls"),
            ("Commits", "git_commits"),
            ("Tokens", "billable_tokens"),
            ("Cost", "cost_usd"),
        ],
    ),
];
/// The lists in a report's total: the field of each, and its columns.
const LISTS: [(&str, (&str, &str), Columns); 8] = [
    ("by_model", ("Model", "model_id"), SPENDING),
    ("cache_breaks", ("Cache break", "cause"), &[("Times", "count"), ("Tokens lost", "lost_tokens")]),
    ("by_tool", ("Tool", "tool"), CALLS),
    ("mcp_by_server", ("MCP server", "server"), CALLS),
    ("skills_by_name", ("Skill", "name"), COUNT),
    ("slash_commands_by_name", ("Command", "name"), COUNT),
    ("hooks_by_event", ("Hook", "command"), COUNT),
    ("by_language", ("Language", "language"), &[("Files", "count")]),
];

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// One report in full; without it, a summary
    #[arg(value_parser = PossibleValuesParser::new(KINDS))]
    report: Option<String>,
    /// The first day, in UTC [default: 29 days before the last]
    #[arg(long, value_name = "YYYY-MM-DD")]
    since: Option<String>,
    /// The last day [default: today]
    #[arg(long, value_name = "YYYY-MM-DD")]
    until: Option<String>,
    /// Only the sessions of this user of the daemon; your own are `owner`
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// The report as JSON; without one, an object of all five
    #[arg(long)]
    json: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if matches!(error, Error::Unreadable { .. }) { Self::runtime(error) } else { Self::usage(error) }
    }
}

pub(crate) fn run(flags: &Flags) -> Result<Exit, Failure> {
    let figures = Figures::read(&place::home()?)?;
    let mut reports = Value::Null;
    for kind in KINDS {
        reports[kind] = whole(&figures, kind, flags)?;
    }
    if let Some(count @ 1..) = reports["tokens"]["meta"]["unreadable_sessions"].as_u64() {
        terminal::note(&format!(
            "warning: {count} session(s) cannot be read, and are left out. --log-level warn says why"
        ));
    }
    if flags.json {
        return terminal::print_lines([flags.report.as_ref().map_or(&reports, |kind| &reports[kind])]);
    }
    let meta = &reports["tokens"]["meta"];
    let range = format!("{} to {}", cell(meta, "start_date"), cell(meta, "end_date"));
    let sections = match flags.report.as_deref() {
        _ if reports["activity"]["total"]["sessions"] == 0 => vec![format!("No sessions from {range}.")],
        Some(kind) => in_full(kind, &reports),
        None => [vec![summary(&range, &reports)], lists(&reports["tokens"]["total"])].concat(),
    };
    terminal::print_lines([sections.join("\n\n")])
}

/// With all of its pages.
fn whole(figures: &Figures, kind: &str, flags: &Flags) -> Result<Value, Error> {
    let mut params =
        Params { start_date: flags.since.clone(), end_date: flags.until.clone(), ..Params::default() };
    let mut data = Vec::new();
    loop {
        let mut page = figures.report(kind, &params, flags.user.as_deref())?;
        data.extend_from_slice(items(&page["data"]));
        params.cursor = page["meta"]["next_cursor"].as_str().map(Into::into);
        if params.cursor.is_none() {
            page["data"] = data.into();
            return Ok(page);
        }
    }
}

fn summary(range: &str, reports: &Value) -> String {
    let [tokens, tools, activity, work] = ["tokens", "tools", "activity", "productivity"]
        .map(|kind| move |field| cell(&reports[kind]["total"], field));
    let has = |field: &str| reports["tokens"]["total"][field] != 0;
    let unpriced = has("unpriced_replies")
        .then(|| format!(" (replies of unknown price: {})", tokens("unpriced_replies")));
    let lines = [
        ("Days", range.to_owned()),
        ("Sessions", activity("sessions")),
        ("Prompts", activity("user_messages")),
        ("Tool calls", tools("tool_calls")),
        ("Files", format!("{} created, {} edited", work("files_created"), work("files_edited"))),
        ("Commits", work("git_commits")),
        ("Pull requests", work("git_prs_created")),
        ("Tokens", tokens("billable_tokens")),
        ("Cache hit rate", tokens("cache_hit_rate")),
        ("Cost", tokens("cost_usd") + &unpriced.unwrap_or_default()),
    ];
    let scripts = has("script_calls")
        .then(|| ("Scripts saved", format!("about {} tokens", tokens("script_saved_tokens"))));
    let router =
        has("routed_replies").then(|| ("Router saved", format!("about {}", tokens("router_saved_usd"))));
    let lines = lines.into_iter().chain(scripts).chain(router);
    Vec::from_iter(lines.map(|(label, text)| format!("{label:<16}{text}"))).join("\n")
}

/// Days with no session are left out.
fn in_full(kind: &str, reports: &Value) -> Vec<String> {
    let columns = ROWS.iter().find(|(name, _)| *name == kind).map_or(&[][..], |(_, columns)| columns);
    let (rows, mut total) = (items(&reports[kind]["data"]), reports[kind]["total"].clone());
    if kind == "users" {
        return vec![table(("User", "user_id"), columns, rows)];
    }
    total["date"] = "Total".into();
    let days = rows.iter().zip(items(&reports["activity"]["data"]));
    let busy = days.filter(|(_, activity)| activity["sessions"] != 0).map(|(row, _)| row);
    [vec![table(("Day", "date"), columns, busy.chain([&total]))], lists(&total)].concat()
}

fn lists(total: &Value) -> Vec<String> {
    let filled = LISTS.iter().filter(|(field, ..)| !items(&total[field]).is_empty());
    filled.map(|(field, first, columns)| table(*first, columns, items(&total[field]))).collect()
}

fn table<'a>(first: (&str, &str), rest: Columns, rows: impl IntoIterator<Item = &'a Value>) -> String {
    let columns = [&[first], rest].concat();
    let mut lines = vec![Vec::from_iter(columns.iter().map(|(heading, _)| heading.to_string()))];
    lines.extend(rows.into_iter().map(|row| columns.iter().map(|(_, field)| cell(row, field)).collect()));
    let width =
        |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or_default();
    let widths: Vec<_> = (0..columns.len()).map(width).collect();
    let aligned = |line: &Vec<String>| {
        let figures = line.iter().zip(&widths).skip(1).map(|(text, width)| format!("  {text:>width$}"));
        format!("{:<1$}{2}", line[0], widths[0], figures.collect::<String>())
    };
    Vec::from_iter(lines.iter().map(aligned)).join("\n")
}

fn cell(row: &Value, field: &str) -> String {
    let Some(number) = row[field].as_f64() else {
        return row[field].as_str().map_or("-".into(), terminal::one_line);
    };
    let (sign, size) = (if number < 0.0 { "-" } else { "" }, number.abs());
    match field {
        _ if field.ends_with("_usd") => {
            format!("{sign}${size:.*}", if size > 0.0 && size < 1.0 { 4 } else { 2 })
        }
        _ if field.ends_with("_rate") => format!("{:.0}%", number * 100.0),
        _ if field.ends_with("_avg") => format!("{number:.1}"),
        _ => {
            let digits = format!("{size:.0}");
            let thousands = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
            format!("{sign}{}", Vec::from_iter(thousands).join(","))
        }
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
