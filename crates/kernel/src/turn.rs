//! One turn, from a prompt to its answer: its totals, its guards, and what follows each reply.

use std::sync::Arc;

use drover_protocol::{Finish, Limits, NoticeKind, Prompt, Reply, StopCause, Summary, ToolResult};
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
}

/// The newest thing in the history.
#[derive(Debug, Default)]
enum Last {
    #[default]
    Input,
    Reply(Arc<Reply>),
    Results,
}

impl Turn {
    pub(crate) fn schema(&self) -> Option<&Value> {
        self.schema.as_ref()
    }

    /// Takes in a prompt: the first, or one that steers. New words from the user reset the guards.
    pub(crate) fn hear(&mut self, prompt: &Prompt) {
        let limits = Limits {
            max_turns: prompt.limits.max_turns.or(self.limits.max_turns),
            max_budget_usd: prompt.limits.max_budget_usd.or(self.limits.max_budget_usd),
        };
        let schema = prompt.output_schema.clone().or(self.schema.take());
        *self = Self { limits, schema, summary: std::mem::take(&mut self.summary), ..Self::default() };
    }

    pub(crate) fn notice(&mut self, kind: NoticeKind) {
        self.last = Last::Input;
        match kind {
            NoticeKind::RejectedCall => self.empty_replies += 1,
            NoticeKind::InvalidOutput => self.invalid_answers += 1,
            NoticeKind::Repeating | NoticeKind::EmptyReply | NoticeKind::CutReply => {}
        }
    }

    pub(crate) fn reply(&mut self, reply: Arc<Reply>) {
        self.summary.replies += 1;
        self.summary.usage += reply.usage;
        self.summary.cost_usd += reply.cost_usd.unwrap_or_default();
        if !self.continues {
            self.summary.answer.clear();
        }
        self.summary.answer.push_str(&reply.text);

        let cut = reply.finish == Finish::OutputLimit;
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

    /// What to do when no call is open and the inbox is empty.
    pub(crate) fn next(&self) -> Step {
        match self.guard().unwrap_or_else(|| self.follow_up()) {
            stop @ Step::Stop { .. } => stop,
            step => self.limit().unwrap_or(step),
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

    fn follow_up(&self) -> Step {
        let notify = |kind, text: &str| Step::Notify { kind, text: text.into() };
        let reply = match &self.last {
            Last::Results if self.repeats.wants_hint() => return notify(NoticeKind::Repeating, REPEATING),
            Last::Input | Last::Results => return Step::Infer,
            Last::Reply(reply) => reply,
        };
        match reply.finish {
            Finish::Paused => Step::Infer,
            Finish::OutputLimit if reply.text.is_empty() => notify(NoticeKind::CutReply, CUT_THINKING),
            Finish::OutputLimit => notify(NoticeKind::CutReply, CUT),
            Finish::WindowFull => Step::Stop {
                cause: StopCause::ContextOverflow,
                detail: "The reply filled the model's context window.".into(),
            },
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

    fn limit(&self) -> Option<Step> {
        let Summary { replies, cost_usd, .. } = self.summary;
        let (cause, detail) = match self.limits {
            Limits { max_turns: Some(most), .. } if replies >= most => {
                (StopCause::MaxTurns, format!("The limit of {most} turn(s) was reached."))
            }
            Limits { max_budget_usd: Some(most), .. } if cost_usd >= most => {
                (StopCause::MaxBudget, format!("${cost_usd:.4} is spent, and the budget is ${most}."))
            }
            _ => return None,
        };
        Some(Step::Stop { cause, detail })
    }
}
