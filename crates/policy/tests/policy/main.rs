//! Grades commands and writes. No command here is ever run.

mod commands;
mod sandboxed;
mod scopes;
mod verdicts;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_policy::{Attempt, Disk, Fence, PathPattern, Policy, Scope, Verdict};
use drover_protocol::{Autonomy, Effect};

fn policy() -> Policy {
    Policy {
        autonomy: Autonomy::Off,
        cap: Autonomy::High,
        skip_permissions: false,
        scope: Scope::Any,
        workspace: "/home/me/project".into(),
        reading_room: None,
        home: Some("/home/me".into()),
        protected: vec!["/home/me/.drover".into(), "/home/me/project/.var/state".into()],
        rules: Arc::default(),
        fence: None,
    }
}

fn sandboxed(autonomy: Autonomy) -> Policy {
    let patterns = |globs: &[&str]| globs.iter().map(|glob| PathPattern::new(glob).unwrap()).collect();
    let fence = Fence {
        confines: true,
        has_exit: true,
        writable: vec!["/home/me/.cache".into()],
        sealed: patterns(&[
            "/home/me/project/.git/hooks",
            "/home/me/project/.git/config",
            "/home/me/.drover",
        ]),
        hidden: patterns(&["/home/me/.ssh"]),
        ..Fence::default()
    };
    Policy { autonomy, fence: Some(Arc::new(fence)), ..policy() }
}

/// `project/away` is a link to `/srv`, `project/nested` is a repository of its own, and the machine's
/// `/tmp` holds `build`.
struct Imagined {
    has_temp: bool,
}

impl Disk for Imagined {
    fn locate(&self, path: &Path) -> Option<PathBuf> {
        match path.strip_prefix("/home/me/project/away") {
            Ok(rest) => Some(Path::new("/srv").join(rest)),
            Err(_) => (!self.has_temp || !path.starts_with("/tmp") || path.starts_with("/tmp/build"))
                .then(|| path.into()),
        }
    }

    fn repository(&self, dir: &Path) -> Option<PathBuf> {
        ["/home/me/project/nested", "/home/me/project"]
            .into_iter()
            .find(|root| dir.starts_with(root))
            .map(Into::into)
    }
}

fn decide(policy: &Policy, effects: &[Effect]) -> Verdict {
    let disk = &Imagined { has_temp: policy.fence.is_some() };
    let (arguments, dir) = (&serde_json::Value::Null, &policy.workspace);
    drover_policy::decide(
        policy,
        &Attempt { tool: "Execute", arguments, dir, effects, unconfined: false, disk },
    )
}

fn run(command: &str) -> Effect {
    Effect::Run { command: command.into(), cwd: policy().workspace }
}

fn grade(command: &str) -> Verdict {
    decide(&policy(), &[run(command)])
}
