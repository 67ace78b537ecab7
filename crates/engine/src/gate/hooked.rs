//! Puts the user's hooks around a call. They can tighten a verdict or answer an ask, and never lift a deny.

use std::sync::Arc;

use drover_config::hooks::{Hook, Leave, Moment, Reaction, ToolCall, Trigger};
use drover_config::permissions::{Anchors, Permissions};
use drover_config::{Layer, Source};
use drover_policy::{Decision, Policy, Rules};
use drover_protocol::{Autonomy, Call, CallInput, Effect, Outcome};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::Ended;
use super::admit::{Admission, Admitted, unwrapped};
use crate::grant::Family;
use crate::hooks::quoted;
use crate::{Gate, Input, LogError};

/// A call as hooks see it, and what their conditions are tried on.
struct Subject {
    call: ToolCall,
    effects: Vec<Effect>,
    may_change: bool,
}

impl Gate {
    /// As [`perform`](Self::perform), with the hooks before and after.
    pub(super) async fn perform_hooked(
        &self,
        call: &Call,
        admission: Admission,
        family: Option<&Family>,
        cancel: &CancellationToken,
    ) -> Result<Ended, LogError> {
        let is_watched = self.has_hooks(Trigger::PreToolUse) || self.has_hooks(Trigger::PostToolUse);
        let admitted = match admission {
            Ok(admitted)
                if is_watched && matches!(admitted.verdict.decision, Decision::Allow | Decision::Ask) =>
            {
                admitted
            }
            admission => return self.perform(call, admission, family, cancel).await,
        };
        let (mut subject, mut notes) = (self.subject(call, &admitted), Vec::new());
        let before = self.fire_on(&subject, Moment::BeforeCall(&subject.call), cancel).await;
        notes.push(quoted(Trigger::PreToolUse, &before.context));
        let admission = self.heed(call, admitted, before, &mut subject, &mut notes, cancel).await;
        let mut ended = self.perform(call, admission, family, cancel).await?;
        if matches!(ended.outcome, Outcome::Ok | Outcome::Failed) && self.has_hooks(Trigger::PostToolUse) {
            let after = self.after(&subject, &ended, cancel).await?;
            notes.push(quoted(Trigger::PostToolUse, &[after.objections, after.context].concat()));
            if let Some(text) = after.output {
                (ended.output.text, ended.output.value, ended.output.pictures) = (text, None, Vec::new());
            }
        }
        for note in notes.into_iter().filter(|note| !note.is_empty()) {
            match family {
                Some(family) => family.note(note),
                None => ended.output.text += &format!("\n{note}"),
            }
        }
        Ok(ended)
    }

    async fn heed(
        &self,
        call: &Call,
        mut admitted: Admitted,
        reaction: Reaction,
        subject: &mut Subject,
        notes: &mut Vec<String>,
        cancel: &CancellationToken,
    ) -> Admission {
        let objections = [reaction.objections, Vec::from_iter(reaction.halt)].concat();
        if !objections.is_empty() {
            return Err(Ended::unrun(
                Outcome::Denied,
                format!("Denied by a hook of the user's: {}", objections.join("\n")),
            ));
        }
        if let Some(input) = reaction.input.filter(|input| *input != subject.call.input) {
            notes.push(format!("[A hook of the user's changed the input of {} to {input}]", admitted.tool));
            let name = unwrapped(call).map_or(admitted.tool.as_str(), |(name, _)| name).to_owned();
            let rewritten = Call { id: call.id.clone(), name, input: CallInput::checked(input) };
            admitted = self.admit(&rewritten, cancel).await?;
            *subject = self.subject(&rewritten, &admitted);
        }
        let verdict = &mut admitted.verdict;
        match (reaction.leave, verdict.decision) {
            (Leave::Ask(reason), Decision::Allow | Decision::Ask) => {
                admitted.insisted =
                    Some(format!("a hook asks for it. {reason}").trim_end_matches(['.', ' ']).into());
            }
            // A rule that asks, the managed cap and the sandbox's limits are not a hook's to answer.
            (Leave::Allow, Decision::Ask) if verdict.lacks_only_level => {
                verdict.decision = Decision::Allow;
            }
            _ => {}
        }
        Ok(admitted)
    }

    /// What these hooks do to the call's files, as a formatter would, is the agent's work to a rewind.
    async fn after(
        &self,
        subject: &Subject,
        ended: &Ended,
        cancel: &CancellationToken,
    ) -> Result<Reaction, LogError> {
        let output = match &ended.output.value {
            Some(Value::String(text)) => text.clone(),
            Some(value) => value.to_string(),
            None => ended.output.text.clone(),
        };
        let moment =
            Moment::AfterCall { call: &subject.call, output: &output, failed: ended.outcome != Outcome::Ok };
        let undo = self.undo().filter(|_| subject.may_change);
        let mark = if let Some(undo) = undo { undo.begin(&subject.effects).await? } else { None };
        let reaction = self.fire_on(subject, moment, cancel).await;
        if let Some((undo, mark)) = undo.zip(mark) {
            undo.end(mark, false).await?;
        }
        Ok(reaction)
    }

    async fn fire_on(&self, subject: &Subject, moment: Moment<'_>, cancel: &CancellationToken) -> Reaction {
        let wanted = |hook: &Hook| hook.condition.as_ref().is_none_or(|rule| self.meets(subject, rule));
        self.fire_if(moment, wanted, cancel).await
    }

    /// Whether the rule, were it a deny, would stop the call. One that cannot be read does.
    fn meets(&self, Subject { call, effects, .. }: &Subject, rule: &str) -> bool {
        let usual = self.policy();
        let layer =
            Layer::new(Source::Project, "a hook's `if`".into(), json!({"permissions": {"deny": [rule]}}));
        let anchors = Anchors { workspace: &usual.workspace, home: usual.home.as_deref() };
        let Ok(permissions) = Permissions::gather(&[layer], anchors, true) else { return true };
        let rules = Arc::new(Rules(permissions.rules));
        let policy = Policy {
            rules,
            fence: None,
            autonomy: Autonomy::High,
            cap: Autonomy::High,
            skip_permissions: false,
            reading_room: None,
            ..usual
        };
        let verdict = self.attempt(&call.tool, &call.input, effects, false, |attempt| {
            drover_policy::decide(&policy, attempt)
        });
        matches!(verdict.decision, Decision::Deny | Decision::Ask)
    }

    /// However the model spelled the call, a hook finds each parameter under its one name.
    fn subject(&self, call: &Call, Admitted { tool, effects, verdict, .. }: &Admitted) -> Subject {
        let spellings = self.toolbox().find(tool).map(|tool| tool.spellings()).unwrap_or_default();
        let main = spellings.first().map_or("input", |names| names[0]);
        let bare = |value: Value| Map::from_iter([(main.to_owned(), value)]);
        let from_text = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| bare(text.into()));
        let mut input = match unwrapped(call).map(|(_, input)| input) {
            Ok(Input::Json(Value::Object(fields))) => fields.clone(),
            Ok(Input::Json(Value::String(text))) => from_text(text),
            Ok(Input::Text(text)) => from_text(text),
            Ok(Input::Json(Value::Null)) | Err(_) => Map::new(),
            Ok(Input::Json(other)) => bare(other.clone()),
        };
        for names in spellings {
            let given: Vec<_> = names.iter().filter_map(|name| input.shift_remove(*name)).collect();
            input.extend(
                given.into_iter().find(|value| !value.is_null()).map(|value| (names[0].to_owned(), value)),
            );
        }
        match (effects.first(), main) {
            (Some(Effect::Run { command, .. }), "command") => {
                input.insert(main.into(), command.as_str().into())
            }
            (Some(Effect::Fetch { url }), "url") => input.insert(main.into(), url.as_str().into()),
            (Some(Effect::Read { path } | Effect::Write { path }), "file_path") => {
                input.insert(main.into(), path.to_string_lossy().into())
            }
            _ => None,
        };
        let writes = effects.iter().filter_map(|effect| match effect {
            Effect::Write { path } => Some(path.clone()),
            _ => None,
        });
        let call = ToolCall {
            id: call.id.clone(),
            tool: tool.clone(),
            input: input.into(),
            writes: writes.collect(),
        };
        Subject { call, effects: effects.clone(), may_change: verdict.risk > Autonomy::Off }
    }
}
