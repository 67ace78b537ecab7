//! A session as its log describes it.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_protocol::{
    Call, ContextChange, Entry, Event, NoticeKind, Outcome, Part, PrefixPart, Prompt, Repair, Request, Setup,
    StopCause, Summary, ToolResult,
};
use serde_json::Value;

use crate::history::History;
use crate::turn::Turn;

/// The fold of a log. Any sequence of entries gives a valid request, so a damaged log still resumes.
#[derive(Debug, Default)]
pub struct State {
    cache_key: String,
    setup: Option<Arc<Setup>>,
    history: History,
    inbox: Vec<Prompt>,
    /// What the model was last told about each part of its surroundings.
    context: BTreeMap<String, String>,
    turn: Option<Turn>,
    /// Scripts' calls that have no result yet, and whether each has started.
    nested: BTreeMap<String, bool>,
    last_request: Vec<PrefixPart>,
    /// Something since the last request explains why the next will not extend it.
    break_logged: bool,
}

/// What a session does next.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Hand the inbox to the model.
    Deliver,
    /// Ask the model.
    Infer,
    /// Take these calls through the gate.
    Run(Vec<Call>),
    /// Tell the model something.
    Notify { kind: NoticeKind, text: String },
    /// End the turn.
    Stop { cause: StopCause, detail: String },
    /// Nothing, until the inbox has something.
    Wait,
}

/// A call without a result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unfinished {
    pub id: String,
    /// It passed the gate, so it may have taken effect.
    pub started: bool,
}

impl State {
    pub fn apply(&mut self, entry: &Entry) {
        match &entry.event {
            Event::Started(header) => self.cache_key.clone_from(&header.cache_key),
            Event::Configured(setup) => {
                // Providers bind reasoning to all that came before it, and reject it under another prefix.
                let rebinds = |old: &Arc<Setup>| {
                    (&old.model, &old.system, &old.tools) != (&setup.model, &setup.system, &setup.tools)
                };
                if self.setup.as_ref().is_some_and(rebinds) {
                    self.history.repair(Repair::Reasoning);
                }
                self.setup = Some(Arc::clone(setup));
                self.break_logged = true;
            }
            Event::Prompted(prompt) => self.inbox.push(prompt.clone()),
            Event::Delivered { context } => self.deliver(context),
            Event::Noticed { kind, text } => {
                self.history.say(vec![Part::Text(text.clone())]);
                self.turn.get_or_insert_default().notice(*kind);
            }
            Event::Replied { reply, request, .. } => {
                if self.turn.is_none() {
                    // Only damage loses the delivery that opens a turn.
                    self.deliver(&[]);
                }
                self.history.reply(Arc::clone(reply));
                self.turn.get_or_insert_default().reply(Arc::clone(reply));
                self.last_request.clone_from(request);
                self.break_logged = false;
            }
            Event::Called { call, .. } => {
                self.nested.insert(call.id.clone(), false);
            }
            Event::CallStarted { id } => match self.nested.get_mut(id) {
                Some(started) => *started = true,
                None => self.history.start(id),
            },
            Event::CallEnded { id, outcome, text, images, .. } => {
                if self.nested.remove(id).is_some() {
                    return;
                }
                let is_error = *outcome != Outcome::Ok;
                let result = ToolResult { text: text.clone(), images: images.clone(), is_error };
                if let (Some(results), Some(turn)) = (self.history.end(id, result), &mut self.turn) {
                    turn.results(results);
                }
            }
            Event::Repaired { repair } => {
                self.history.repair(*repair);
                self.break_logged = true;
            }
            Event::Stopped { .. } => {
                self.history.say(Vec::new());
                self.turn = None;
            }
        }
    }

    pub fn next(&self) -> Step {
        if let Some(stop) = self.turn.as_ref().and_then(Turn::refusal) {
            return stop;
        }
        let calls: Vec<_> = self.history.open_calls().map(|(call, _)| call.clone()).collect();
        if !calls.is_empty() {
            Step::Run(calls)
        } else if !self.inbox.is_empty() {
            Step::Deliver
        } else {
            self.turn.as_ref().map_or(Step::Wait, Turn::next)
        }
    }

    /// The request for [`Step::Infer`]. Absent until the session is configured.
    pub fn render(&self) -> Option<Request<'_>> {
        let setup = self.setup.as_deref()?;
        Some(Request { cache_key: &self.cache_key, setup, messages: self.history.messages() })
    }

    pub fn setup(&self) -> Option<&Arc<Setup>> {
        self.setup.as_ref()
    }

    pub fn in_turn(&self) -> bool {
        self.turn.is_some()
    }

    /// Every call without a result, those that scripts made before the scripts themselves.
    pub fn unfinished(&self) -> Vec<Unfinished> {
        let nested = self.nested.iter().map(|(id, started)| (id, *started));
        let direct = self.history.open_calls().map(|(call, started)| (&call.id, started));
        nested.chain(direct).map(|(id, started)| Unfinished { id: id.clone(), started }).collect()
    }

    /// What the turn comes to if it stops now.
    pub fn summary(&self, cause: StopCause) -> Summary {
        self.turn.as_ref().map(|turn| turn.summary(cause)).unwrap_or_default()
    }

    /// The schema that the answer must satisfy once the inbox is delivered.
    pub fn output_schema(&self) -> Option<&Value> {
        let newest = self.inbox.iter().rev().find_map(|prompt| prompt.output_schema.as_ref());
        newest.or_else(|| self.turn.as_ref()?.schema())
    }

    /// What of `observed` the model has not been told, and a word on whatever is no longer there.
    pub fn context_changes(&self, observed: Vec<ContextChange>) -> Vec<ContextChange> {
        let gone = self.context.keys().filter(|key| observed.iter().all(|now| now.key != **key));
        let withdraw =
            |key: &String| ContextChange { key: key.clone(), text: format!("No longer applies: {key}") };
        let mut changes: Vec<_> = gone.map(withdraw).collect();
        changes.extend(observed);
        changes.retain(|change| self.context.get(&change.key) != Some(&change.text));
        changes
    }

    /// The fingerprint of the request that the next one must extend.
    pub fn last_request(&self) -> &[PrefixPart] {
        &self.last_request
    }

    /// Whether a change of set-up or a repair has been logged since the last request.
    pub fn break_logged(&self) -> bool {
        self.break_logged
    }

    /// Whether the history holds anything that `repair` would drop.
    pub fn can_repair(&self, repair: Repair) -> bool {
        self.history.can_repair(repair)
    }

    fn deliver(&mut self, context: &[ContextChange]) {
        let mut parts = Vec::new();
        for change in context {
            self.context.insert(change.key.clone(), change.text.clone());
            parts.push(Part::Text(change.text.clone()));
        }
        let turn = self.turn.get_or_insert_default();
        for prompt in self.inbox.drain(..) {
            turn.hear(&prompt);
            parts.extend(prompt.images.into_iter().map(Part::Image));
            parts.push(Part::Text(prompt.text));
        }
        self.history.say(parts);
    }
}
