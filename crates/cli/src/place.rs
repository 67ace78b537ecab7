//! Where a command works: drover's home, the workspace, and the authority over them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use drover_config::{Problem, Settings, Sources, Stray};
use drover_engine::{Authority, Equipment, Journal, Options, SandboxState, Saving, Terms, Toolbox};
use drover_host::{Spill, Workspace};
use drover_shield::{Secrets, Store};
use tempfile::TempDir;

use crate::args::{AuthorityFlags, PlaceFlags};
use crate::exit::Failure;

/// The folder for large outputs.
pub(crate) const SPILL: &str = "spill";
const SHOWN_PROBLEMS: usize = 3;

/// The sandbox ends when this is dropped.
pub(crate) struct Place {
    pub(crate) options: Arc<Options>,
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) authority: Arc<Authority>,
    pub(crate) indexing: crate::search::Background,
    /// The level that the flags asked for, which a cap may have lowered.
    wanted: drover_protocol::Autonomy,
    /// Holds what a run that keeps no record must write, and goes when the run does.
    _scratch: Option<TempDir>,
}

impl Place {
    /// `dir` has its symlinks resolved.
    pub(crate) fn new(
        dir: PathBuf,
        flags: &AuthorityFlags,
        settings: Settings,
        saving: Saving,
    ) -> Result<Self, Failure> {
        let scratch = (saving == Saving::Off).then(|| TempDir::with_prefix("drover-")).transpose();
        let scratch =
            scratch.map_err(|error| Failure::runtime(format!("cannot make a temporary folder: {error}")))?;
        let options = Arc::new(options(settings, scratch.as_ref().map(TempDir::path))?);
        let spill = Spill::new(options.scratch.join(SPILL)).masking(options.secrets.clone());
        let workspace = Arc::new(Workspace::new(dir, spill));
        let skip_permissions = flags.skip_permissions_unsafe;
        let wanted =
            if skip_permissions { drover_protocol::Autonomy::High } else { flags.auto.unwrap_or_default() };
        let terms = Terms { level: wanted, skip_permissions, domains: flags.allow_domain.clone() };
        let authority =
            Authority::new(Arc::clone(&options), workspace.root(), terms).map_err(Failure::usage)?;
        if let Some(file) = authority.permissions().no_skipping.as_ref().filter(|_| skip_permissions) {
            return Err(Failure::usage(format!(
                "{} forbids --skip-permissions-unsafe. Use --auto",
                file.display()
            )));
        }
        Ok(Self { options, workspace, authority, indexing: Default::default(), wanted, _scratch: scratch })
    }

    /// The place that the flags name.
    pub(crate) fn chosen(flags: &AuthorityFlags, saving: Saving) -> Result<Self, Failure> {
        let dir = directory(flags.place.cwd.as_deref())?;
        let settings = settings(&dir, &flags.place)?;
        Self::new(dir, flags, settings, saving)
    }

    /// A place from which to look at a session that was made in `dir`.
    pub(crate) fn for_looking(dir: PathBuf) -> Result<Self, Failure> {
        let settings = settings(&dir, &PlaceFlags::default())?;
        Self::new(dir, &AuthorityFlags::default(), settings, Saving::On)
    }

    /// Whether commands run in the sandbox.
    pub(crate) async fn confines(&self) -> bool {
        matches!(self.authority.sandbox().await, SandboxState::Full | SandboxState::Weak { .. })
    }

    /// What the user asked for, in flags or settings, and does not get.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let withheld = self.options.settings.withheld.iter().map(|withheld| {
            let remedy = if withheld.is_for_user() { "" } else { ", or pass --trust" };
            let keys = withheld.keys().join(", ");
            format!("these settings are not trusted yet, and are left out: {keys}. See `drover policy trust`{remedy}")
        });
        let cap = self.authority.cap();
        let capped =
            (self.wanted > cap).then(|| format!("`maxAutonomyLevel` keeps this run at {}", cap.name()));
        let others = self.authority.permissions().warnings.iter().cloned().chain(drover_telemetry::problem());
        let misspelt = Stray::all(self.options.settings.layers()).into_iter().filter_map(|stray| {
            let (meant, key, file) = (stray.meant()?, &stray.path, self.workspace.show(stray.file));
            Some(format!("`{}` in {file} is ignored. Did you mean `{meant}`?", key.escape_debug()))
        });
        withheld.chain(capped).chain(others).chain(misspelt.take(SHOWN_PROBLEMS)).collect()
    }

    /// Each file of skills, commands, agents, rules, hooks, MCP servers, plugins or other tools' settings that did not load whole.
    pub(crate) fn problems(&self) -> Vec<Problem> {
        let options = &self.options;
        [
            &options.settings.problems[..],
            &options.hooks().problems,
            &options.mcp_servers().problems,
            &options.extensions().problems,
        ]
        .concat()
    }

    /// The warnings, and the first few problems. A user with many is not told of each on every run.
    pub(crate) fn notices(&self) -> Vec<String> {
        let problems = self.problems();
        let more = problems.len().checked_sub(SHOWN_PROBLEMS).filter(|more| *more > 0);
        let more = more.map(|more| format!("{more} more such problem(s). `drover doctor` lists them"));
        let near = |problem: &Problem| {
            Problem { path: self.workspace.show(&problem.path).into(), ..problem.clone() }.to_string()
        };
        self.warnings()
            .into_iter()
            .chain(problems.iter().take(SHOWN_PROBLEMS).map(near))
            .chain(more)
            .collect()
    }

    pub(crate) fn warn(&self) {
        self.notices().iter().for_each(|warning| crate::terminal::note(&format!("warning: {warning}")));
    }

    /// A tool that a rule denies outright is left out, so that the model spends nothing on it.
    pub(crate) fn equip(&self, journal: Journal, toolbox: Toolbox) -> Equipment {
        let rules = drover_policy::Rules(self.authority.permissions().rules.clone());
        let model = journal.setup().map(|setup| setup.model.clone()).unwrap_or_default();
        if let Some(observe) = journal.header().and_then(|header| drover_telemetry::observer(header, model)) {
            journal.tap(move |update| {
                observe(update);
                true
            });
        }
        Equipment {
            journal: Arc::new(journal),
            workspace: Arc::clone(&self.workspace),
            toolbox: toolbox.keeping(move |tool| !rules.remove(tool)),
            authority: Arc::clone(&self.authority),
            options: Arc::clone(&self.options),
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.authority.shutdown();
    }
}

/// Without `scratch`, what the model must be able to read is kept in drover's own folder.
pub(crate) fn options(settings: Settings, scratch: Option<&Path>) -> Result<Options, Failure> {
    let home = home()?;
    Ok(Options {
        settings,
        scratch: scratch.unwrap_or(&home).into(),
        home,
        secrets: secrets(),
        discoveries: Default::default(),
        env: variable,
    })
}

/// One for the whole process, so that the keyring is asked once.
pub(crate) fn secrets() -> Secrets {
    static SECRETS: LazyLock<Secrets> =
        LazyLock::new(|| home().map(|home| Secrets::new(Store::new(&home))).unwrap_or_default());
    SECRETS.clone()
}

/// Every layer of settings for work in `dir`.
pub(crate) fn settings(dir: &Path, flags: &PlaceFlags) -> Result<Settings, Failure> {
    let managed = std::env::var_os("DROVER_MANAGED_SETTINGS").filter(|path| !path.is_empty());
    let user_home = std::env::home_dir();
    let sources = Sources {
        home: &home()?,
        user_home: user_home.as_deref(),
        plugin_dirs: &flags.plugin_dir,
        project: &drover_host::git::root_of(dir),
        named: flags.settings.as_deref(),
        managed: managed.as_ref().map(Path::new),
        trust: flags.trust,
    };
    Settings::load(&sources).map(|settings| settings.with_servers(&flags.servers)).map_err(Failure::usage)
}

/// drover's own folder.
pub(crate) fn home() -> Result<PathBuf, Failure> {
    let chosen = std::env::var_os("DROVER_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let home = chosen.or_else(|| Some(std::env::home_dir()?.join(".drover")));
    let home = home.ok_or_else(|| Failure::usage("there is no home folder. Set HOME or DROVER_HOME"))?;
    std::path::absolute(home).map_err(Failure::usage)
}

/// The working directory, with symlinks resolved.
pub(crate) fn directory(chosen: Option<&Path>) -> Result<PathBuf, Failure> {
    let path = chosen.unwrap_or(Path::new("."));
    let cannot = |reason: &dyn std::fmt::Display| {
        Failure::usage(format!("cannot work in {}: {reason}", path.display()))
    };
    let dir = path.canonicalize().map_err(|error| cannot(&error))?;
    if dir.is_dir() { Ok(dir) } else { Err(cannot(&"it is not a folder")) }
}

/// An environment variable, or the stored key that stands in for it.
pub(crate) fn variable(name: &str) -> Option<String> {
    crate::auth::stored_key(name).or_else(|| std::env::var(name).ok())
}
