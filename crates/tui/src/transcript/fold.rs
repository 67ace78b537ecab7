//! Folds a session's updates into what has happened and what is happening.

use drover_protocol::{
    Entry, Event, Fact, Job, NoticeKind, Outcome, Progress, Question, Reply, StopCause, Todo, Update, Usage,
};

use super::Item;
use super::call::{CallView, keep_ending};
use crate::figures::{now, tokens};
use crate::text::{Ink, flat};

#[derive(Default)]
pub(crate) struct Conversation {
    pub(crate) items: Vec<Item>,
    /// The item that the model is still writing.
    pub(crate) writing: Option<usize>,
    /// Every prompt, in the order by which a rewind counts them.
    pub(crate) prompts: Vec<String>,
    pub(crate) turn: Option<Turn>,
    /// Prompts that wait for the turn's next step, each with its number of pictures.
    pub(crate) steering: Vec<(String, usize)>,
    /// The `seq` of each of those.
    steering_seqs: Vec<u64>,
    pub(crate) calls: Vec<CallView>,
    pub(crate) agents: Vec<Subagent>,
    pub(crate) jobs: Vec<RunningJob>,
    pub(crate) todos: Vec<Todo>,
    pub(crate) questions: Vec<(String, Question)>,
    pub(crate) spending: Spending,
    /// The model that answered last, when it is not the one that was asked.
    pub(crate) served_by: Option<String>,
    /// Why the cache broke, until the next turn.
    pub(crate) cache_break: Option<String>,
    /// How much of the code index is built, and of how much, while that goes on.
    pub(crate) indexing: Option<(u64, u64)>,
    dir: String,
}

/// A turn that is running.
#[derive(Default)]
pub(crate) struct Turn {
    pub(crate) began: i64,
    pub(crate) thinking: String,
    /// What holds the turn up, and for a retry, until when.
    pub(crate) delay: Option<(String, Option<i64>)>,
    pub(crate) changed_todos: bool,
    /// The model has had its say, and has been told nothing since.
    pub(crate) is_answered: bool,
}

pub(crate) struct Subagent {
    pub(crate) id: String,
    pub(crate) calls: usize,
    pub(crate) latest: String,
}

pub(crate) struct RunningJob {
    pub(crate) job: Job,
    pub(crate) began: i64,
    pub(crate) output: String,
    /// The call that became this job.
    call: Option<String>,
}

#[derive(Default)]
pub(crate) struct Spending {
    /// Tokens and dollars, by what spent them.
    pub(crate) sources: Vec<(String, Usage, f64)>,
    /// Some reply came without a price.
    pub(crate) unpriced: bool,
}

impl Spending {
    pub(crate) fn total(&self) -> (Usage, f64) {
        self.sources.iter().fold(Default::default(), |(mut usage, cost), (_, more, price)| {
            usage += *more;
            (usage, cost + price)
        })
    }

    fn add(&mut self, source: &str, usage: Usage, cost: f64) {
        match self.sources.iter_mut().find(|(known, ..)| known == source) {
            Some((_, tokens, dollars)) => {
                *tokens += usage;
                *dollars += cost;
            }
            None => self.sources.push((source.into(), usage, cost)),
        }
    }
}

impl Conversation {
    pub(crate) fn new(dir: String) -> Self {
        Self { dir, ..Self::default() }
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.turn.is_some() || self.calls.iter().any(|call| call.by_user)
    }

    pub(crate) fn note(&mut self, ink: Ink, text: impl Into<String>) {
        self.items.push(Item::Note(ink, text.into()));
    }

    pub(crate) fn last_answer(&self) -> Option<&str> {
        self.items
            .iter()
            .rev()
            .find_map(|item| if let Item::Answer(text) = item { Some(text.trim()) } else { None })
    }

    pub(crate) fn apply(&mut self, update: &Update) {
        match update {
            Update::Entry(entry) => {
                self.enter(entry);
                // Hooks and a command's inline shell may take long before the prompt is delivered.
                if matches!(entry.event, Event::Prompted(_)) {
                    self.begin_turn(entry.at);
                }
            }
            Update::Subagent { agent, entry } => self.follow_subagent(agent, &entry.event),
            Update::Progress(progress) => self.progress(progress),
        }
    }

    pub(crate) fn enter(&mut self, Entry { seq, at, event, .. }: &Entry) {
        match event {
            Event::Prompted(prompt) => {
                self.prompts.push(prompt.text.clone());
                self.steering.push((prompt.text.clone(), prompt.images.len()));
                self.steering_seqs.push(*seq);
                if self.turn.is_none() {
                    self.deliver();
                }
            }
            Event::Prepared { prompt, dropped: true, .. } => {
                if let Some(index) = self.steering_seqs.iter().position(|seq| seq == prompt) {
                    self.steering_seqs.remove(index);
                    self.steering.remove(index);
                }
            }
            Event::Delivered { .. } | Event::CompactionAsked { .. } => {
                self.deliver();
                self.begin_turn(*at);
                self.turn.iter_mut().for_each(|turn| turn.is_answered = false);
            }
            Event::Replied { reply, .. } => self.reply(reply),
            Event::Called { parent, call } => {
                self.calls.push(CallView { parent: Some(parent.clone()), ..CallView::new(call, &self.dir) });
            }
            Event::UserCalled { call, .. } => {
                self.calls.push(CallView { by_user: true, ..CallView::new(call, &self.dir) })
            }
            Event::CallStarted { id, unconfined, .. } => {
                if let Some(view) = self.call(id) {
                    (view.began, view.unconfined) = (Some(*at), *unconfined && !view.by_user);
                }
            }
            Event::CallEnded { id, outcome, text, facts, .. } => {
                self.end_call(id, (*outcome, *at), text, facts)
            }
            Event::Asked { id, question } => {
                if let Question::Plan { title, plan } = question {
                    let text = plan.strip_prefix(&format!("# {title}\n")).unwrap_or(plan).into();
                    self.items.push(Item::Document { heading: title.clone(), text });
                }
                self.questions.push((id.clone(), question.clone()));
            }
            Event::Answered { id, .. } => self.questions.retain(|(open, _)| open != id),
            Event::JobStarted(job) => {
                self.jobs.push(RunningJob {
                    job: job.clone(),
                    began: *at,
                    output: String::new(),
                    call: None,
                });
            }
            Event::JobEnded { id, outcome, .. } => self.end_job(id, *outcome),
            Event::Routed(route) => {
                self.turn.iter_mut().for_each(|turn| turn.delay = None);
                self.note(Ink::Muted, flat(&route.to_string()));
            }
            Event::FailedOver(failover) => {
                self.turn.iter_mut().for_each(|turn| (turn.delay, turn.thinking) = Default::default());
                self.writing = None;
                self.note(Ink::Warn, flat(&failover.to_string()));
            }
            Event::Spent(spend) => self.spending.add(&spend.source, spend.usage, spend.cost_usd),
            Event::Noticed { kind: NoticeKind::Hook, text } => {
                let is_tag = |line: &&str| line.starts_with("<user-hook ") || *line == "</user-hook>";
                let words: Vec<_> = text.lines().filter(|line| !is_tag(line)).collect();
                self.note(Ink::Muted, format!("A hook keeps the turn going: {}", flat(&words.join(" "))))
            }
            Event::Noticed { text, .. } => {
                self.note(Ink::Muted, format!("drover told the model: {}", flat(text)))
            }
            Event::Compacted { .. } => {
                self.turn.iter_mut().for_each(|turn| turn.delay = None);
                self.note(Ink::Muted, "The history is compacted.");
            }
            Event::Stopped { cause, detail, .. } => self.stop(*cause, detail),
            _ => {}
        }
    }

    fn progress(&mut self, progress: &Progress) {
        match (progress, &mut self.turn) {
            (Progress::Text { delta }, Some(_)) => self.answer().push_str(delta),
            (Progress::Reasoning { delta }, Some(turn)) => {
                turn.delay = None;
                turn.thinking += delta;
            }
            (Progress::Retrying { attempt, wait_ms, reason }, Some(turn)) => {
                turn.thinking.clear();
                let until = now().saturating_add_unsigned(*wait_ms);
                turn.delay = Some((format!("attempt {} · {}", attempt + 1, flat(reason)), Some(until)));
                // What is in the scrollback cannot be taken back.
                if self.writing.take().is_some() {
                    self.note(Ink::Warn, "That reply broke off, and starts again.");
                }
            }
            (Progress::Compacting { tokens: size }, Some(turn)) => {
                turn.delay = Some((format!("Summarising {} tokens", tokens(*size)), None));
            }
            (Progress::Verifying { command }, Some(turn)) => {
                turn.delay = Some((format!("Checking the work: {}", flat(command)), None));
            }
            (Progress::Output { call, text }, _) => {
                let job = self
                    .jobs
                    .iter_mut()
                    .find(|job| job.call.as_ref() == Some(call))
                    .map(|job| &mut job.output);
                let running =
                    self.calls.iter_mut().find(|view| view.call.id == *call).map(|view| &mut view.output);
                running.or(job).into_iter().for_each(|output| keep_ending(output, text));
            }
            (Progress::Change { call, diff }, _) => {
                self.call(call).into_iter().for_each(|view| view.change = Some(diff.clone()));
            }
            (Progress::CacheBreak { cause }, _) => self.cache_break = Some(cause.clone()),
            (&Progress::Indexing { done, total }, _) => {
                self.indexing = (done < total).then_some((done, total))
            }
            (Progress::Warning { message }, _) => self.note(Ink::Warn, message),
            (_, None) => {}
        }
    }

    fn begin_turn(&mut self, began: i64) {
        if self.turn.is_none() {
            (self.turn, self.cache_break) = (Some(Turn { began, ..Turn::default() }), None);
        }
    }

    fn deliver(&mut self) {
        self.steering_seqs.clear();
        self.items.extend(self.steering.drain(..).map(|(text, pictures)| Item::Prompt { text, pictures }));
    }

    /// The answer that is being written. Its first word ends the thinking.
    fn answer(&mut self) -> &mut String {
        if self.writing.is_none() {
            self.end_thinking();
            self.writing = Some(self.items.len());
            self.items.push(Item::Answer(String::new()));
        }
        match self.writing.map(|index| &mut self.items[index]) {
            Some(Item::Answer(text)) => text,
            _ => unreachable!("items are only ever added"),
        }
    }

    fn end_thinking(&mut self) {
        if let Some(turn) = &mut self.turn {
            turn.delay = None;
            let thought = std::mem::take(&mut turn.thinking);
            self.items.extend((!thought.trim().is_empty()).then_some(Item::Thought(thought)));
        }
    }

    fn reply(&mut self, reply: &Reply) {
        if let (None, Some(turn)) = (self.writing, &mut self.turn) {
            turn.thinking.clone_from(&reply.reasoning);
        }
        if self.writing.is_some() || !reply.text.trim().is_empty() {
            self.answer().clone_from(&reply.text);
        }
        self.end_thinking();
        self.writing = None;
        self.turn.iter_mut().for_each(|turn| turn.is_answered = reply.calls.is_empty());
        self.calls.extend(reply.calls.iter().map(|call| CallView::new(call, &self.dir)));
        self.spending.add("main", reply.usage, reply.cost_usd.unwrap_or_default());
        self.spending.unpriced |= reply.cost_usd.is_none();
        self.served_by.clone_from(&reply.served_by);
    }

    fn call(&mut self, id: &str) -> Option<&mut CallView> {
        self.calls.iter_mut().find(|view| view.call.id == id)
    }

    fn end_call(&mut self, id: &str, end: (Outcome, i64), text: &str, facts: &[Fact]) {
        let Some(index) = self.calls.iter().position(|view| view.call.id == id) else { return };
        let mut view = self.calls.remove(index);
        let printed = std::mem::replace(&mut view.output, text.into());
        view.end = Some(end);
        // A job starts just before the end of the call that it takes over from.
        if let Some(job) = self.jobs.last_mut().filter(|job| job.call.is_none()) {
            (job.call, job.output, view.output) =
                (Some(id.into()), printed, format!("Goes on as {}.", job.job.id));
        }
        for fact in facts {
            if let (Fact::Todos { todos }, Some(turn)) = (fact, &mut self.turn) {
                (self.todos, turn.changed_todos) = (todos.clone(), true);
                return;
            }
        }
        let Some(parent) = view.parent.clone() else { return self.items.push(Item::Call(Box::new(view))) };
        if let Some(script) = self.call(&parent) {
            script.inner.push(view);
        } else if let Some(job) = self.jobs.iter_mut().find(|job| job.call.as_ref() == Some(&parent)) {
            keep_ending(&mut job.output, &(view.label() + "\n"));
        } else {
            // A command's inline shell has only the prompt above it.
            self.items.push(Item::Call(Box::new(CallView { parent: None, ..view })));
        }
    }

    fn end_job(&mut self, id: &str, outcome: Outcome) {
        let Some(index) = self.jobs.iter().position(|running| running.job.id == id) else { return };
        let description = self.jobs.remove(index).job.description;
        let (ink, verb) = match outcome {
            Outcome::Ok => (Ink::Muted, "has finished"),
            Outcome::Interrupted => (Ink::Muted, "was stopped"),
            Outcome::Failed | Outcome::Denied => (Ink::Warn, "has failed"),
        };
        self.note(ink, format!("{id} {verb}: {description}"));
    }

    fn follow_subagent(&mut self, id: &str, event: &Event) {
        let known = self.agents.iter().position(|agent| agent.id == id);
        match (event, known) {
            (Event::Prompted(_), None) => {
                self.agents.push(Subagent { id: id.into(), calls: 0, latest: String::new() })
            }
            (Event::Replied { reply, .. }, Some(index)) => {
                let agent = &mut self.agents[index];
                agent.calls += reply.calls.len();
                agent.latest =
                    reply.calls.last().map(|call| CallView::new(call, &self.dir).label()).unwrap_or_default();
            }
            (Event::Stopped { .. }, Some(index)) => drop(self.agents.remove(index)),
            _ => {}
        }
    }

    fn stop(&mut self, cause: StopCause, detail: &str) {
        self.end_thinking();
        self.writing = None;
        if self.turn.take().is_some_and(|turn| turn.changed_todos) && !self.todos.is_empty() {
            self.items.push(Item::Todos(self.todos.clone()));
        }
        match cause {
            StopCause::Completed => {}
            StopCause::Interrupted => {
                // Those that drover died in have no answer.
                self.questions.clear();
                self.note(Ink::Muted, detail);
            }
            _ => self.note(Ink::Bad, detail),
        }
    }
}
