//! Grades commands and writes. No command here is ever run.

mod commands;
mod scopes;
mod verdicts;

use drover_policy::{Policy, Scope, Verdict, decide};
use drover_protocol::{Autonomy, Effect};

fn policy() -> Policy {
    Policy {
        autonomy: Autonomy::Off,
        skip_permissions: false,
        scope: Scope::Any,
        workspace: "/home/me/project".into(),
        home: Some("/home/me".into()),
        protected: vec!["/home/me/.drover".into(), "/home/me/project/.var/state".into()],
    }
}

fn run(command: &str) -> Effect {
    Effect::Run { command: command.into(), cwd: policy().workspace }
}

fn grade(command: &str) -> Verdict {
    decide(&policy(), &[run(command)])
}
