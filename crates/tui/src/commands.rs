//! The registry of `/` commands. A row here gives a command its completion and its line in `/help`.

mod extensions;
mod flows;
mod mcp;
pub(crate) mod missions;
mod models;
mod reports;
mod repository;
mod sessions;
mod settings;

use drover_protocol::{ClientMessage, FlowName, Opening, Operation};

pub(crate) use self::extensions::confirm_plugin;
pub(crate) use self::models::set_up;
pub(crate) use self::settings::LEVELS;
use crate::app::{App, Errand};
use crate::terminal::desktop;
use crate::text::{Ink, Line};

pub(crate) struct Command {
    pub(crate) name: &'static str,
    pub(crate) summary: &'static str,
    /// Takes the words after the name.
    run: fn(&mut App, &str),
}

const fn command(name: &'static str, summary: &'static str, run: fn(&mut App, &str)) -> Command {
    Command { name, summary, run }
}

pub(crate) static COMMANDS: &[Command] = &[
    command("help", "list the commands and keys", help),
    command("new", "start a new session", |app, _| {
        app.change_session(ClientMessage::Open(Opening::New), "New session")
    }),
    command("clear", "start a new session on a clear screen", clear),
    command("resume", "go back to an earlier session", sessions::resume),
    command("fork", "carry on in a copy of this session", sessions::fork),
    command("rename", "name this session", sessions::rename),
    command("rewind", "undo the conversation, the files or both", sessions::rewind),
    command("diff", "show what this session has changed", reports::diff),
    command("compact", "replace the history with a summary", compact),
    command("context", "show what fills the context window", reports::context),
    command("cost", "show tokens and cost", reports::cost),
    command("model", "change the model and its effort", models::choose),
    command("permissions", "show the rules, and set the autonomy", settings::permissions),
    command("mcp", "see, restart and turn off MCP servers", mcp::menu),
    command("review", "review your changes, a branch or a pull request", |app, text| {
        flows::run(app, FlowName::Review, text)
    }),
    command("verify", "try a claim on the real program", |app, text| flows::run(app, FlowName::Verify, text)),
    command("qa-test", "test the real program, step by step", |app, text| {
        flows::run(app, FlowName::QaTest, text)
    }),
    command("demo", "record the program before and after your change", |app, text| {
        flows::run(app, FlowName::Demo, text)
    }),
    command("jobs", "watch or stop background jobs", reports::jobs),
    command("mission", "have many agents plan and build a large goal", missions::start),
    command("missions", "watch and steer missions", missions::menu),
    command("wiki", "write or update the repository's wiki", |app, text| {
        flows::run(app, FlowName::Wiki, text)
    }),
    command("readiness", "score how ready the repository is for agents", repository::readiness),
    command("readiness-fix", "mend what holds that score down", repository::mend),
    command("copy", "copy the last answer, or its \"code\"", copy),
    command("export", "save the conversation as Markdown or HTML", sessions::export),
    command("init", "have an AGENTS.md written for this project", init),
    command("btw", "ask a side question, kept out of the history", aside),
    command("skills", "use, edit or write skills and commands", extensions::skills),
    command("agents", "use, edit or write subagents", extensions::agents),
    command("hooks", "see and edit the hooks", extensions::hooks),
    command("plugins", "install, update and remove plugins", extensions::plugins),
    command("reload", "read the settings, hooks and plugins again", |app, _| app.reload()),
    command("settings", "change the theme, notices and more", settings::menu),
    command("doctor", "check the installation", reports::doctor),
    command("quit", "leave drover", |app, _| app.errand = Some(Errand::Quit)),
];

/// Other agents' names for them.
const ALIASES: [(&str, &str); 7] = [
    ("readiness-report", "readiness"),
    ("exit", "quit"),
    ("sessions", "resume"),
    ("compress", "compact"),
    ("config", "settings"),
    ("droids", "agents"),
    ("plugin", "plugins"),
];

/// Runs the command that `text` names. Says whether it names one.
pub(crate) fn run(app: &mut App, text: &str) -> bool {
    split(text).and_then(|(name, words)| find(name).map(|command| (command.run)(app, words))).is_some()
}

/// The name in `text`, if it looks like a command and is none of these.
pub(crate) fn unknown(text: &str) -> Option<&str> {
    split(text).map(|(name, _)| name).filter(|name| find(name).is_none())
}

/// Whether `text` has the form of a command, built in or not.
pub(crate) fn is_one(text: &str) -> bool {
    split(text).is_some()
}

/// What comes of something typed, which decides the fate of what is queued behind it.
pub(crate) enum Sequel {
    /// It starts work, such as a turn.
    Work,
    /// It needs the user, who might choose anything, or it ends the interface.
    Stop,
    /// It is soon done, or refused.
    Brief,
}

pub(crate) fn sequel(text: &str) -> Sequel {
    match split(text).and_then(|(name, words)| Some((find(name)?.name, words.is_empty()))) {
        None
        | Some(
            ("compact" | "init" | "review" | "demo" | "wiki" | "readiness-fix", _)
            | ("agents" | "verify" | "qa-test" | "readiness", false),
        ) => Sequel::Work,
        Some(
            ("new" | "clear" | "fork" | "reload" | "help" | "context" | "cost" | "copy" | "export", _)
            | ("doctor" | "readiness", _)
            | ("resume" | "rename" | "model" | "mission" | "btw", false),
        ) => Sequel::Brief,
        Some(_) => Sequel::Stop,
    }
}

/// A prompt may start with a path, such as `/etc/hosts is wrong`.
fn split(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('/')?;
    let (name, words) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (!name.contains(['/', '.'])).then_some((name, words.trim()))
}

fn find(name: &str) -> Option<&'static Command> {
    let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name);
    COMMANDS.iter().find(|command| command.name.eq_ignore_ascii_case(name))
}

fn help(app: &mut App, _: &str) {
    let row =
        |key: &str, meaning: &str| Line::of(format!("  {key:<13} "), Ink::Accent).and(meaning, Ink::Plain);
    let mut commands = vec![Line::of("Commands", Ink::Plain.bold())];
    commands.extend(COMMANDS.iter().map(|command| row(&format!("/{}", command.name), command.summary)));
    let mut keys = vec![
        Line::of("Keys", Ink::Plain.bold()),
        row("@", "mention a file"),
        row("!", "run a shell command"),
    ];
    keys.extend(app.preferences.keys.help().map(|(key, meaning)| row(key, meaning)));
    app.show(commands);
    app.show(keys);
}

fn clear(app: &mut App, _: &str) {
    app.errand = Some(Errand::Wipe);
    app.change_session(ClientMessage::Open(Opening::New), "New session");
}

fn compact(app: &mut App, instructions: &str) {
    if app.conversation.prompts.is_empty() {
        return app.decline("There is nothing to compact yet");
    }
    app.send(ClientMessage::Operate(Operation::Compact { instructions: instructions.into() }));
}

fn copy(app: &mut App, what: &str) {
    let answer = app.conversation.last_answer().unwrap_or_default();
    let code =
        || answer.split("```").skip(1).step_by(2).last()?.split_once('\n').map(|(_, code)| code.trim_end());
    match if what == "code" { code() } else { Some(answer) }.filter(|text| !text.is_empty()) {
        Some(text) => {
            desktop::copy(text);
            app.hint("Copied");
        }
        None => app.hint("There is nothing to copy"),
    }
}

fn init(app: &mut App, more: &str) {
    let text = format!("{}{more}", include_str!("commands/init.md")).trim_end().to_owned();
    app.send(ClientMessage::Prompt(text.into()));
}

fn aside(app: &mut App, question: &str) {
    if question.is_empty() {
        return app.composer.editor.set("/btw ");
    }
    app.send(ClientMessage::Aside { question: question.into() });
    app.hint("Asking on the side…");
}
