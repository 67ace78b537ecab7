//! Readies the prompts in the inbox: the user's hooks hear each, and a `/name` is replaced by what it stands for.

use std::sync::atomic::Ordering;

use drover_config::documents::Document;
use drover_config::hooks::{Moment, Trigger};
use drover_protocol::{Event, Prompt};
use tokio_util::sync::CancellationToken;

use crate::grant::Family;
use crate::hooks::quoted;
use crate::{Gate, LogError, lock, mcp, skills};

/// What came of the prompts.
#[derive(Default)]
pub(crate) struct Intake {
    /// The last command among them.
    pub(crate) command: Option<Document>,
    /// Why one was dropped.
    pub(crate) refusal: Option<String>,
}

/// Unless it is interrupted, no prompt waits for this when it returns.
pub(crate) async fn prepare(gate: &Gate, cancel: &CancellationToken) -> Result<Intake, LogError> {
    let (journal, mut intake, mut from) = (gate.journal(), Intake::default(), 0);
    // A subagent's prompt is a model's, and neither hooks nor commands are for those.
    if gate.role().is_some() {
        return Ok(intake);
    }
    let Some(greeting) = cancel.run_until_cancelled(gate.greet()).await else { return Ok(intake) };
    let greeting = std::mem::take(&mut *lock(greeting));
    brief(gate, Trigger::SessionStart, &greeting)?;
    while let Some((seq, prompt)) =
        journal.read(|state| state.unprepared(from).map(|(seq, prompt)| (seq, prompt.clone())))
    {
        from = seq + 1;
        if journal.read(|state| state.has_history()) {
            gate.options().rediscover();
        }
        gate.is_preparing().store(true, Ordering::Relaxed);
        let prepared = one(gate, seq, &prompt, &mut intake, cancel).await;
        gate.is_preparing().store(false, Ordering::Relaxed);
        if prepared.map(|()| cancel.is_cancelled())? {
            break;
        }
    }
    Ok(intake)
}

async fn one(
    gate: &Gate,
    seq: u64,
    prompt: &Prompt,
    intake: &mut Intake,
    cancel: &CancellationToken,
) -> Result<(), LogError> {
    let reaction =
        gate.fire(Moment::Prompt { text: &prompt.text, has_images: !prompt.images.is_empty() }, cancel).await;
    let objections = [reaction.objections, Vec::from_iter(reaction.halt)].concat();
    let extensions = gate.options().extensions();
    let typed = prompt.text.trim_start().strip_prefix('/');
    let typed = typed.map(|line| line.split_once(char::is_whitespace).unwrap_or((line, "")));
    let command = typed.and_then(|(name, arguments)| {
        Some((extensions.document(name, |document| document.user_invocable)?, arguments.trim()))
    });
    let expansion = match command {
        _ if !objections.is_empty() => Err(format!("A hook dropped the prompt. {}", objections.join("\n"))),
        Some((document, arguments)) => {
            intake.command = Some(document.clone());
            let family = Family::new(format!("prompt-{}", gate.journal().next_seq()), seq);
            skills::render(gate, document, (arguments, true), &family, cancel).await
        }
        None if let Some((name, arguments)) = typed
            && let Some(expansion) = mcp::prompts::expand(gate, name, arguments.trim(), cancel).await =>
        {
            expansion
        }
        None if gate.has_hooks(Trigger::UserPromptSubmit) => Ok(String::new()),
        None => return Ok(()),
    };
    if cancel.is_cancelled() {
        return Ok(());
    }
    let dropped = expansion.is_err();
    let expansion = expansion.map_err(|refusal| intake.refusal = Some(refusal)).unwrap_or_default();
    gate.journal().append(Event::Prepared { prompt: seq, expansion, dropped })?;
    if dropped { Ok(()) } else { brief(gate, Trigger::UserPromptSubmit, &reaction.context) }
}

/// Puts what hooks have for the model in the inbox.
pub(crate) fn brief(gate: &Gate, trigger: Trigger, words: &[String]) -> Result<(), LogError> {
    if words.is_empty() {
        Ok(())
    } else {
        gate.journal().append(Event::Briefed { text: quoted(trigger, words) })
    }
}
