//! Has a model audit the instructions and propose changes. What it quotes is checked, and nothing is applied here.

use std::collections::BTreeMap;

use drover_flow::{Agent, Result};
use drover_protocol::Call;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Friction, Kind};
use crate::{Variant, refuse};

const MOST_FRICTIONS: usize = 30;
/// The file that a project with no instructions would get.
const USUAL_FILE: &str = "AGENTS.md";

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Advice {
    pub flaws: Vec<Flaw>,
    pub proposals: Vec<Proposal>,
}

/// Two passages of the instructions that repeat or contradict each other, each copied exactly.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Flaw {
    pub contradiction: bool,
    pub first: String,
    pub second: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    /// The numbers of the frictions that it answers. Empty if it mends a flaw.
    pub frictions: Vec<usize>,
    /// What will change in which measure, if this is right.
    pub hypothesis: String,
    pub change: Change,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Change {
    /// Replaces `old`, which occurs once in the file. With an empty `old`, it adds `new` at the end.
    Instructions {
        file: String,
        old: String,
        new: String,
    },
    /// Allows or denies a tool's use, as in `Bash(npm test:*)`.
    Rule {
        allow: bool,
        rule: String,
    },
    Profile {
        profile: String,
    },
}

impl Advice {
    pub const BRIEF: &str = include_str!("advice.md");
}

impl Change {
    /// What a file of instructions holds after this change.
    ///
    /// # Errors
    /// It does not fit `text`.
    pub fn applied(old: &str, new: &str, text: &str) -> std::result::Result<String, String> {
        match text.matches(old).count() {
            _ if old.is_empty() && text.contains(new.trim()) => {
                Err(format!("{:?} is there already", new.trim()))
            }
            _ if old.is_empty() => Ok(format!("{}\n\n{}\n", text.trim_end(), new.trim()).trim_start().into()),
            1 => Ok(text.replacen(old, new, 1)),
            count => Err(format!("{old:?} occurs {count} times, and must occur once")),
        }
    }

    /// The variants that would test it. Absent for the user's own instructions, which no checkout holds.
    pub fn variants(&self, files: &BTreeMap<String, String>) -> Option<serde_json::Value> {
        let (mut current, mut proposed) = (Variant::default(), Variant::default());
        match self {
            Self::Instructions { file, .. } if file.starts_with(['/', '~']) => return None,
            Self::Instructions { file, old, new } => {
                let text = files.get(file).cloned().unwrap_or_default();
                proposed.files.insert(file.clone(), Self::applied(old, new, &text).ok()?);
                current.files.insert(file.clone(), text);
            }
            Self::Rule { allow, rule } => {
                proposed
                    .settings
                    .insert("permissions".into(), json!({if *allow { "allow" } else { "deny" }: [rule]}));
            }
            Self::Profile { profile } => proposed.profile = Some(profile.clone()),
        }
        Some(json!({"current": current, "proposed": proposed}))
    }
}

/// Whether it covers every use of a built-in tool.
fn is_sweeping(rule: &str) -> bool {
    let argument = rule.split_once('(').map_or("", |(_, argument)| argument);
    !rule.starts_with("mcp__") && !argument.contains(char::is_alphanumeric)
}

/// `files` are the instructions, by name, and `rules` those in force. `objection` says what is wrong with a rule or a profile.
///
/// # Errors
/// No answer holds, or the step is halted.
pub async fn advise(
    agent: &mut Agent<'_>,
    frictions: &[Friction],
    files: &BTreeMap<String, String>,
    rules: &[String],
    objection: &dyn Fn(&Change) -> Option<String>,
) -> Result<Advice> {
    let frictions = &frictions[..frictions.len().min(MOST_FRICTIONS)];
    let listed: String = frictions
        .iter()
        .zip(1..)
        .map(|(friction, number)| format!("{number}. {}\n", json!(friction)))
        .collect();
    let quoted: String =
        files.iter().map(|(name, text)| format!("<file name={name:?}>\n{text}\n</file>\n")).collect();
    let accept = async |Advice { flaws, proposals }: &Advice, _: &[Call]| {
        let times = |passage: &str| files.values().map(|text| text.matches(passage).count()).sum::<usize>();
        for Flaw { first, second, .. } in flaws {
            let needed = if first == second { 2 } else { 1 };
            if let Some(passage) =
                [first, second].into_iter().find(|it| it.trim().is_empty() || times(it) < needed)
            {
                return refuse(format!("the instructions do not have {passage:?} in the way that you say."));
            }
        }
        for Proposal { frictions: cited, change, hypothesis } in proposals {
            let fault = match change {
                _ if cited.iter().any(|number| !(1..=frictions.len()).contains(number)) => {
                    Some("it cites no such friction".into())
                }
                _ if cited.is_empty() && flaws.is_empty() => {
                    Some("it answers no friction and no flaw".into())
                }
                Change::Instructions { file, old, new } => match files.get(file) {
                    None if file != USUAL_FILE => {
                        Some(format!("{file} is none of the files of instructions"))
                    }
                    text => Change::applied(old, new, text.map_or("", String::as_str)).err(),
                },
                Change::Rule { allow: true, .. }
                    if cited.iter().all(|number| frictions[number - 1].kind != Kind::Denial) =>
                {
                    Some("only a denial is a reason to allow something".into())
                }
                Change::Rule { allow: true, rule } if is_sweeping(rule) => {
                    Some(format!("{rule} allows far more than was denied"))
                }
                change => objection(change),
            };
            fault.map_or(Ok(()), |fault| refuse(format!("in the proposal {hypothesis:?}, {fault}.")))?;
        }
        Ok(())
    };
    let rules = if rules.is_empty() { "None.".into() } else { rules.join("\n") };
    agent
        .ask(
            &format!("# Frictions\n\n{listed}\n# Rules in force\n\n{rules}\n\n# Instructions\n\n{quoted}"),
            accept,
        )
        .await
}
