//! Where an expert's run works: the user's checkout, a worktree, a computer or a container.

use std::fs;
use std::path::{Path, PathBuf};

use drover_config::experts::{Environment, Expert};
use drover_engine::Saving;
use drover_expert::Run;
use drover_flow::{Crew, Git, Halt, Tree};
use drover_protocol::Autonomy;
use drover_sdk::Client;
use drover_server::Daemon;
use tokio::process::Command;

use crate::args::{AuthorityFlags, PlaceFlags};
use crate::exit::Failure;
use crate::flows;
use crate::place::{self, Place};

/// What an expert's sessions are counted under.
const CLIENT: &str = "expert";
const MANAGED: &str = "/etc/drover";

pub(super) struct Workplace {
    pub(super) crew: Crew,
    pub(super) dir: PathBuf,
    daemon: Daemon,
    copy: Option<Copy>,
}

/// A copy of the repository that lasts for one run.
struct Copy {
    repository: Git,
    base: String,
    branch: String,
    /// Absent for a container's clone, in which git is never run from outside, since its config is the container's to write.
    tree: Option<Tree>,
    path: PathBuf,
}

#[derive(Default)]
pub(super) struct Left {
    pub(super) branch: Option<String>,
    pub(super) remark: String,
}

impl Workplace {
    /// It finds the place as it was, if the run has been here before.
    pub(super) async fn enter(expert: &Expert, run: &Run, level: Autonomy) -> Result<Self, Failure> {
        // This machine's cap on autonomy holds on a computer too, though none of its projects' settings do.
        let is_remote = matches!(expert.environment, Environment::Computer(_));
        let cwd = Some(if is_remote { run.folder.clone() } else { expert.directory.clone() });
        let flags = AuthorityFlags {
            auto: Some(level),
            place: PlaceFlags { cwd, ..PlaceFlags::default() },
            ..Default::default()
        };
        let origin = Place::chosen(&flags, Saving::On)?;
        let (root, dir) = (origin.workspace.root(), origin.workspace.dir());
        let (repository, branch) = (Git::new(root), format!("drover/{}-{:.8}", run.expert, run.id));
        let (copy, far) = match &expert.environment {
            Environment::Local => (None, None),
            Environment::Computer(name) => (None, Some(computer(name)?)),
            Environment::Worktree => {
                let name = format!(
                    "{}-{}-{:.8}",
                    root.file_name().unwrap_or_default().display(),
                    run.expert,
                    run.id
                );
                let path = origin.workspace.resolve(origin.options.worktree_folder(root)).join(name);
                let tree = repository.tree(&path).await?;
                let base = match tree.label().await {
                    Some(base) => base,
                    None => {
                        let base = repository.commit("HEAD").await?;
                        tree.reset(&base).await.and_then(|()| tree.set_label(&base)).map(|()| base)?
                    }
                };
                (Some(Copy { repository, base, branch, tree: Some(tree), path }), None)
            }
            Environment::Container { engine, image } => {
                let (path, base) = (run.folder.join("work"), clone(&repository, &run.folder).await?);
                (
                    Some(Copy { repository, base, branch, tree: None, path }),
                    Some(container(engine, image, expert, run)?),
                )
            }
        };
        let inside =
            copy.as_ref().map(|copy| copy.path.join(dir.strip_prefix(root).unwrap_or(Path::new(""))));
        let dir = inside.unwrap_or_else(|| if is_remote { expert.directory.clone() } else { dir.into() });
        let client = match far {
            Some(mut command) => Some(reach(&mut command).await.inspect_err(|_| forget_unused_clone(run))?),
            None => None,
        };
        let mut settings = match expert.environment {
            Environment::Worktree => flows::for_worktrees(&origin, false).await?,
            _ => origin.options.settings.clone(),
        };
        // With another expert's secret, a run that a payload has misled could start that expert.
        settings.lent_secrets = Some(expert.variables.clone());
        let (mut crew, daemon) = flows::crew_with(settings, origin.authority.level(), &flags, CLIENT).await?;
        crew.client = client.unwrap_or(crew.client);
        Ok(Self { crew, dir, daemon, copy })
    }

    /// What the model must know of the place.
    pub(super) fn advice(&self) -> &'static str {
        match self.copy {
            Some(_) => "\nThis checkout is a copy that lasts for this run. Commit whatever should be kept.",
            None => "",
        }
    }

    /// Unless the run `is_over`, the place is kept for it.
    pub(super) async fn leave(self, is_over: bool) -> Result<Left, Halt> {
        drop(self.crew);
        self.daemon.shut_down().await;
        let Some(Copy { repository, base, branch, tree, path }) = self.copy.filter(|_| is_over) else {
            return Ok(Left::default());
        };
        let (source, mut left) = (path.to_string_lossy(), Left::default());
        if !repository.run(&["ls-remote", "--", &source, "HEAD"]).await?.starts_with(&base) {
            let refspec = format!("+HEAD:refs/heads/{branch}");
            repository
                .in_turn()
                .await?
                .run(&["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", &source, &refspec])
                .await?;
            left.branch = Some(branch);
        } else if let Some(Tree { git, .. }) = &tree {
            // It may have committed, and then gone back to look at the base.
            let visited = git.run(&["log", "--walk-reflogs", "--format=%H", "HEAD"]).await?;
            let newest = ["rev-list", "-1"].into_iter().chain(visited.lines()).chain([
                "--not",
                "--branches",
                "--remotes",
                &base,
            ]);
            if let Some(commit) = git.run(&newest.collect::<Vec<_>>()).await?.lines().next() {
                git.run(&["update-ref", &format!("refs/heads/{branch}"), commit]).await?;
                left.branch = Some(branch);
            }
        }
        match tree {
            Some(tree) if tree.git.is_dirty().await? => {
                left.remark = format!("\n\nWhat it did not commit is in {source}.")
            }
            Some(tree) => tree.remove().await,
            None => _ = fs::remove_dir_all(&path),
        }
        Ok(left)
    }
}

/// A private daemon there ends with the connection, so no run goes on with nobody to record it.
fn computer(name: &str) -> Result<Command, Failure> {
    let mut command = Command::new(std::env::current_exe().map_err(Failure::runtime)?);
    command.args(["computer", "ssh", name, "--", "drover", "daemon", "stdio"]);
    Ok(command)
}

async fn reach(command: &mut Command) -> Result<Client, Failure> {
    let program = command.as_std().get_program().display().to_string();
    let client = async { Client::over(Client::pipes(command.process_group(0))?, CLIENT).await };
    client.await.map_err(|error| Failure::runtime(format!("drover did not start through {program}: {error}")))
}

/// A container that has never started has no sessions, so its clone holds no work.
fn forget_unused_clone(run: &Run) {
    if !run.folder.join("home/.drover/sessions").exists() {
        let _ = fs::remove_dir_all(run.folder.join("work"));
    }
}

/// Gives the commit that the clone began at. It pushes to where the user's checkout does.
async fn clone(repository: &Git, folder: &Path) -> Result<String, Halt> {
    let (work, note) = (folder.join("work"), folder.join("base"));
    if let Some(base) = fs::read_to_string(&note).ok().filter(|_| work.exists()) {
        return Ok(base);
    }
    let _ = fs::remove_dir_all(&work);
    repository.run(&["clone", "--quiet", "--no-local", "--", ".", &work.to_string_lossy()]).await?;
    let own = Git::new(&work);
    for key in ["remote.origin.url", "user.name", "user.email"] {
        if let Ok(value) = repository.run(&["config", "--get", key]).await {
            own.run(&["config", "--", key, &value]).await?;
        }
    }
    own.fill_submodules(repository.dir()).await?;
    let base = own.commit("HEAD").await?;
    fs::write(&note, &base).map_err(Halt::at(&note)).map(|()| base)
}

/// The container ends with its stdin. It has a home of its own in the run's folder, which keeps the session's log.
fn container(engine: &str, image: &str, expert: &Expert, run: &Run) -> Result<Command, Failure> {
    let (home, program) = (run.folder.join("home"), std::env::current_exe().map_err(Failure::runtime)?);
    fs::create_dir_all(home.join(".drover")).map_err(Halt::at(&home))?;
    let (uid, gid) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    let mut command = Command::new(engine);
    command.args([
        "run",
        "--rm",
        "--interactive",
        "--init",
        "--cap-drop=all",
        "--security-opt=no-new-privileges",
    ]);
    command
        .arg(format!("--user={uid}:{gid}"))
        .args((engine == "podman" && uid != 0).then_some("--userns=keep-id"));
    let (settings, managed) =
        (place::home()?.join("settings.json"), std::env::var_os("DROVER_MANAGED_SETTINGS"));
    let mounts = [
        (program, "/usr/local/bin/drover".into(), "ro"),
        (run.folder.join("work"), run.folder.join("work"), "rw"),
        (home.clone(), home.clone(), "rw"),
        (settings, home.join(".drover/settings.json"), "ro"),
        (MANAGED.into(), MANAGED.into(), "ro"),
        (managed.clone().unwrap_or_default().into(), "/etc/drover-managed.json".into(), "ro"),
    ];
    for (from, to, mode) in mounts.iter().filter(|(from, ..)| from.exists()) {
        command.arg(format!("--volume={}:{}:{mode}", from.display(), to.display()));
    }
    command.arg(format!("--env=HOME={}", home.display()));
    command.args(
        managed
            .filter(|path| !path.is_empty())
            .map(|_| "--env=DROVER_MANAGED_SETTINGS=/etc/drover-managed.json"),
    );
    // A value goes by the environment, where other users cannot read it.
    for name in &expert.variables {
        let value = place::variable(name).or_else(|| Some(place::secrets().now().named_in(name).pop()?.1));
        let unset =
            || Failure::usage(format!("{name} is among the expert's `variables`, and is not set or stored"));
        command.arg(format!("--env={name}")).env(name, value.ok_or_else(unset)?);
    }
    command.args(["--entrypoint=/usr/local/bin/drover", image, "daemon", "stdio"]);
    Ok(command)
}
