//! A command, which is graded and never run. A carriage return stands for a newline, so that a seed fits on one line.
#![no_main]

use std::path::{Path, PathBuf};

use drover_policy::{Attempt, Disk, Policy, Scope, decide};
use drover_protocol::{Autonomy, Effect};
use libfuzzer_sys::fuzz_target;

struct Plain;

impl Disk for Plain {
    fn locate(&self, path: &Path) -> Option<PathBuf> {
        Some(path.into())
    }

    fn repository(&self, _: &Path) -> Option<PathBuf> {
        None
    }
}

fuzz_target!(|text: &str| {
    let command = text.replace('\r', "\n");
    risk(command.clone());
    assert_eq!(risk(format!("git push\n{command}")), Autonomy::High);
});

fn risk(command: String) -> Autonomy {
    let dir = Path::new("/home/me/project");
    let policy = Policy {
        autonomy: Autonomy::Off,
        cap: Autonomy::High,
        skip_permissions: false,
        scope: Scope::Any,
        workspace: dir.into(),
        reading_room: None,
        home: Some("/home/me".into()),
        protected: Vec::new(),
        rules: Default::default(),
        fence: None,
    };
    let (effects, arguments) = (&[Effect::Run { command, cwd: dir.into() }], &serde_json::Value::Null);
    decide(&policy, &Attempt { tool: "Execute", arguments, dir, effects, unconfined: false, disk: &Plain })
        .risk
}
