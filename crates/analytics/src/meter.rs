//! Turns the entries of one log into counts. A change to what is counted raises `cache::VERSION`.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use drover_protocol::{
    Autonomy, Call, Entry, Event, Fact, FileChange, PrefixPart, Price, Reply, Spend, UnsavedReason, Usage,
    Version,
};
use serde::{Deserialize, Serialize};

use crate::params::{Day, day_at};

/// How many make a dollar. Money is counted in whole numbers, so that a sum does not depend on its order.
pub const NANODOLLARS: f64 = 1e9;
/// Providers cache in blocks, so a smaller loss says nothing.
const LEAST_CACHE_LOSS: u64 = 4_096;
const SCRIPT: &str = "Script";

/// What is counted. Each comment says what the count's name is, where it has one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Measure {
    /// The model, for this and the next five.
    InputTokens,
    OutputTokens,
    CacheReadTokens,
    CacheWriteTokens,
    Cost,
    UnpricedReplies,
    /// The model.
    Replies,
    /// The cause, for this and the next.
    CacheBreaks,
    CacheTokensLost,
    RoutedReplies,
    RouterSaving,
    ScriptCalls,
    /// What scripts read in the model's place, less what they printed.
    ScriptBytesSaved,
    Prompts,
    /// The tool.
    ToolCalls,
    /// How much the user had delegated.
    CallsAtLevel,
    /// The skill.
    Skills,
    /// The command.
    SlashCommands,
    /// The event, matcher and command, with NULs between.
    Hooks,
    /// The extension, for this and the next.
    FilesCreated,
    FilesEdited,
    Commits,
    PullRequests,
}

/// An amount of something.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Count {
    pub measure: Measure,
    pub name: String,
    pub amount: i64,
}

/// What must be remembered of a log to count its next entry. Work that a rewind took back still counts.
#[derive(Default)]
pub struct Meter {
    is_subagent: bool,
    model: String,
    in_spec: bool,
    last_request: Vec<PrefixPart>,
    cached_tokens: u64,
    /// Why the history is no longer what the last request sent.
    rewritten: Option<&'static str>,
    /// While the router's choice holds, the price of its top model.
    route: Option<Option<Price>>,
    /// The calls that have no result yet.
    calls: HashMap<String, OpenCall>,
    /// The ids of scripts' own calls and jobs. One that becomes a job makes calls after its result.
    scripts: HashSet<String>,
    /// The `/name` of each prompt that has one and is not yet prepared.
    commands: HashMap<u64, String>,
    /// The next changes to files are a rewind's.
    undoing: bool,
    day: Day,
    files_of_the_day: HashSet<PathBuf>,
    counts: Vec<Count>,
}

struct OpenCall {
    name: String,
    by_script: bool,
    started: bool,
}

impl Meter {
    /// For the log of a session that the user started, which is on `model` until an entry says otherwise.
    pub fn new(model: String) -> Self {
        Self { model, ..Self::default() }
    }

    /// For a subagent's log, whose prompts are not a user's.
    pub fn for_subagent() -> Self {
        Self { is_subagent: true, ..Self::default() }
    }

    pub fn count(&mut self, entry: &Entry) -> impl Iterator<Item = Count> {
        match &entry.event {
            Event::Configured(setup) => self.model.clone_from(&setup.model),
            Event::Prompted(prompt) if !self.is_subagent => {
                self.add(Measure::Prompts, "", 1);
                let typed = prompt.text.trim_start().strip_prefix('/');
                let name = typed.and_then(|line| line.split(char::is_whitespace).next());
                self.commands.extend(name.map(|name| (entry.seq, name.to_lowercase())));
            }
            Event::Prepared { prompt, expansion, .. } => {
                if let Some(name) = self.commands.remove(prompt).filter(|_| !expansion.is_empty()) {
                    self.add(Measure::SlashCommands, &name, 1);
                }
            }
            Event::Hooked { event, matcher, command } => {
                self.add(Measure::Hooks, &format!("{event}\0{matcher}\0{command}"), 1);
            }
            Event::Routed(route) => self.route = Some(route.top_price),
            Event::Stopped { .. } => self.route = None,
            Event::Replied { reply, request, .. } => {
                self.check_cache(request, &reply.usage);
                self.reply(reply);
            }
            Event::Spent(spend) => self.spend(spend),
            Event::Called { parent, call } => self.open(call, self.scripts.contains(parent)),
            Event::CallStarted { id, tool, level, .. } => self.start(id, tool, *level),
            Event::CallEnded { id, text, facts, .. } => {
                if self.calls.remove(id).is_some_and(|call| call.by_script) {
                    let whole = facts.iter().find_map(|fact| match fact {
                        Fact::Returned { bytes } => Some(*bytes),
                        _ => None,
                    });
                    self.add(Measure::ScriptBytesSaved, "", signed(whole.unwrap_or(text.len() as u64)));
                }
                self.result(id, text, facts);
            }
            Event::JobStarted(job) if job.description.split(' ').next() == Some(SCRIPT) => {
                self.scripts.insert(job.id.clone());
            }
            Event::JobEnded { id, text, facts, .. } => self.result(id, text, facts),
            Event::Changed { changes, .. } => {
                let is_undo = std::mem::take(&mut self.undoing);
                changes.iter().filter(|_| !is_undo).for_each(|change| self.file(day_at(entry.at), change));
            }
            Event::SpecStarted { .. } => self.in_spec = true,
            Event::SpecEnded => self.in_spec = false,
            Event::Compacted { .. } => self.rewritten = Some("compaction"),
            Event::Repaired { .. } => self.rewritten = Some("repair"),
            Event::Rewound { parent, files, .. } => {
                self.rewritten = parent.map(|_| "rewind").or(self.rewritten);
                self.undoing = *files;
            }
            _ => {}
        }
        self.counts.drain(..)
    }

    fn add(&mut self, measure: Measure, name: &str, amount: i64) {
        if amount != 0 {
            self.counts.push(Count { measure, name: name.into(), amount });
        }
    }

    fn pay(&mut self, model: &str, usage: &Usage, cost_usd: f64) {
        self.add(Measure::InputTokens, model, signed(usage.input_tokens));
        self.add(Measure::OutputTokens, model, signed(usage.output_tokens));
        self.add(Measure::CacheReadTokens, model, signed(usage.cache_read_input_tokens));
        self.add(Measure::CacheWriteTokens, model, signed(usage.cache_creation_input_tokens));
        self.add(Measure::Cost, model, nanodollars(cost_usd));
    }

    fn reply(&mut self, reply: &Reply) {
        self.add(Measure::Replies, &reply.model, 1);
        self.add(Measure::UnpricedReplies, &reply.model, reply.cost_usd.is_none().into());
        self.pay(&reply.model, &reply.usage, reply.cost_usd.unwrap_or_default());
        if let Some(top_price) = self.route {
            let saving = top_price.zip(reply.cost_usd).map(|(top, cost)| top.of(&reply.usage) - cost);
            self.add(Measure::RoutedReplies, "", 1);
            self.add(Measure::RouterSaving, "", nanodollars(saving.unwrap_or_default()));
        }
        reply.calls.iter().for_each(|call| self.open(call, false));
    }

    fn spend(&mut self, Spend { source, usage, cost_usd }: &Spend) {
        // A subagent's id ends in its number. What it spends is counted from its own log, which names the model.
        if source.rsplit_once('-').is_some_and(|(_, number)| number.parse::<u64>().is_ok()) {
            return;
        }
        if source == "router" {
            self.add(Measure::RouterSaving, "", nanodollars(-cost_usd));
        }
        // These two have models of their own, which the entry does not name.
        let is_apart = matches!(source.as_str(), "router" | "shield") || self.model.is_empty();
        self.pay(&if is_apart { source } else { &self.model }.clone(), usage, *cost_usd);
    }

    fn check_cache(&mut self, request: &[PrefixPart], usage: &Usage) {
        let (cached, read) = (self.cached_tokens, usage.cache_read_input_tokens);
        let differs = |part: &&PrefixPart| {
            let was = self.last_request.iter().find(|old| old.name == part.name);
            part.name != "messages" && was.is_some_and(|was| was != *part)
        };
        let changed = request.iter().find(differs).map(|part| part.name.as_str());
        let expired = (cached >= LEAST_CACHE_LOSS && read < cached / 2).then_some("expired");
        // Without a cache, or with all of it read, nothing was broken.
        if let Some(cause) = changed.or(self.rewritten).or(expired).filter(|_| read < cached) {
            self.add(Measure::CacheBreaks, cause, 1);
            self.add(Measure::CacheTokensLost, cause, signed(cached - read));
        }
        self.cached_tokens = read.saturating_add(usage.cache_creation_input_tokens);
        (self.last_request, self.rewritten) = (request.to_vec(), None);
    }

    fn open(&mut self, call: &Call, by_script: bool) {
        // Some servers number the calls of each reply afresh.
        self.scripts.remove(&call.id);
        self.calls.insert(call.id.clone(), OpenCall { name: call.name.clone(), by_script, started: false });
    }

    fn start(&mut self, id: &str, tool: &str, level: Option<Autonomy>) {
        let Some(call) = self.calls.get_mut(id).filter(|call| !call.started) else { return };
        call.started = true;
        let (tool, by_script) = (if tool.is_empty() { &call.name } else { tool }.to_owned(), call.by_script);
        self.add(Measure::ToolCalls, &tool, 1);
        self.add(Measure::ScriptCalls, "", by_script.into());
        if tool == SCRIPT {
            self.scripts.insert(id.into());
        }
        let level = match level {
            None => return,
            Some(_) if self.in_spec => "spec",
            Some(Autonomy::Off) => "manual",
            Some(Autonomy::Low) => "auto-low",
            Some(Autonomy::Medium) => "auto-medium",
            Some(Autonomy::High) => "auto-high",
        };
        self.add(Measure::CallsAtLevel, level, 1);
    }

    fn result(&mut self, id: &str, text: &str, facts: &[Fact]) {
        if self.scripts.contains(id) {
            self.add(Measure::ScriptBytesSaved, "", -signed(text.len() as u64));
        }
        for fact in facts {
            match fact {
                Fact::Committed { .. } => self.add(Measure::Commits, "", 1),
                Fact::OpenedPullRequest => self.add(Measure::PullRequests, "", 1),
                Fact::LoadedSkill { name } => self.add(Measure::Skills, name, 1),
                Fact::PlanApproved { .. } => self.in_spec = false,
                _ => {}
            }
        }
    }

    /// A file counts once a day, for the first thing that happened to it.
    fn file(&mut self, day: Day, change: &FileChange) {
        let is_file = |version: &Version| match version {
            Version::Unsaved { reason, .. } => {
                matches!(reason, UnsavedReason::TooLarge | UnsavedReason::OverBudget)
            }
            version => matches!(version, Version::File { .. }),
        };
        if std::mem::replace(&mut self.day, day) != day {
            self.files_of_the_day.clear();
        }
        if is_file(&change.after) && !change.shared && self.files_of_the_day.insert(change.path.clone()) {
            let measure =
                if change.before == Version::Absent { Measure::FilesCreated } else { Measure::FilesEdited };
            let extension =
                change.path.extension().map(|text| format!(".{}", text.to_string_lossy().to_lowercase()));
            self.add(measure, &extension.unwrap_or_default(), 1);
        }
    }
}

fn signed(amount: u64) -> i64 {
    amount.try_into().unwrap_or(i64::MAX)
}

fn nanodollars(dollars: f64) -> i64 {
    (dollars * NANODOLLARS).round() as i64
}
