//! The dialogs that drover opens by itself: approvals, plans, the model's questions and workspace trust.

use drover_protocol::{Answer, Approval, Autonomy, Effect, Question};

use crate::app::App;
use crate::dialog::{Choice, Dialog};
use crate::diff::Diff;
use crate::figures::clock;
use crate::highlight::Highlighter;
use crate::text::{Ink, Line, Tint};
use crate::transcript::Item;

/// The rows that an approval needs besides what it is about.
const APPROVAL_ROWS: usize = 17;

pub(crate) fn dialog(app: &mut App, id: &str, question: &Question) -> Dialog {
    let answering = |answer: Answer| {
        let id = id.to_owned();
        move |app: &mut App| app.answer(&id, answer.clone())
    };
    let in_words = |title: &str, placeholder: &'static str| {
        let (id, title) = (id.to_owned(), title.to_owned());
        move |_: &App| {
            let id = id.clone();
            Dialog::question(&title, placeholder, move |app, words| {
                app.answer(&id, Answer::Text(words.into()))
            })
        }
    };
    match question {
        Question::Approval(approval) => {
            let mut choices = vec![Choice::new("Yes, once", "", answering(Answer::Approve)).on_key('y')];
            choices.extend(approval.always.iter().map(|rule| {
                let rule = std::env::home_dir()
                    .filter(|home| home.parent().is_some())
                    .map_or(rule.clone(), |home| rule.replace(&format!(" {}/", home.display()), " ~/"));
                // A row is cut to the screen, and what is allowed for good must be read whole.
                let whole = Some(Line::of(&rule, Ink::Plain)).filter(|line| line.width() + 24 > app.width);
                Choice::new("Yes, always", rule, answering(Answer::Always))
                    .previewing(whole.into_iter().collect())
            }));
            let why = in_words("What should the model do instead?", "Your reason");
            choices.push(Choice::opening("No, and say why", "", why).on_key('n'));
            Dialog::menu(&title(approval), choices)
                .with_body(body(app, approval))
                .on_escape("deny", answering(Answer::Deny))
        }
        Question::Plan { .. } => {
            let approve =
                Choice::new("Approve", "leave spec mode and carry it out", answering(Answer::Approve));
            let revise = Choice::opening(
                "Keep planning",
                "say what should change",
                in_words("What should change?", "Your comments"),
            );
            Dialog::menu("Go ahead with this plan?", vec![approve.on_key('y'), revise.on_key('n')])
                .on_escape("stop", App::interrupt)
        }
        Question::Choice { question, options } => {
            let own_words = in_words(question, "Your answer");
            if options.is_empty() {
                return own_words(app).on_escape("stop", App::interrupt);
            }
            let option = |text: &String| {
                // A row is cut to the screen, and an option must be read whole.
                let whole = Some(Line::of(text, Ink::Plain)).filter(|line| line.width() + 8 > app.width);
                Choice::new(text, "", answering(Answer::Text(text.clone())))
                    .previewing(whole.into_iter().collect())
            };
            let choices =
                options.iter().map(option).chain([Choice::opening("Something else", "", own_words.clone())]);
            Dialog::menu(question, choices.collect()).on_escape("stop", App::interrupt)
        }
    }
}

pub(crate) fn trust(app: &mut App, wants: &[String]) -> Dialog {
    let answering = |trusted| move |app: &mut App| app.trust(trusted);
    let mut body =
        vec![Line::of("They ask for more than drover grants by itself:", Ink::Muted), Line::default()];
    let line = |text: &str| Line::of(text, if text.starts_with(' ') { Ink::Plain } else { Ink::Warn });
    body.extend(in_full(app, wants.iter().flat_map(|want| want.lines()).map(line).collect()));
    let choices = vec![
        Choice::new("Trust them", "until the project asks for more", answering(true)).on_key('y'),
        Choice::new("Go on without them", "", answering(false)).on_key('n'),
    ];
    Dialog::menu("Do you trust these settings?", choices)
        .with_body(body)
        .surprising()
        .starting_at(1)
        .on_escape("go on without", answering(false))
}

pub(crate) fn title(approval: &Approval) -> String {
    let has = |test: fn(&Effect) -> bool| approval.effects.iter().any(test);
    let deed = match () {
        () if approval.unconfined => "run this command outside the sandbox",
        () if has(|effect| matches!(effect, Effect::Run { .. })) => "run this command",
        () if has(|effect| matches!(effect, Effect::Write { .. })) => "make this change",
        () if has(|effect| matches!(effect, Effect::Fetch { .. } | Effect::Connect { .. })) => {
            "reach the network"
        }
        () => &format!("use {}", approval.tool),
    };
    format!("May {} {deed}?", approval.agent.as_deref().unwrap_or("drover"))
}

fn body(app: &mut App, approval: &Approval) -> Vec<Line> {
    let name = |path: &std::path::Path| path.strip_prefix(&app.dir).unwrap_or(path).display().to_string();
    let labelled = |label: &str, what: &str| Line::of(format!("{label} "), Ink::Muted).and(what, Ink::Plain);
    let (mut subject, mut written) = (Vec::new(), Vec::new());
    for effect in &approval.effects {
        match effect {
            Effect::Run { command, cwd } => {
                let mut shell = Highlighter::new("sh");
                subject.extend(command.split('\n').map(|line| shell.line(line).on(Tint::Code)));
                subject.extend((*cwd != app.dir).then(|| labelled("in", &name(cwd))));
            }
            Effect::Read { path } if approval.effects.contains(&Effect::Write { path: path.clone() }) => {}
            Effect::Read { path } => subject.push(labelled("read", &name(path))),
            Effect::Write { path } => written.push(name(path)),
            Effect::Mcp { server, tool, arguments, .. } => {
                subject.push(labelled("call", &format!("{tool} of {server}")));
                let given = arguments.as_object().into_iter().flatten();
                subject
                    .extend(given.map(|(name, value)| labelled(&format!("  {name}:"), &value.to_string())));
            }
            Effect::Type { job } => subject.push(labelled("type into", job)),
            Effect::Fetch { url } => subject.push(labelled("fetch", url)),
            Effect::Connect { host } => subject.push(labelled("connect to", host)),
        }
    }
    let diff =
        approval.diff.as_ref().map(|diff| Diff::parse(written.first().map_or("", String::as_str), diff));
    written.retain(|path| diff.as_ref().is_none_or(|diff| !diff.names(path)));
    subject.extend(written.iter().map(|path| labelled("write", path)));
    subject.extend(diff.iter().flat_map(|diff| diff.lines(usize::MAX)));

    let ink = if approval.risk == Autonomy::High { Ink::Bad } else { Ink::Warn };
    let risk = if approval.risk == Autonomy::Off {
        "Needs approval".into()
    } else {
        format!("Risk {}", approval.risk.name())
    };
    let mut body = [vec![Line::default()], in_full(app, subject)].concat();
    body.extend([
        Line::default(),
        Line::of(risk, ink).and_message(&format!(" · {}", approval.rule), Ink::Muted),
    ]);
    let deadline = |ms: u64| {
        Line::of(format!("It is denied if {} pass.", clock(ms.try_into().unwrap_or(0))), Ink::Muted)
    };
    body.extend(approval.timeout_ms.map(deadline));
    body
}

/// What is agreed to is never cut. If it does not fit the dialog, it goes to the scrollback, to be read and copied.
fn in_full(app: &mut App, lines: Vec<Line>) -> Vec<Line> {
    if lines.len() <= app.height.saturating_sub(APPROVAL_ROWS).max(1)
        && lines.iter().all(|line| line.width() + 2 <= app.width)
    {
        return lines;
    }
    let pointer = Line::of(
        format!("↑ Shown in full above: {}", crate::figures::count(lines.len(), "line")),
        Ink::Accent,
    );
    // Nothing else is printed while a question is open, so it stays just above.
    app.print_now(&Item::Lines(lines));
    vec![pointer]
}
