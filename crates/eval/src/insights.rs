//! Finds the friction that repeats across sessions, and proposes what might end it.

mod proposals;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use drover_analytics::{Measure, Meter};
use drover_protocol::{Call, CallInput, Entry, Event, NoticeKind, Outcome};
use serde::{Deserialize, Serialize};

pub use self::proposals::{Advice, Change, Proposal, advise};
use crate::head;

/// What happens in one session only is that session's accident.
const FEWEST_SESSIONS: usize = 2;
const EXAMPLES: usize = 3;
const EXCERPT: usize = 240;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    FailedEdit,
    Loop,
    Denial,
    CacheBreak,
    OversizedResult,
    Correction,
}

/// As JSON, it is what `insights` prints.
#[derive(Debug, Clone, Serialize)]
pub struct Friction {
    pub kind: Kind,
    /// What the cases have in common: a model, a command or a cause.
    pub subject: String,
    pub count: usize,
    pub sessions: usize,
    pub evidence: Vec<Case>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Case {
    pub session_id: String,
    pub seq: u64,
    pub text: String,
}

/// Is shown the entries of one session after another.
#[derive(Default)]
pub struct Survey {
    cases: BTreeMap<(Kind, String), Vec<Case>>,
    session: Reading,
}

#[derive(Default)]
struct Reading {
    id: String,
    meter: Meter,
    model: String,
    calls: HashMap<String, Call>,
    last_call: Option<Call>,
    has_replied: bool,
}

impl Survey {
    /// `redact` takes the secrets out of the evidence, which may go to another provider than the session did.
    pub fn note(&mut self, session: &str, entry: &Entry, redact: &dyn Fn(&str) -> String) {
        if self.session.id != session {
            self.session = Reading { id: session.into(), ..Reading::default() };
        }
        for (kind, subject, text) in self.session.frictions(entry) {
            let text = head(
                &redact(&head(&text, EXCERPT * 8)).split_whitespace().collect::<Vec<_>>().join(" "),
                EXCERPT,
            );
            self.cases.entry((kind, subject)).or_default().push(Case {
                session_id: session.into(),
                seq: entry.seq,
                text,
            });
        }
    }

    /// The most widespread first, each with examples from different sessions.
    pub fn finish(self) -> Vec<Friction> {
        let friction = |((kind, subject), mut evidence): (_, Vec<Case>)| {
            let (count, mut seen) = (evidence.len(), BTreeSet::new());
            evidence.retain(|case| seen.insert(case.session_id.clone()));
            evidence.truncate(EXAMPLES);
            Friction { kind, subject, count, sessions: seen.len(), evidence }
        };
        let mut all: Vec<_> =
            self.cases.into_iter().map(friction).filter(|it| it.sessions >= FEWEST_SESSIONS).collect();
        all.sort_by_key(|friction| std::cmp::Reverse((friction.sessions, friction.count)));
        all
    }
}

impl Reading {
    fn frictions(&mut self, entry: &Entry) -> Vec<(Kind, String, String)> {
        // A compaction or a rewind is meant to rewrite the prefix.
        let breaks = self.meter.count(entry).filter(|count| count.measure == Measure::CacheBreaks);
        let breaks = breaks.filter(|count| !["compaction", "rewind"].contains(&count.name.as_str()));
        let mut found: Vec<_> =
            breaks.map(|count| (Kind::CacheBreak, count.name, self.model.clone())).collect();
        match &entry.event {
            Event::Configured(setup) => {
                self.model = format!("{} with the {} profile", setup.model, setup.profile)
            }
            Event::Replied { reply, .. } => {
                self.calls.extend(reply.calls.iter().map(|call| (call.id.clone(), call.clone())));
                (self.last_call, self.has_replied) = (reply.calls.last().cloned(), true);
            }
            Event::Called { call, .. } => _ = self.calls.insert(call.id.clone(), call.clone()),
            Event::CallEnded { id, outcome, text, .. } => {
                found.extend(self.calls.remove(id).and_then(|call| {
                    let (kind, subject) = match outcome {
                        Outcome::Denied => (Kind::Denial, family(&call)),
                        Outcome::Failed if ["Edit", "ApplyPatch"].contains(&call.name.as_str()) => {
                            (Kind::FailedEdit, self.model.clone())
                        }
                        _ if text.contains("\n[Cut here: ") => {
                            return Some((Kind::OversizedResult, family(&call), target(&call).into()));
                        }
                        _ => return None,
                    };
                    Some((kind, subject, format!("{}: {text}", target(&call))))
                }))
            }
            Event::Noticed { kind: NoticeKind::Repeating, .. } => {
                found.extend(
                    self.last_call.as_ref().map(|call| (Kind::Loop, family(call), target(call).into())),
                );
            }
            Event::Prompted(prompt)
                if self.has_replied && drover_kernel::router::is_correction(&prompt.text) =>
            {
                found.push((Kind::Correction, "your prompts".into(), prompt.text.clone()));
            }
            _ => {}
        }
        found
    }
}

fn target(call: &Call) -> &str {
    let CallInput::Json(arguments) = &call.input else { return &call.name };
    ["command", "file_path", "url", "pattern"]
        .iter()
        .find_map(|key| arguments[key].as_str())
        .unwrap_or(&call.name)
}

/// A command's program and subcommand, or else the tool.
fn family(call: &Call) -> String {
    let CallInput::Json(arguments) = &call.input else { return call.name.clone() };
    let Some(command) = arguments["command"].as_str() else { return call.name.clone() };
    let main = command.split("&&").find(|part| !part.trim_start().starts_with("cd ")).unwrap_or(command);
    let mut words = main.split_whitespace().skip_while(|word| word.contains('='));
    let is_verb = |word: &&str| {
        word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_alphabetic() || c == '-')
    };
    words.next().into_iter().chain(words.next().filter(is_verb)).collect::<Vec<_>>().join(" ")
}
