//! `drover doctor`: tries each part of the set-up, and says how to mend what is wrong.

use std::path::Path;
use std::process::{Command, Stdio};

use drover_config::Stray;
use drover_config::shield::GateKind;
use drover_engine::shield::ModelGate;
use drover_engine::{Options, SandboxState, Saving};
use serde::Serialize;

use crate::args::{AuthorityFlags, PlaceFlags};
use crate::exit::{Exit, Failure};
use crate::place::{self, Place};
use crate::{models, terminal};

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// One JSON object a line: check, status (ok, warn or fail) and detail
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: PlaceFlags,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Ok,
    Warn,
    Fail,
}

/// How one part of the set-up stands.
#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub(crate) check: &'static str,
    pub(crate) status: Status,
    pub(crate) detail: String,
}

impl Finding {
    fn new(check: &'static str, (status, detail): (Status, String)) -> Self {
        Self { check, status, detail }
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let status = match self.status {
            Status::Ok => "ok",
            Status::Warn => "warn",
            Status::Fail => "FAIL",
        };
        write!(f, "{status:<5}{:<11}{}", self.check, self.detail.replace('\n', "\n                "))
    }
}

pub(crate) async fn run(Flags { json, place }: Flags) -> Result<Exit, Failure> {
    place::directory(place.cwd.as_deref())?;
    let findings = match Place::chosen(&AuthorityFlags { place, ..AuthorityFlags::default() }, Saving::On) {
        Ok(place) => examine(&place).await,
        Err(failure) => vec![Finding::new("settings", (Status::Fail, failure.message))],
    };
    let line =
        |finding: &Finding| if json { serde_json::json!(finding).to_string() } else { finding.to_string() };
    terminal::print_lines(findings.iter().map(line))?;
    Ok(if findings.iter().any(|finding| finding.status == Status::Fail) { Exit::Failed } else { Exit::Done })
}

/// Contacts nothing but a local model server.
pub(crate) async fn examine(place: &Place) -> Vec<Finding> {
    let files: Vec<_> =
        place.options.settings.layers().iter().map(|layer| layer.path.display().to_string()).collect();
    let files = if files.is_empty() { "no files, so the defaults hold".into() } else { files.join(", ") };
    let mut findings = vec![Finding::new("settings", (Status::Ok, files))];
    findings.extend(
        place.warnings().into_iter().map(|warning| Finding::new("settings", (Status::Warn, warning))),
    );
    for strays in Stray::all(place.options.settings.layers()).chunk_by(|one, next| one.file == next.file) {
        let keys =
            Vec::from_iter(strays.iter().map(|stray| stray.path.escape_debug().to_string())).join(", ");
        let detail = format!("unknown keys in {}: {keys}", strays[0].file.display());
        findings.push(Finding::new("settings", (Status::Warn, detail)));
    }
    findings.extend(
        place
            .problems()
            .iter()
            .map(|problem| Finding::new("extensions", (Status::Warn, problem.to_string()))),
    );
    findings.extend([
        Finding::new("home", home(&place.options.home)),
        Finding::new("model", model(place).await),
        Finding::new("bash", program("bash", Status::Fail, "No command can run without it")),
        Finding::new("git", program("git", Status::Warn, "Worktrees and Shield need it")),
        Finding::new("sandbox", sandbox(place).await),
        Finding::new("shield", shield(&place.options)),
        Finding::new("secrets", secrets(&place.options)),
    ]);
    findings.extend(
        place.options.mcp_servers().all.iter().map(|server| Finding::new("mcp", crate::mcp::examine(server))),
    );
    if place.authority.permissions().sandbox.enabled {
        findings.push(Finding::new("network", network(place).await));
    }
    findings
}

fn home(home: &Path) -> (Status, String) {
    let existing = home.ancestors().find(|folder| folder.exists()).unwrap_or(home);
    match tempfile::tempfile_in(existing) {
        Ok(_) => (Status::Ok, home.display().to_string()),
        Err(error) => (
            Status::Fail,
            format!("cannot write in {}: {error}. Set DROVER_HOME to another folder", existing.display()),
        ),
    }
}

async fn model(place: &Place) -> (Status, String) {
    match models::choose(&place.options, place.options.settings.main.model.as_deref(), None, None).await {
        Ok(models) => {
            let places = models.iter().map(|model| format!("{} at {}", model.name(), model.base_url()));
            (Status::Ok, format!("{}; no request was made", Vec::from_iter(places).join(", ")))
        }
        Err(failure) => (Status::Fail, failure.message),
    }
}

fn program(name: &str, without: Status, why: &str) -> (Status, String) {
    match Command::new(name).arg("--version").stdin(Stdio::null()).output() {
        Ok(output) => {
            (Status::Ok, String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or(name).into())
        }
        Err(error) => (without, format!("cannot run it: {error}. {why}")),
    }
}

async fn sandbox(place: &Place) -> (Status, String) {
    match place.authority.sandbox().await {
        SandboxState::Full => (Status::Ok, "commands are confined".into()),
        SandboxState::Off => {
            (Status::Warn, "`sandbox.enabled` is false, so commands run with all your rights".into())
        }
        SandboxState::Weak { reason, remedy } => {
            (Status::Warn, format!("it is weaker than usual. {reason} {remedy}"))
        }
        SandboxState::Absent { reason, remedy } => {
            (Status::Fail, format!("it cannot start. {reason} {remedy}"))
        }
    }
}

fn shield(options: &Options) -> (Status, String) {
    if !options.settings.shield.is_enabled() {
        return (Status::Warn, "`enableDroidShield` is false, so commits and pushes are not scanned".into());
    }
    let mut detail = "commits and pushes are scanned".to_owned();
    for kind in GateKind::BOTH {
        let Some(gate) = options.settings.shield.gate(kind) else { continue };
        if let Err(reason) = ModelGate::new(kind, &gate.model, options) {
            return (Status::Fail, format!("`shield.{}` cannot be used: {reason}", kind.name()));
        }
        detail += &format!("; the {} gate asks {}", kind.name(), gate.model);
    }
    (Status::Ok, detail)
}

fn secrets(options: &Options) -> (Status, String) {
    let known = options.secrets.now();
    match known.problems.is_empty() {
        true => (Status::Ok, format!("{} stored", known.names().count())),
        false => (Status::Fail, known.problems.join("\n")),
    }
}

async fn network(place: &Place) -> (Status, String) {
    let allowed = &place.authority.permissions().sandbox.domains;
    let registries = drover_sandbox::registries(place.workspace.root()).await;
    let mut closed: Vec<_> = registries.iter().map(|registry| registry.host.as_str()).collect();
    closed.retain(|host| !allowed.iter().any(|pattern| pattern.matches(host)));
    closed.sort_unstable();
    closed.dedup();
    let count = format!("{} entries in `sandbox.network.allowedDomains`", allowed.len());
    match closed.join(",").as_str() {
        "" => (Status::Ok, count),
        hosts => (
            Status::Ok,
            format!("{count}. Your package managers will ask; a headless run needs --allow-domain {hosts}"),
        ),
    }
}
