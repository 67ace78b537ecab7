//! Gives a flow its crew: sessions and commands in this process, under the settings of the user's own checkout.
//!
//! A flow's agents write to worktrees. Were settings read there, one agent could widen the authority of the next.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use drover_config::Settings;
use drover_engine::{Gate, Journal, Saving, Toolbox};
use drover_flow::{Crew, Git, Halt, Shell, Tree};
use drover_policy::{Decision, Verdict};
use drover_protocol::{Autonomy, Call, CallInput, Effect, Event, Outcome, Update};
use drover_server::Daemon;
use futures_util::FutureExt;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::args::AuthorityFlags;
use crate::daemon;
use crate::exit::{Exit, Failure};
use crate::place::Place;

/// Longer than any command may run, so that a flow's own never becomes a job.
pub(crate) const NO_HANDOVER: Duration = Duration::from_secs(7 * 86_400);

/// The crew's sessions are counted under `name`. Shut the daemon down when the flow has ended.
pub(crate) async fn crew(
    origin: &Place,
    flags: &AuthorityFlags,
    name: &str,
) -> Result<(Crew, Daemon), Failure> {
    crew_with(origin.options.settings.clone(), origin.authority.level(), flags, name).await
}

/// The settings of `origin`, for agents in its worktrees. Those share its stash, and its branches unless they are `pinned`.
pub(crate) async fn for_worktrees(origin: &Place, pinned: bool) -> Result<Settings, Failure> {
    let git = Git::new(origin.workspace.root());
    let common = git.dir().join(git.run(&["rev-parse", "--git-common-dir"]).await?);
    let refs =
        ["refs", "reftable"].map(|name| common.join(name)).into_iter().filter(|refs| pinned && refs.is_dir());
    let refs: Vec<_> = refs.map(|refs| drover_sandbox::literal(&refs)).collect();
    let guards = json!({"permissions": {"deny": ["Bash(git stash:*)"]}, "sandbox": {"filesystem": {"denyWrite": refs}}});
    origin.options.settings.clone().with("the guards of a worktree", guards).map_err(Failure::usage)
}

/// Whether the rules let a model read a file of the repository.
pub(crate) fn readable(place: &Place) -> impl Fn(&Path) -> bool + use<> {
    let root = place.workspace.root();
    let gate = Gate::new(place.equip(Journal::unsaved(root), Toolbox::new(Vec::new())), None);
    gate.readable("Read", &[Effect::Read { path: root.into() }])
}

/// A rule that gives a file's whole path does not cover its copy in a worktree, so such a copy is removed.
pub(crate) async fn hide_forbidden(origin: &Place, tree: &Tree) -> Result<(), Halt> {
    let dir = tree.path().canonicalize().map_err(Halt::at(tree.path()))?;
    let there =
        Place::new(dir.clone(), &AuthorityFlags::default(), origin.options.settings.clone(), Saving::On);
    let there = there.map_err(|failure| Halt::Broken(failure.message))?;
    let (may_read, may_read_copy) = (readable(origin), readable(&there));
    let names = tree.git.run(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).await?;
    let forbidden =
        names.split_terminator('\0').filter(|name| !may_read(&origin.workspace.root().join(name)));
    for copy in forbidden.map(|name| dir.join(name)).filter(|copy| may_read_copy(copy)) {
        let removed = match copy.symlink_metadata() {
            Ok(found) if found.is_dir() => std::fs::remove_dir_all(&copy),
            Ok(_) => std::fs::remove_file(&copy),
            Err(_) => Ok(()),
        };
        removed.map_err(Halt::at(&copy))?;
    }
    Ok(())
}

/// As [`crew`], with settings that the flow has added to.
pub(crate) async fn crew_with(
    settings: Settings,
    autonomy: Autonomy,
    flags: &AuthorityFlags,
    name: &str,
) -> Result<(Crew, Daemon), Failure> {
    let (domains, skips) = (flags.allow_domain.clone(), flags.skip_permissions_unsafe);
    let terms = move |level: Autonomy| AuthorityFlags {
        auto: Some(level.min(autonomy)),
        // A role that only reads keeps its limits.
        skip_permissions_unsafe: skips && level >= autonomy,
        allow_domain: domains.clone(),
        ..AuthorityFlags::default()
    };
    let (for_commands, mut unhurried) = (terms(autonomy), settings.clone());
    unhurried.job_handover = Some(NO_HANDOVER);
    let daemon = daemon::placing(move |asked| {
        let dir = asked.place.cwd.clone().unwrap_or_default();
        Place::new(dir, &terms(asked.auto.unwrap_or_default()), settings.clone(), Saving::On)
    })?;
    let place = Rc::new(move |dir: PathBuf| {
        let dir = dir.canonicalize().unwrap_or(dir);
        Place::new(dir, &for_commands, unhurried.clone(), Saving::On)
            .map_err(|failure| Halt::Broken(failure.message))
    });
    let own = Rc::clone(&place);
    let shell = Shell {
        run: Box::new(move |dir, command, stop| execute(place(dir), command, stop).boxed_local()),
        object: Box::new(move |dir, commands| object(own(dir), commands).boxed_local()),
    };
    Ok((Crew { client: daemon::client_of(&daemon, name).await?, autonomy, shell }, daemon))
}

async fn object(place: Result<Place, Halt>, commands: Vec<String>) -> Result<Option<String>, Halt> {
    let place = place?;
    // A hook may yet answer what would be asked.
    let may_be_answered = !place.options.hooks().all.is_empty();
    for command in commands {
        let Verdict { decision, rule, .. } = crate::policy::judge(&place, command.clone()).await;
        if decision != Decision::Allow && !(decision == Decision::Ask && may_be_answered) {
            return Ok(Some(format!("`{command}` is not allowed to run unattended: {rule}")));
        }
    }
    Ok(None)
}

async fn execute(
    place: Result<Place, Halt>,
    command: String,
    stop: CancellationToken,
) -> Result<(Outcome, String), Halt> {
    let call = Call {
        id: "flow".into(),
        name: "Execute".into(),
        input: CallInput::Json(json!({"command": command})),
    };
    perform(&place?, &[call], &stop).await?.pop().ok_or(Halt::Interrupted)
}

/// Takes calls through a gate as if a model had made them, and then ends what they started. Gives how each ended.
pub(crate) async fn perform(
    place: &Place,
    calls: &[Call],
    stop: &CancellationToken,
) -> Result<Vec<(Outcome, String)>, Halt> {
    let journal = Journal::unsaved(place.workspace.dir());
    let mut updates = journal.follow();
    let gate = Gate::new(place.equip(journal, Toolbox::new(drover_tools::builtin())), None);
    let ran = async {
        for call in calls.chunks(1) {
            gate.run(call, stop).await?;
        }
        Ok::<_, drover_engine::LogError>(())
    }
    .await;
    place.workspace.shutdown().await;
    ran.map_err(Halt::broken)?;
    let ending = |update| match update {
        Update::Entry(entry) => match &entry.event {
            Event::CallEnded { id, outcome, text, .. } if calls.iter().any(|call| call.id == *id) => {
                Some((*outcome, text.clone()))
            }
            _ => None,
        },
        _ => None,
    };
    Ok(std::iter::from_fn(|| updates.try_recv().ok()).filter_map(ending).collect())
}

impl From<Halt> for Failure {
    fn from(halt: Halt) -> Self {
        let exit = match halt {
            Halt::Interrupted => Exit::Interrupted,
            Halt::Budget => Exit::Limit,
            Halt::Unanswered(_) | Halt::Broken(_) => Exit::Failed,
        };
        Self { exit, message: halt.to_string() }
    }
}

/// The root of the git repository that holds `dir`.
pub(crate) fn repository(dir: &Path) -> Result<PathBuf, Failure> {
    drover_host::git::root(dir)
        .ok_or_else(|| Failure::usage(format!("{} is not in a git repository", dir.display())))
}
