//! A session as its log describes it.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_protocol::{
    Call, ContextChange, Entry, Event, Fact, Finish, Image, Job, NoticeKind, Outcome, Part, PrefixPart,
    Prompt, Repair, Request, Setup, StopCause, Summary, ToolResult,
};
use serde_json::Value;

use crate::history::History;
use crate::router::Watch;
use crate::turn::Turn;
use crate::{Keepsakes, threshold};

/// How many compactions in a row may bring no relief before the turn stops.
const COMPACTION_TRIES: u32 = 3;
const MOST_SCRIPT_CALLS: usize = 50;
/// Calls that change nothing, and so need no mention after a crash.
const READERS: [&str; 7] = ["Read", "Glob", "Grep", "LS", "CodeSearch", "HistorySearch", "ReadWiki"];

/// The fold of a log. Any sequence of entries gives a valid request, so a damaged log still resumes.
#[derive(Debug, Default)]
pub struct State {
    cache_key: String,
    setup: Option<Arc<Setup>>,
    history: History,
    inbox: Vec<Mail>,
    /// What the model was last told about each part of its surroundings.
    context: BTreeMap<String, String>,
    turn: Option<Turn>,
    keepsakes: Keepsakes,
    compaction: Compaction,
    watch: Watch,
    /// Scripts' calls that have no result yet, and whether each has started.
    nested: BTreeMap<String, bool>,
    /// The id and the preface of the user's own call, while it runs.
    user_call: Option<(String, String)>,
    /// The calls that scripts have started since the last reply, oldest first and bounded.
    script_calls: Vec<Call>,
    jobs: Vec<Job>,
    jobs_started: u64,
    /// Checkpoints whose changes are not logged yet.
    marks: Vec<String>,
    /// In spec mode: the model that takes over once the plan is approved.
    after_spec: Option<String>,
    /// The output schema of the last turn, if that ended without an answer.
    owed_schema: Option<Value>,
    last_request: Vec<PrefixPart>,
    /// Something since the last request explains why the next will not extend it.
    break_logged: bool,
    /// That something is a compaction, perhaps in an earlier turn.
    just_compacted: bool,
}

/// Something that waits for the next step boundary.
#[derive(Debug)]
enum Mail {
    Prompt {
        seq: u64,
        prompt: Prompt,
        prepared: bool,
    },
    /// News from drover, which starts no turn by itself.
    News {
        job: Option<String>,
        text: String,
    },
}

#[derive(Debug, Default)]
struct Compaction {
    /// The user's instructions, when they have asked for one.
    asked: Option<String>,
    /// A reply ran into the end of the window.
    window_full: bool,
    /// How many there have been since the model last replied.
    in_a_row: u32,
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
    /// Replace the history with a summary, which follows these instructions from the user, if any.
    Compact { instructions: String },
    /// End the turn.
    Stop { cause: StopCause, detail: String },
    /// Nothing, until the inbox has something.
    Wait,
}

/// A call without a result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unfinished {
    pub id: String,
    /// Empty for a call that a script made.
    pub tool: String,
    /// It passed the gate, so it may have taken effect.
    pub started: bool,
}

impl State {
    pub fn apply(&mut self, entry: &Entry) {
        let ends = |id: &String| matches!(&entry.event, Event::CallEnded { id: ended, .. } if ended == id);
        let scripted = || Some((self.script_calls.iter().find(|call| ends(&call.id))?, true));
        self.watch.apply(entry, self.history.open_calls().find(|(call, _)| ends(&call.id)).or_else(scripted));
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
            Event::Prompted(prompt) => {
                self.inbox.push(Mail::Prompt { seq: entry.seq, prompt: prompt.clone(), prepared: false })
            }
            Event::Prepared { prompt: wanted, expansion, dropped } => {
                self.inbox.retain_mut(|mail| match mail {
                    Mail::Prompt { seq, prompt, prepared } if seq == wanted => {
                        *prepared = true;
                        prompt.text.extend((!expansion.is_empty()).then(|| format!("\n\n{expansion}")));
                        !dropped
                    }
                    _ => true,
                })
            }
            Event::Briefed { text } => self.post(None, text),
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
                (self.break_logged, self.just_compacted) = (false, false);
                self.compaction.window_full = reply.finish == Finish::WindowFull;
                self.compaction.in_a_row = 0;
                self.script_calls.clear();
            }
            Event::Called { call, .. } => {
                self.nested.insert(call.id.clone(), false);
                if !READERS.iter().any(|reader| call.name.eq_ignore_ascii_case(reader))
                    && self.script_calls.len() < MOST_SCRIPT_CALLS
                {
                    self.script_calls.push(call.clone());
                }
            }
            Event::UserCalled { call, preface } => {
                self.nested.insert(call.id.clone(), false);
                self.user_call = Some((call.id.clone(), preface.clone()));
            }
            Event::CallStarted { id, .. } => match self.nested.get_mut(id) {
                Some(started) => *started = true,
                None => self.history.start(id),
            },
            Event::CallEnded { id, outcome, text, images, facts } => {
                self.learn(facts);
                if let Some((_, preface)) = self.user_call.take_if(|(open, _)| open == id) {
                    self.post(None, &format!("{preface}{text}"));
                }
                if self.nested.remove(id).is_some() {
                    return;
                }
                let revealed = facts.iter().flat_map(|fact| match fact {
                    Fact::Revealed { tools } => tools.clone(),
                    _ => Vec::new(),
                });
                let (text, images, is_error) = (text.clone(), images.clone(), *outcome != Outcome::Ok);
                let result = ToolResult { text, images, is_error, revealed: revealed.collect() };
                if let (Some(results), Some(turn)) = (self.history.end(id, result), &mut self.turn) {
                    turn.results(results);
                }
            }
            Event::Asked { .. } | Event::Answered { .. } | Event::Hooked { .. } => {}
            Event::JobStarted(job) => {
                self.jobs.push(job.clone());
                self.jobs_started += 1;
            }
            Event::JobEnded { id, text, facts, .. } => {
                self.learn(facts);
                self.jobs.retain(|job| job.id != *id);
                self.post(Some(id), text);
            }
            Event::Marked { token } => self.marks.push(token.clone()),
            Event::Changed { token, changes } => {
                // Two calls that begin on the same files have the same token.
                if let Some(index) = self.marks.iter().position(|open| open == token) {
                    self.marks.remove(index);
                    self.keepsakes.notice(changes);
                }
            }
            Event::Spent(spend) => self.turn.iter_mut().for_each(|turn| turn.spend(spend)),
            Event::SpecStarted { then_model } => self.after_spec = Some(then_model.clone()),
            Event::SpecEnded => self.after_spec = None,
            Event::Renamed { .. } | Event::Routed(_) | Event::FailedOver(_) => {}
            Event::CompactionAsked { instructions } => {
                self.compaction.asked = Some(instructions.clone());
                self.turn.get_or_insert_default();
            }
            Event::Compacted { context, text, images } => self.restart(context, text, images),
            Event::Rewound { note, .. } => {
                // Whatever was open at that point has long since been closed, further down the log.
                self.marks.clear();
                self.post(None, note);
            }
            Event::Repaired { repair } => {
                self.history.repair(*repair);
                self.break_logged = true;
            }
            Event::Stopped { cause, .. } => {
                let schema = self.turn.as_ref().and_then(Turn::schema);
                self.owed_schema = schema.filter(|_| *cause != StopCause::Completed).cloned();
                self.history.say(Vec::new());
                self.turn = None;
                self.compaction = Compaction::default();
            }
        }
    }

    pub fn next(&self) -> Step {
        if let Some(stop) = self.turn.as_ref().and_then(Turn::refusal) {
            return stop;
        }
        let calls: Vec<_> = self.history.open_calls().map(|(call, _)| call.clone()).collect();
        if !calls.is_empty() {
            return Step::Run(calls);
        }
        if self.has_prompt()
            || (self.turn.as_ref().is_some_and(Turn::is_conversation) && !self.inbox.is_empty())
        {
            return Step::Deliver;
        }
        let Some(turn) = &self.turn else { return Step::Wait };
        if let Some(instructions) = self.compaction.asked.clone().filter(|_| self.history.has_reply()) {
            return turn.over_budget().unwrap_or(Step::Compact { instructions });
        }
        match turn.next(self.setup.as_deref(), self.jobs.iter().any(|job| !job.service)) {
            Step::Infer if self.is_crowded() => self.on_overflow("The context is over its limit"),
            step => step,
        }
    }

    /// What to do about a request that is too large, for the reason given.
    pub fn on_overflow(&self, reason: &str) -> Step {
        let remedy = match self.compaction.in_a_row {
            0 if !self.history.has_reply() => {
                "There is no history to compact, so shorten the prompt or the instruction files"
            }
            ..COMPACTION_TRIES => return Step::Compact { instructions: String::new() },
            _ => "Compacting it again and again brought no relief, so shorten the instruction files",
        };
        let detail = format!("{}\n{remedy}, or use a model with a larger window.", reason.trim_end());
        Step::Stop { cause: StopCause::ContextOverflow, detail }
    }

    /// The stop that is due when the turn's budget is spent. Subagents ask this of the root session.
    pub fn over_budget(&self) -> Option<Step> {
        self.turn.as_ref()?.over_budget()
    }

    /// About how many tokens the next request has.
    pub fn context_tokens(&self) -> u64 {
        self.setup.as_ref().map_or(0, |setup| self.history.tokens(setup))
    }

    /// How many compactions there have been since the model last replied.
    pub fn compactions_in_a_row(&self) -> u32 {
        self.compaction.in_a_row
    }

    pub fn keepsakes(&self) -> &Keepsakes {
        &self.keepsakes
    }

    /// With `auto`, the router's last choice, though a stand-in may have answered for it.
    pub fn routed_model(&self) -> Option<&str> {
        self.watch.worker()
    }

    pub(crate) fn watch(&self) -> &Watch {
        &self.watch
    }

    /// The jobs that have not ended.
    pub fn jobs(&self) -> &[Job] {
        &self.jobs
    }

    /// An id that no job of this conversation has had.
    pub fn next_job_id(&self) -> String {
        format!("job-{}", self.jobs_started + 1)
    }

    /// The checkpoints whose changes are not logged yet.
    pub fn marks(&self) -> &[String] {
        &self.marks
    }

    /// In spec mode, the model that takes over once the plan is approved.
    pub fn after_spec(&self) -> Option<&str> {
        self.after_spec.as_deref()
    }

    pub fn has_revealed(&self, tool: &str) -> bool {
        self.history.has_revealed(tool)
    }

    /// Whether a prompt waits in the inbox.
    pub fn has_prompt(&self) -> bool {
        self.prompts() > 0
    }

    /// How many prompts wait in the inbox.
    pub fn prompts(&self) -> usize {
        self.inbox.iter().filter_map(Mail::prompt).count()
    }

    /// The first prompt in the inbox, from this `seq` on, that hooks and commands have yet to see.
    pub fn unprepared(&self, from: u64) -> Option<(u64, &Prompt)> {
        self.inbox.iter().find_map(|mail| match mail {
            Mail::Prompt { seq, prompt, prepared: false } if *seq >= from => Some((*seq, prompt)),
            _ => None,
        })
    }

    /// Whether the model has been told anything.
    pub fn has_history(&self) -> bool {
        !self.history.messages().is_empty()
    }

    pub fn is_compaction_asked(&self) -> bool {
        self.compaction.asked.is_some()
    }

    /// The request for [`Step::Infer`]. Absent until the session is configured.
    pub fn render(&self) -> Option<Request<'_>> {
        let setup = self.setup.as_deref()?;
        Some(Request {
            cache_key: &self.cache_key,
            setup,
            messages: self.history.messages(),
            max_output_tokens: None,
        })
    }

    pub fn setup(&self) -> Option<&Arc<Setup>> {
        self.setup.as_ref()
    }

    pub fn in_turn(&self) -> bool {
        self.turn.is_some()
    }

    /// Every call without a result, those that scripts made before the scripts themselves.
    pub fn unfinished(&self) -> Vec<Unfinished> {
        let nested = self.nested.iter().map(|(id, started)| Unfinished {
            id: id.clone(),
            tool: String::new(),
            started: *started,
        });
        let direct = self.history.open_calls().map(|(call, started)| Unfinished {
            id: call.id.clone(),
            tool: call.name.clone(),
            started,
        });
        nested.chain(direct).collect()
    }

    /// The first of the calls that the script with this id made and that may have changed something.
    pub fn calls_of(&self, script: &str) -> impl Iterator<Item = &Call> {
        self.script_calls
            .iter()
            .filter(move |call| call.id.rsplit_once('.').is_some_and(|(parent, _)| parent == script))
    }

    /// What the turn comes to if it stops now.
    pub fn summary(&self, cause: StopCause) -> Summary {
        self.turn.as_ref().map(|turn| turn.summary(cause)).unwrap_or_default()
    }

    /// The schema that the answer must satisfy once the inbox is delivered.
    pub fn output_schema(&self) -> Option<&Value> {
        let newest = self.inbox.iter().rev().find_map(|mail| mail.prompt()?.output_schema.as_ref());
        newest.or_else(|| self.turn.as_ref()?.schema())
    }

    /// The output schema of a task that was left unfinished.
    pub fn owed_schema(&self) -> Option<&Value> {
        self.turn.as_ref().map_or(self.owed_schema.as_ref(), Turn::schema)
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

    /// Whether the history has been compacted since the last request.
    pub fn just_compacted(&self) -> bool {
        self.just_compacted
    }

    /// Whether the history holds anything that `repair` would drop.
    pub fn can_repair(&self, repair: Repair) -> bool {
        self.history.can_repair(repair)
    }

    fn is_crowded(&self) -> bool {
        let Some(setup) = &self.setup else { return false };
        // A first request is always tried, since there is nothing to summarise.
        let can_shrink = self.history.has_reply() || self.compaction.in_a_row > 0;
        self.compaction.window_full || (can_shrink && self.history.tokens(setup) > threshold(setup))
    }

    fn learn(&mut self, facts: &[Fact]) {
        for fact in facts {
            self.keepsakes.learn(fact);
            match fact {
                Fact::PlanApproved { .. } => self.after_spec = None,
                Fact::Collected { job: id } => {
                    self.inbox.retain(|mail| !matches!(mail, Mail::News { job: Some(job), .. } if job == id));
                }
                _ => {}
            }
        }
    }

    fn post(&mut self, job: Option<&String>, text: &str) {
        if !text.is_empty() {
            self.inbox.push(Mail::News { job: job.cloned(), text: text.into() });
        }
    }

    fn observe(&mut self, context: &[ContextChange]) -> Vec<Part> {
        self.context.extend(context.iter().map(|change| (change.key.clone(), change.text.clone())));
        context.iter().map(|change| Part::Text(change.text.clone())).collect()
    }

    fn deliver(&mut self, context: &[ContextChange]) {
        let mut parts = self.observe(context);
        let turn = self.turn.get_or_insert_default();
        for mail in self.inbox.drain(..) {
            match mail {
                Mail::News { text, .. } => {
                    turn.wake();
                    parts.push(Part::Text(text));
                }
                Mail::Prompt { prompt, .. } => {
                    turn.hear(&prompt);
                    self.keepsakes.hear(&prompt);
                    self.watch.hear(&prompt.text);
                    parts.extend(prompt.images.into_iter().map(Part::Image));
                    parts.push(Part::Text(prompt.text));
                }
            }
        }
        self.history.say(parts);
    }

    /// No old message stays beside the summary: its reasoning is bound to all that came before it.
    fn restart(&mut self, context: &[ContextChange], text: &str, images: &[Image]) {
        self.history = History::default();
        self.context.clear();
        let mut parts = self.observe(context);
        parts.extend(images.iter().cloned().map(Part::Image));
        parts.push(Part::Text(text.into()));
        self.history.say(parts);
        self.compaction = Compaction { in_a_row: self.compaction.in_a_row + 1, ..Compaction::default() };
        self.turn.iter_mut().for_each(Turn::compacted);
        (self.break_logged, self.just_compacted) = (true, true);
    }
}

impl Mail {
    fn prompt(&self) -> Option<&Prompt> {
        if let Self::Prompt { prompt, .. } = self { Some(prompt) } else { None }
    }
}
