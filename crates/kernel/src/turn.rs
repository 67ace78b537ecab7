//! One turn, from a prompt to its answer: its totals, its guards, and what follows each reply.

use std::sync::Arc;

use drover_protocol::{
    Finish, Limits, NoticeKind, Prompt, Reply, Setup, Spend, StopCause, Summary, ToolInput, ToolResult,
    ToolSpec,
};
use serde_json::Value;

use crate::repeats::{self, Repeats};
use crate::{Step, output};

/// How many times in a row a reply may be empty, cut off or invalid before the turn stops.
const TRIES: u32 = 3;

const REPEATING: &str = "You have now made the same calls three times and got the same results. \
    Repeating them will stop the run. Try something different, or say what is blocking you.";
const EMPTY: &str = "Your reply was empty. Carry on with the task, or give your final answer.";
const CUT: &str = "Your reply was cut off at the output limit. Continue exactly where it stopped.";
const CUT_THINKING: &str =
    "Your reply reached the output limit before it said anything. Think less, and take a smaller step.";

#[derive(Debug, Default)]
pub(crate) struct Turn {
    limits: Limits,
    schema: Option<Value>,
    summary: Summary,
    last: Last,
    repeats: Repeats,
    empty_replies: u32,
    cut_replies: u32,
    invalid_answers: u32,
    /// The next reply goes on with the text of the last.
    continues: bool,
    told_of_unmade_call: bool,
}

/// The newest thing in the history.
#[derive(Debug, Default)]
enum Last {
    /// The turn exists only to compact.
    #[default]
    Nothing,
    Input,
    Reply(Arc<Reply>),
    Results,
}

impl Turn {
    pub(crate) fn schema(&self) -> Option<&Value> {
        self.schema.as_ref()
    }

    /// False for a turn that exists only to compact.
    pub(crate) fn is_conversation(&self) -> bool {
        !matches!(self.last, Last::Nothing)
    }

    /// Takes in a prompt: the first, or one that steers. New words from the user reset the guards.
    pub(crate) fn hear(&mut self, prompt: &Prompt) {
        let limits = Limits {
            max_turns: prompt.limits.max_turns.or(self.limits.max_turns),
            max_budget_usd: prompt.limits.max_budget_usd.or(self.limits.max_budget_usd),
        };
        let schema = prompt.output_schema.clone().or(self.schema.take());
        *self = Self {
            limits,
            schema,
            summary: std::mem::take(&mut self.summary),
            last: Last::Input,
            ..Self::default()
        };
    }

    /// Takes in news other than a prompt, such as a job's result. The model's last words no longer stand.
    pub(crate) fn wake(&mut self) {
        (self.last, self.empty_replies, self.continues) = (Last::Input, 0, false);
    }

    /// Notes a compaction. A turn that had its answer is not restarted by it.
    pub(crate) fn compacted(&mut self) {
        if matches!(self.last, Last::Results) {
            self.last = Last::Input;
        }
    }

    pub(crate) fn spend(&mut self, spend: &Spend) {
        let Summary { usage, cost_usd, spend: sources, .. } = &mut self.summary;
        *usage += spend.usage;
        *cost_usd += spend.cost_usd;
        match sources.iter_mut().find(|known| known.source == spend.source) {
            Some(known) => {
                known.usage += spend.usage;
                known.cost_usd += spend.cost_usd;
            }
            None => sources.push(spend.clone()),
        }
    }

    pub(crate) fn notice(&mut self, kind: NoticeKind) {
        self.last = Last::Input;
        match kind {
            NoticeKind::RejectedCall => self.empty_replies += 1,
            NoticeKind::InvalidOutput => self.invalid_answers += 1,
            NoticeKind::UnmadeCall => self.told_of_unmade_call = true,
            NoticeKind::Repeating
            | NoticeKind::EmptyReply
            | NoticeKind::CutReply
            | NoticeKind::Hook
            | NoticeKind::FailedCheck => {}
        }
    }

    pub(crate) fn reply(&mut self, reply: Arc<Reply>) {
        self.summary.replies += 1;
        self.spend(&Spend {
            source: "main".into(),
            usage: reply.usage,
            cost_usd: reply.cost_usd.unwrap_or_default(),
        });
        if !self.continues {
            self.summary.answer.clear();
        }
        self.summary.answer.push_str(&reply.text);

        let cut = matches!(reply.finish, Finish::OutputLimit | Finish::WindowFull);
        self.continues = reply.calls.is_empty() && (cut || reply.finish == Finish::Paused);
        self.cut_replies = if cut { self.cut_replies + 1 } else { 0 };
        let empty = reply.finish == Finish::Complete
            && reply.calls.is_empty()
            && self.summary.answer.trim().is_empty();
        self.empty_replies = if empty { self.empty_replies + 1 } else { 0 };
        self.last = Last::Reply(reply);
    }

    pub(crate) fn results(&mut self, results: &[ToolResult]) {
        if let Last::Reply(reply) = std::mem::replace(&mut self.last, Last::Results) {
            self.repeats.record(&reply.calls, results);
        }
    }

    pub(crate) fn summary(&self, cause: StopCause) -> Summary {
        let schema = self.schema.as_ref().filter(|_| cause == StopCause::Completed);
        let output = schema.and_then(|schema| output::validate(schema, &self.summary.answer).ok());
        Summary { output, ..self.summary.clone() }
    }

    /// The stop that a refusal calls for. It comes before the reply's calls, which must not run.
    pub(crate) fn refusal(&self) -> Option<Step> {
        let Last::Reply(reply) = &self.last else { return None };
        (reply.finish == Finish::Refused).then(|| {
            let detail = match reply.text.trim() {
                "" => "The model declined the request.".into(),
                text => format!("The model declined the request: {text}"),
            };
            Step::Stop { cause: StopCause::Refusal, detail }
        })
    }

    /// What to do when no call is open and the inbox is empty. `awaiting` is whether a job is yet to report.
    pub(crate) fn next(&self, setup: Option<&Setup>, awaiting: bool) -> Step {
        match self.guard().unwrap_or_else(|| self.follow_up(setup, awaiting)) {
            stop @ Step::Stop { .. } => stop,
            Step::Wait => self.over_budget().unwrap_or(Step::Wait),
            step => self.out_of_turns().or_else(|| self.over_budget()).unwrap_or(step),
        }
    }

    fn guard(&self) -> Option<Step> {
        let (cause, detail) = if self.repeats.is_stuck() {
            let times = repeats::STOP_AT;
            (StopCause::Loop, format!("The model made the same calls {times} times with the same results."))
        } else if self.empty_replies >= TRIES {
            (StopCause::EmptyReplies, format!("The model gave {TRIES} empty or unusable replies in a row."))
        } else if self.cut_replies >= TRIES {
            (StopCause::OutputLimit, format!("{TRIES} replies in a row were cut off at the output limit."))
        } else {
            return None;
        };
        Some(Step::Stop { cause, detail })
    }

    fn follow_up(&self, setup: Option<&Setup>, awaiting: bool) -> Step {
        let notify = |kind, text: &str| Step::Notify { kind, text: text.into() };
        let reply = match &self.last {
            Last::Results if self.repeats.wants_hint() => return notify(NoticeKind::Repeating, REPEATING),
            Last::Input | Last::Results => return Step::Infer,
            Last::Nothing => return Step::Stop { cause: StopCause::Completed, detail: String::new() },
            Last::Reply(reply) => reply,
        };
        let watched = setup
            .filter(|setup| setup.prompt_for_calls && !self.told_of_unmade_call && self.schema.is_none());
        let unmade =
            watched.and_then(|setup| setup.tools.iter().find(|tool| describes_call(&reply.text, tool)));
        match reply.finish {
            Finish::Complete if awaiting => Step::Wait,
            Finish::Complete if let Some(ToolSpec { name, .. }) = unmade => notify(
                NoticeKind::UnmadeCall,
                &format!(
                    "You described a call to {name} but did not make it, so nothing ran. Call {name} now."
                ),
            ),
            Finish::Paused => Step::Infer,
            Finish::OutputLimit if reply.text.is_empty() => notify(NoticeKind::CutReply, CUT_THINKING),
            Finish::OutputLimit | Finish::WindowFull => notify(NoticeKind::CutReply, CUT),
            Finish::Complete if self.empty_replies > 0 => notify(NoticeKind::EmptyReply, EMPTY),
            Finish::Complete | Finish::Refused => self.conclude(),
        }
    }

    fn conclude(&self) -> Step {
        let errors = self.schema.as_ref().and_then(|s| output::validate(s, &self.summary.answer).err());
        match errors {
            None => Step::Stop { cause: StopCause::Completed, detail: String::new() },
            Some(errors) if self.invalid_answers + 1 >= TRIES => Step::Stop {
                cause: StopCause::InvalidOutput,
                detail: format!(
                    "After {TRIES} tries the answer does not satisfy the output schema:\n{errors}"
                ),
            },
            Some(errors) => Step::Notify {
                kind: NoticeKind::InvalidOutput,
                text: format!(
                    "Your answer does not satisfy the output schema:\n{errors}\n\
                     Reply with the corrected JSON and nothing else."
                ),
            },
        }
    }

    fn out_of_turns(&self) -> Option<Step> {
        let most = self.limits.max_turns.filter(|most| self.summary.replies >= *most)?;
        Some(Step::Stop {
            cause: StopCause::MaxTurns,
            detail: format!("The limit of {most} turn(s) was reached."),
        })
    }

    pub(crate) fn over_budget(&self) -> Option<Step> {
        let spent = self.summary.cost_usd;
        let most = self.limits.max_budget_usd.filter(|most| spent >= *most)?;
        let detail = format!("${spent:.4} is spent, and the budget is ${most}.");
        Some(Step::Stop { cause: StopCause::MaxBudget, detail })
    }
}

/// Whether `text` names the tool and writes out all of its required arguments as JSON keys.
fn describes_call(text: &str, tool: &ToolSpec) -> bool {
    let ToolInput::Json { schema } = &tool.input else { return false };
    let required = schema["required"].as_array().filter(|names| !names.is_empty());
    text.contains(&tool.name)
        && required.is_some_and(|names| names.iter().all(|name| text.contains(&format!("{name}:"))))
}
