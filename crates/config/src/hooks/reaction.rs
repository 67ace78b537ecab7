//! Reads a hook's exit code and output by the rules of its dialect.

use serde_json::Value;

use super::{Cue, Hook, Moment, Trigger, tool_input};
use crate::dialect::Dialect;
use crate::json::{at, get};

/// How a hook ended. A good HTTP reply is exit code 0, with its body as `stdout`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ran {
    Exited {
        code: i32,
        stdout: String,
        stderr: String,
    },
    /// It gave no answer, for this reason.
    Failed(String),
}

/// A hook's word on a call, from the most lenient to the strictest.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leave {
    #[default]
    Unsaid,
    Allow,
    Ask(String),
}

/// What one or more hooks want.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reaction {
    /// Reasons to deny the call, drop the prompt, go on with the turn or keep the history, as the moment has it.
    pub objections: Vec<String>,
    pub leave: Leave,
    /// The call's whole new input.
    pub input: Option<Value>,
    /// What the model reads in place of the call's result.
    pub output: Option<String>,
    /// For the model.
    pub context: Vec<String>,
    /// For the user.
    pub messages: Vec<String>,
    /// The turn must end, for this reason.
    pub halt: Option<String>,
}

impl Reaction {
    /// Adds a later hook's wishes. The strictest wins, and of two changes the later.
    pub fn merge(&mut self, other: Self) {
        self.objections.extend(other.objections);
        self.leave = other.leave.max(std::mem::take(&mut self.leave));
        self.input = other.input.or(self.input.take());
        self.output = other.output.or(self.output.take());
        self.context.extend(other.context);
        self.messages.extend(other.messages);
        self.halt = self.halt.take().or(other.halt);
    }
}

impl Hook {
    pub fn reaction(&self, moment: Moment, cue: &Cue, ran: Ran) -> Reaction {
        let mut reaction = Reaction::default();
        let (code, stdout, stderr) = match &ran {
            Ran::Exited { code, stdout, stderr } => (*code, stdout.trim(), stderr.trim()),
            Ran::Failed(reason) => {
                self.fail(reason, &mut reaction);
                return reaction;
            }
        };
        let answer = stdout.starts_with('{').then(|| serde_json::from_str::<Value>(stdout));
        match (code, &answer) {
            (2, _) => self.object(if stderr.is_empty() { stdout } else { stderr }, &mut reaction),
            (0, Some(Ok(answer))) => self.apply(moment, cue, answer, &mut reaction),
            (_, Some(Ok(answer))) if self.dialect == Dialect::Claude => {
                self.apply(moment, cue, answer, &mut reaction)
            }
            (0, _) if stdout.is_empty() => {}
            (0, _) => match (self.trigger, self.dialect, answer) {
                (Trigger::UserPromptSubmit, Dialect::Auggie, _) => reaction.messages.push(stdout.into()),
                (Trigger::SessionStart | Trigger::UserPromptSubmit, ..) => {
                    reaction.context.push(stdout.into())
                }
                (.., Some(Err(error))) => {
                    self.fail(&format!("printed JSON that is not valid: {error}"), &mut reaction)
                }
                (_, Dialect::Auggie, _) => reaction.messages.push(stdout.into()),
                _ => {}
            },
            _ => self.fail(format!("failed with exit code {code}. {stderr}").trim_end(), &mut reaction),
        }
        reaction
    }

    fn fail(&self, reason: &str, reaction: &mut Reaction) {
        let news = format!("the {:?} hook `{}` {reason}", self.trigger, self.target());
        if self.fails_closed { self.object(&news, reaction) } else { reaction.messages.push(news) }
    }

    /// Where a hook has no power to block, its words go to the user.
    fn object(&self, reason: &str, reaction: &mut Reaction) {
        let may_block = match self.trigger {
            Trigger::PreToolUse | Trigger::PostToolUse | Trigger::Stop | Trigger::SubagentStop => true,
            Trigger::UserPromptSubmit => self.dialect != Dialect::Auggie,
            Trigger::PreCompact => self.dialect == Dialect::Claude,
            Trigger::SessionStart | Trigger::SessionEnd | Trigger::Notification => false,
        };
        let reason = if reason.is_empty() {
            format!("`{}` objects, and gives no reason.", self.target())
        } else {
            reason.into()
        };
        if may_block { reaction.objections.push(reason) } else { reaction.messages.push(reason) }
    }

    /// Auggie puts inside `hookSpecificOutput` what the others put beside it, so both places are read.
    fn apply(&self, moment: Moment, cue: &Cue, answer: &Value, reaction: &mut Reaction) {
        let field = |key: &str| at(answer, &format!("hookSpecificOutput.{key}")).or(get(answer, key));
        let text =
            |key: &str| field(key).and_then(Value::as_str).map(str::trim).filter(|text| !text.is_empty());
        reaction.messages.extend(text("systemMessage").map(str::to_owned));
        reaction.context.extend(text("additionalContext").map(str::to_owned));
        if field("continue") == Some(&Value::Bool(false)) {
            reaction.halt = Some(text("stopReason").unwrap_or("It gave no reason.").into());
        }
        let reason = text("permissionDecisionReason").or(text("reason")).unwrap_or_default();
        let may_grant =
            self.trigger == Trigger::PreToolUse && self.dialect != Dialect::Auggie && !cue.is_stand_in;
        match text("permissionDecision").or(text("decision")).map(str::to_ascii_lowercase).as_deref() {
            Some("deny" | "block") => self.object(reason, reaction),
            Some("ask" | "defer") => reaction.leave = Leave::Ask(reason.into()),
            Some("allow" | "approve") if may_grant => reaction.leave = Leave::Allow,
            _ => {}
        }
        match (moment, field("updatedInput").filter(|input| input.is_object())) {
            (Moment::BeforeCall(_), Some(_)) if cue.is_stand_in => {
                self.object(
                    "It would change this edit, and cannot change a patch. Use Edit or Create.",
                    reaction,
                );
            }
            (Moment::BeforeCall(call), Some(changes)) => {
                let mut input = tool_input::inward(self.dialect, &call.tool, changes);
                // Claude Code replaces the input, and the others merge into it.
                for (name, value) in
                    call.input.as_object().into_iter().flatten().filter(|_| self.dialect != Dialect::Claude)
                {
                    if input.get(name).is_none() {
                        input[name] = value.clone();
                    }
                }
                reaction.input = Some(input);
            }
            (Moment::AfterCall { .. }, _) => {
                let as_text =
                    |output: &Value| output.as_str().map_or_else(|| output.to_string(), str::to_owned);
                reaction.output = field("updatedToolOutput").or(field("updatedMCPToolOutput")).map(as_text);
            }
            _ => {}
        }
    }
}
