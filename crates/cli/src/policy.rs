//! `drover policy`: shows the verdict on a command, and gives or takes a project's trust.

use std::path::PathBuf;

use drover_config::Withheld;
use drover_engine::{Gate, Journal, SandboxState, Saving, Toolbox};
use drover_policy::{Decision, Verdict};
use drover_protocol::Effect;
use serde_json::json;

use crate::args::{AuthorityFlags, PlaceFlags};
use crate::exit::{Exit, Failure};
use crate::place::{self, Place};
use crate::terminal;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Grade a shell command and print the verdict on it. Nothing runs
    Check {
        /// The command line, quoted as one argument
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<String>,
        /// One JSON object: risk, verdict, rule and sandboxed
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        authority: AuthorityFlags,
    },
    /// Show what this project's settings would run or allow, and trust them if you agree
    Trust {
        /// Trust them without asking
        #[arg(short, long)]
        yes: bool,
        /// Take the trust away
        #[arg(long, conflicts_with = "yes")]
        revoke: bool,
        /// The project
        #[arg(long, value_name = "PATH")]
        cwd: Option<PathBuf>,
    },
}

pub(crate) async fn run(command: Command) -> Result<Exit, Failure> {
    match command {
        Command::Check { command, json, authority } => check(command.join(" "), json, &authority).await,
        Command::Trust { yes, revoke, cwd } => {
            let dir = place::directory(cwd.as_deref())?;
            if revoke {
                let had = drover_config::revoke_trust(&place::home()?, &drover_host::git::root_of(&dir));
                let had =
                    had.map_err(|error| Failure::runtime(format!("cannot take the trust away: {error}")))?;
                return terminal::print_lines([if had {
                    "It is no longer trusted."
                } else {
                    "It was not trusted."
                }]);
            }
            match place::settings(&dir, &PlaceFlags::default())?.withheld {
                Some(withheld) => trust(&withheld, yes),
                None => terminal::print_lines(["Nothing in this project's settings waits for trust."]),
            }
        }
    }
}

/// What the gate would say to a command, before any hook.
pub(crate) async fn judge(place: &Place, command: String) -> Verdict {
    let (confines, cwd) = (place.confines().await, place.workspace.dir());
    let gate = Gate::new(place.equip(Journal::unsaved(cwd), Toolbox::new(Vec::new())), None);
    let arguments = json!({"command": command});
    let mut verdict = gate.judge("Execute", &arguments, &[Effect::Run { command, cwd: cwd.into() }], false);
    if !confines && place.authority.permissions().sandbox.required {
        (verdict.decision, verdict.rule) =
            (Decision::Deny, "the settings require the sandbox, and it cannot start".into());
    }
    verdict
}

async fn check(command: String, json: bool, flags: &AuthorityFlags) -> Result<Exit, Failure> {
    let place = Place::chosen(flags, Saving::On)?;
    place.warn();
    if let SandboxState::Absent { reason, remedy } = place.authority.sandbox().await {
        terminal::note(&format!("warning: the sandbox cannot start. {reason} {remedy}"));
    }
    let (confines, verdict) = (place.confines().await, judge(&place, command).await);
    let word = match verdict.decision {
        Decision::Allow => "allow",
        Decision::Ask => "ask",
        Decision::Deny | Decision::Refuse => "deny",
    };
    let referred = !verdict.referees.is_empty() && word != "deny";
    let rule = verdict.rule + if referred { ", and a policy script or webhook must agree" } else { "" };
    let (risk, sandboxed) = (verdict.risk.name(), confines && !verdict.unconfined);
    terminal::print_lines([match json {
        true => json!({"risk": risk, "verdict": word, "rule": rule, "sandboxed": sandboxed}).to_string(),
        false => {
            format!("{word}: {rule} (risk {risk}, {} the sandbox)", if sandboxed { "in" } else { "outside" })
        }
    }])
}

fn trust(withheld: &Withheld, yes: bool) -> Result<Exit, Failure> {
    let project = withheld.project.display();
    let heading = match (withheld.is_for_project(), withheld.is_for_user()) {
        (true, false) => format!("The settings of {project} ask for:"),
        (true, true) => format!("The settings of {project}, and yours for other tools, ask for:"),
        (false, _) => "Your settings for other tools ask for:".into(),
    };
    let wants = withheld.described().into_iter().map(|want| format!("  {}", want.replace('\n', "\n  ")));
    terminal::print_lines([heading].into_iter().chain(wants))?;
    if !yes && !terminal::is_attended() {
        return Err(Failure::usage("there is no terminal to ask at. Add --yes to trust them"));
    }
    let agrees = |line: String| matches!(line.to_lowercase().as_str(), "y" | "yes");
    if !yes && !terminal::ask("Trust them? [y/N] ").is_some_and(agrees) {
        return terminal::print_lines(["Nothing has changed."]);
    }
    withheld
        .grant(&place::home()?)
        .map_err(|error| Failure::runtime(format!("cannot save the trust: {error}")))?;
    terminal::print_lines(["Trusted. A project waits again if its settings ask for something else."])
}
