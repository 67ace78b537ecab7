//! `drover shield`: looks for secrets in files and changes.

mod calibrate;

use std::path::PathBuf;

use drover_engine::Options;
use drover_engine::shield::{self, Review};
use drover_shield::{ALLOW_MARK, Baseline, Finding, repository_root};

use crate::args::PlaceFlags;
use crate::exit::{Exit, Failure};
use crate::{place, terminal};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Report secrets with their values masked. Exits 1 if there are any, so it serves as a pre-commit hook
    Scan {
        /// One JSON object a finding: path, line, rule, masked and fingerprint
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Accept what a scan finds now, by adding it to .drover/shield-baseline.txt
    Baseline(Target),
    /// Pick the model gates' thresholds on labelled lines, held out by repository
    Calibrate(calibrate::Flags),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Target {
    /// A file or folder [default: the working directory; with --staged, the whole repository]
    path: Option<PathBuf>,
    /// Only the lines that the next commit adds
    #[arg(long)]
    staged: bool,
    #[command(flatten)]
    place: PlaceFlags,
}

/// What a scan found, with paths from `root`.
struct Scan {
    root: PathBuf,
    findings: Vec<Finding>,
}

pub(crate) async fn run(command: Command) -> Result<Exit, Failure> {
    match command {
        Command::Scan { json, target } => {
            let Scan { findings, .. } = scan(target).await?;
            let line = |finding: &Finding| {
                if json { serde_json::json!(finding).to_string() } else { finding.to_string() }
            };
            terminal::print_lines(findings.iter().map(line))?;
            if !findings.is_empty() && !json {
                terminal::note(&format!(
                    "{} finding(s). To accept one that is no secret, put {ALLOW_MARK} on its line, or run \
                    `drover shield baseline` on its file.",
                    findings.len()
                ));
            }
            Ok(if findings.is_empty() { Exit::Done } else { Exit::Failed })
        }
        Command::Baseline(target) => {
            let Scan { root, findings } = scan(target).await?;
            let (stored, accepted): (Vec<_>, Vec<_>) =
                findings.into_iter().partition(Finding::is_stored_secret);
            let path = root.join(Baseline::PATH);
            if !accepted.is_empty() {
                Baseline::accept(&root, &accepted)
                    .map_err(|error| Failure::runtime(format!("cannot write {}: {error}", path.display())))?;
            }
            terminal::print_lines(&accepted)?;
            terminal::note(&format!("Added {} finding(s) to {}.", accepted.len(), path.display()));
            stored.iter().for_each(|finding| {
                terminal::note(&format!("A stored secret cannot be accepted: {finding}"))
            });
            Ok(if stored.is_empty() { Exit::Done } else { Exit::Failed })
        }
        Command::Calibrate(flags) => calibrate::run(flags).await,
    }
}

/// Every failure is one of usage, so that exit code 1 means findings and nothing else.
async fn scan(Target { path, staged, place }: Target) -> Result<Scan, Failure> {
    let dir = place::directory(place.cwd.as_deref())?;
    let options = options(&place)?;
    let real = |path: PathBuf| path.canonicalize().map_err(|error| Failure::unreadable(&path, error));
    let path = path.map(real).transpose()?;
    let start = path.as_ref().unwrap_or(&dir);
    let root = match repository_root(start) {
        Some(root) => root,
        None if staged => {
            return Err(Failure::usage(format!(
                "{} is not in a git repository. Drop --staged",
                start.display()
            )));
        }
        None if start.starts_with(&dir) => &dir,
        None => start.ancestors().find(|folder| folder.is_dir()).unwrap_or(start),
    };
    let (baseline, mut candidates) = (Baseline::load(root).map_err(Failure::usage)?, Vec::new());
    let sink = &mut |passage| candidates.extend(shield::scan(&options, &baseline, &passage));
    let mut warnings = options.secrets.now().problems.clone();
    if staged {
        drover_shield::staged(root, path.as_deref(), sink)
            .map_err(|error| Failure::usage(format!("cannot read the staged changes: {error}")))?;
    } else {
        let skipped = drover_shield::files(start, root, sink);
        if let Some(reason) = skipped.first().filter(|_| !start.is_dir()) {
            return Err(Failure::usage(format!("cannot scan {reason}")));
        }
        warnings.extend(skipped.iter().map(|reason| format!("skipped {reason}")));
    }
    let Review { findings, notes, .. } = shield::review(&options, candidates).await;
    warnings.iter().chain(&notes).for_each(|warning| terminal::note(&format!("warning: {warning}")));
    Ok(Scan { root: root.into(), findings })
}

fn options(flags: &PlaceFlags) -> Result<Options, Failure> {
    let settings = place::settings(&place::directory(flags.cwd.as_deref())?, flags)?;
    let mut keys = settings.withheld.iter().flat_map(|withheld| withheld.keys());
    if keys.any(|key| key.eq_ignore_ascii_case("shield")) {
        terminal::note(
            "warning: this project is not trusted, so its `shield` settings are left out. See `drover policy trust`",
        );
    }
    place::options(settings, None)
}
