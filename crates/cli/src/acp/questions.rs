//! Puts drover's questions to an editor's user, and reads the answers.

use drover_protocol::{Answer, Approval, Effect, Question};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::Editor;
use super::view::{self, View};

const ONCE: &str = "allow_once";
const ALWAYS: &str = "allow_always";
const REJECT: &str = "reject_once";

/// A button's label and kind, and what it answers.
type Button = (String, &'static str, Answer);

/// The request is sent at once. Without an answer, the user has cancelled the turn. An editor that fails denies.
pub(super) fn ask(
    editor: &Editor,
    session: &str,
    view: &View,
    id: &str,
    question: &Question,
) -> BoxFuture<'static, Option<Answer>> {
    let button = |label: &str, kind, answer| (label.to_owned(), kind, answer);
    let (call, buttons) = match question {
        Question::Approval(approval) => {
            let always = approval
                .always
                .iter()
                .map(|rule| button(&format!("Always allow {rule}"), ALWAYS, Answer::Always));
            let (once, deny) =
                (button("Allow once", ONCE, Answer::Approve), button("Deny", REJECT, Answer::Deny));
            (waiting_call(view, id, approval), [once].into_iter().chain(always).chain([deny]).collect())
        }
        Question::Plan { title, plan } => (
            json!({"toolCallId": view.running("ExitSpecMode", id), "title": title, "content": [view::words(plan)]}),
            vec![
                button("Approve the plan", ONCE, Answer::Approve),
                button("Keep planning", REJECT, Answer::Deny),
            ],
        ),
        Question::Choice { question, options } if editor.can("/elicitation/form") => {
            return fill_in(editor, session, question, options);
        }
        Question::Choice { options, .. } if options.is_empty() => {
            return async { Some(Answer::Nobody) }.boxed();
        }
        Question::Choice { question, options } => {
            let offered = options.iter().map(|option| button(option, ONCE, Answer::Text(option.clone())));
            let call = json!({"toolCallId": view.running("AskUser", id), "title": question});
            (call, offered.chain([button("Skip", REJECT, Answer::Deny)]).collect())
        }
    };
    choose(editor, session, call, buttons)
}

pub(super) fn ask_trust(
    editor: &Editor,
    session: &str,
    wants: &[String],
) -> BoxFuture<'static, Option<Answer>> {
    let content = [view::code(&wants.join("\n"))];
    let call = json!({"toolCallId": "trust", "title": "Trust this project's settings?", "content": content});
    let buttons =
        vec![("Trust them".into(), ALWAYS, Answer::Always), ("Not now".into(), REJECT, Answer::Deny)];
    choose(editor, session, call, buttons)
}

/// Shows all that is to be allowed, since a title is cut short.
fn waiting_call(view: &View, id: &str, approval: &Approval) -> Value {
    let Approval { tool, call, effects, diff, risk, rule, unconfined, agent, .. } = approval;
    let deed = |effect: &Effect| match effect {
        Effect::Read { path } | Effect::Write { path } => path.display().to_string(),
        Effect::Run { command: text, .. }
        | Effect::Type { job: text }
        | Effect::Fetch { url: text }
        | Effect::Connect { host: text } => text.clone(),
        Effect::Mcp { server, tool, arguments, .. } => format!("{server} {tool} {arguments:#}"),
    };
    let deeds = effects.iter().map(deed).collect::<Vec<_>>().join("\n");
    let mut content = diff.as_deref().map_or_else(|| vec![view::code(&deeds)], |diff| view.diffs(diff));
    let place = if *unconfined { " It would run outside the sandbox." } else { "" };
    content.push(view::words(&format!("Risk: {}. {rule}.{place}", risk.name())));
    match call.as_ref().filter(|_| agent.is_none()).and_then(|call| view.name_of(call)) {
        Some(name) => json!({"toolCallId": name, "content": content}),
        None => {
            let who = agent.as_ref().map(|agent| format!("{agent}: ")).unwrap_or_default();
            let title = crate::terminal::one_line(&format!("{who}{tool} {deeds}"));
            json!({"toolCallId": id, "title": title, "kind": view::kind(tool), "content": content})
        }
    }
}

fn choose(
    editor: &Editor,
    session: &str,
    call: Value,
    buttons: Vec<Button>,
) -> BoxFuture<'static, Option<Answer>> {
    let option = |(index, (name, kind, _)): (usize, &Button)| json!({"optionId": index.to_string(), "name": name, "kind": kind});
    let options: Vec<_> = buttons.iter().enumerate().map(option).collect();
    let asked = editor.ask(
        "session/request_permission",
        json!({"sessionId": session, "toolCall": call, "options": options}),
    );
    Box::pin(async move {
        let outcome = &asked.await.unwrap_or_default()["outcome"];
        let chosen = outcome["optionId"].as_str().and_then(|id| buttons.into_iter().nth(id.parse().ok()?));
        (outcome["outcome"] != "cancelled").then(|| chosen.map_or(Answer::Deny, |(_, _, answer)| answer))
    })
}

/// The answer is free text, so the options are only suggestions.
fn fill_in(
    editor: &Editor,
    session: &str,
    question: &str,
    options: &[String],
) -> BoxFuture<'static, Option<Answer>> {
    let answer = json!({"type": "string", "title": "Your answer", "description": options.join(" · ")});
    let form = json!({"type": "object", "properties": {"answer": answer}, "required": ["answer"]});
    let params = json!({"sessionId": session, "mode": "form", "message": question, "requestedSchema": form});
    let asked = editor.ask("elicitation/create", params);
    Box::pin(async {
        let filled = asked.await.unwrap_or_default();
        Some(filled["content"]["answer"].as_str().map_or(Answer::Deny, |text| Answer::Text(text.into())))
    })
}
