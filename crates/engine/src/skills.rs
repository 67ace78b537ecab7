//! Brings skills and commands to the model: the listing that names them, the search, and their bodies.

use drover_config::Extensions;
use drover_config::documents::{Document, Invocation, Piece};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::Gate;
use crate::grant::Family;

/// The listing is in every request, so it has a budget: about 1,200 tokens of descriptions, then 400 of names.
const DESCRIBED_BYTES: usize = 5_000;
const NAMED_BYTES: usize = 1_200;
const LONGEST_DESCRIPTION: usize = 400;
/// The most of a body, with its commands' output, that enters the history. The rest is spilled.
const LARGEST_BODY: usize = 100_000;
const MOST_FOUND: usize = 8;

fn listed(name: &str, description: &str) -> String {
    let cut = if description.len() > LONGEST_DESCRIPTION { "…" } else { "" };
    format!("- {name}: {}{cut}\n", &description[..description.floor_char_boundary(LONGEST_DESCRIPTION)])
}

/// What each skill or subagent, given by name and description, adds to every request: a line for the first of them,
/// and a name for the next. It ends where the budget does.
pub fn entries<'a>(all: impl Iterator<Item = (&'a str, &'a str)>) -> impl Iterator<Item = String> {
    all.scan((0, 0), |(described, named), (name, description)| {
        let (entry, spent) = match (*described < DESCRIBED_BYTES, *named) {
            (true, _) => (listed(name, description), described),
            (false, 0) => (format!("Also: {name}"), named),
            (false, ..NAMED_BYTES) => (format!(", {name}"), named),
            (false, _) => return None,
        };
        *spent += entry.len();
        Some(entry)
    })
}

/// The entries, and a count of the rest. Empty when there are none.
pub(crate) fn within_budget<'a>(all: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let all: Vec<_> = all.collect();
    let mut entries: Vec<_> = entries(all.iter().copied()).collect();
    let unnamed = all.len() - entries.len();
    entries.extend((unnamed > 0).then(|| format!(", and {unnamed} more")));
    entries.concat().trim_end().into()
}

pub(crate) fn listing(extensions: &Extensions) -> Option<String> {
    let skills = extensions.active().filter(|document| document.is_listed());
    let lines = within_budget(skills.map(|skill| (skill.name.as_str(), skill.description.as_str())));
    let opening =
        "The user's instructions for kinds of task. When one fits, load it with Skill first, and follow it.";
    (!lines.is_empty()).then(|| format!("<skills>\n{opening}\n{lines}\n</skills>"))
}

/// The skills whose names and descriptions best fit the words. A rare word counts for more.
pub(crate) fn search(extensions: &Extensions, query: &str) -> String {
    let all: Vec<_> = extensions.active().filter(|document| document.model_invocable).collect();
    let texts: Vec<_> =
        all.iter().map(|skill| format!("{} {}", skill.name, skill.description).to_lowercase()).collect();
    let mut scores = vec![0.0; all.len()];
    for word in query.to_lowercase().split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        let having: Vec<_> = (0..all.len()).filter(|index| texts[*index].contains(word)).collect();
        let weight = (1.0 + all.len() as f64 / having.len() as f64).ln();
        for index in having {
            scores[index] += if all[index].name.contains(word) { 2.0 * weight } else { weight };
        }
    }
    let mut found: Vec<_> = scores.into_iter().zip(all).filter(|(score, _)| *score > 0.0).collect();
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found.iter().take(MOST_FOUND).map(|(_, skill)| listed(&skill.name, &skill.description)).collect()
}

/// A document's body for the model. Its commands go through the gate as calls of `family`.
///
/// With `by_user`, its `allowed-tools` hold until the turn ends, unless an untrusted project wrote them.
pub(crate) async fn render(
    gate: &Gate,
    document: &Document,
    (arguments, by_user): (&str, bool),
    family: &Family,
    cancel: &CancellationToken,
) -> Result<String, String> {
    let settings = &gate.options().settings;
    let expansion = document.expand(Invocation {
        arguments,
        project: &settings.project,
        session_id: gate.root().journal().id(),
    })?;
    if by_user && (document.origin.source != drover_config::Source::Project || settings.trusts_project) {
        gate.authority().lend(&document.origin.path, &expansion.allowed_tools);
    }
    let mut body = String::new();
    for piece in expansion.pieces {
        body += &match piece {
            Piece::Text(text) => text,
            Piece::Shell(command) => {
                let ran = gate
                    .run_nested(family.call("Execute".into(), json!({"command": command})), family, cancel)
                    .await;
                ran.map_or_else(|refusal| format!("[{refusal}]"), |ran| printed(&ran))
            }
        };
    }
    Ok(wrapped(document, &gate.workspace().spill().fit(body, LARGEST_BODY)))
}

pub(crate) fn wrapped(document: &Document, body: &str) -> String {
    format!("<skill name=\"{}\" folder=\"{}\">\n{body}\n</skill>", document.name, document.folder().display())
}

fn printed(ran: &Value) -> String {
    let text =
        [&ran["stdout"], &ran["stderr"], ran].into_iter().filter_map(Value::as_str).collect::<String>();
    match ran["exit_code"].as_i64() {
        Some(0) | None => text.trim_end().into(),
        Some(code) => format!("{}\n[Exit code {code}]", text.trim_end()),
    }
}
