//! `drover review`: chooses what to review and where, and prints or posts the result.

pub(crate) mod audit;

use std::path::{Path, PathBuf};

use drover_engine::Saving;
use drover_flow::{Flow, Git, Halt};
use drover_review::forge::{self, Forge, Pull};
use drover_review::memory::{self, Memory};
use drover_review::{Change, Priority, Report, Review, Subject, ci};
use tokio_util::sync::CancellationToken;

use crate::args::{AuthorityFlags, PlaceFlags};
use crate::exit::{Exit, Failure};
use crate::place::{self, Place};
use crate::secrets::keys_mask;
use crate::staff::{self, Staff};
use crate::{flows, interrupts, terminal};

const CLIENT: &str = "review";
/// The last report, in which `dismiss` looks a finding up.
const LAST: &str = "last.json";

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Flags {
    #[command(subcommand)]
    command: Option<Command>,
    /// Review what this branch has added since it left BRANCH [default: uncommitted work]
    #[arg(long, value_name = "BRANCH", group = "subject")]
    base: Option<String>,
    /// Review one commit
    #[arg(long, value_name = "COMMIT", group = "subject")]
    commit: Option<String>,
    /// Review this pull or merge request of the remote `origin`
    #[arg(long, value_name = "NUMBER", group = "subject")]
    pr: Option<u64>,
    /// Post what is new as one review, with inline comments
    #[arg(long, requires = "pr", conflicts_with_all = ["base", "commit", "deep"])]
    post: bool,
    /// Look for security weaknesses, in place of ordinary defects
    #[arg(long)]
    security: bool,
    /// With --security, audit every file of the last commit, as a mission
    #[arg(long, requires = "security", group = "subject")]
    deep: bool,
    /// With --deep, how many agents work at once [default: 4]
    #[arg(long, value_name = "N", requires = "deep", conflicts_with_all = ["base", "commit", "pr"], value_parser = clap::value_parser!(u16).range(1..=64))]
    parallel: Option<u16>,
    /// What to pay most attention to
    #[arg(long, value_name = "TEXT")]
    focus: Option<String>,
    /// The form of stdout
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output_format: Format,
    /// Short for `-o json`
    #[arg(long, conflicts_with = "output_format")]
    json: bool,
    /// Exit 1 on a finding of this priority, P0 to P3, or a more urgent one
    #[arg(long, value_name = "PRIORITY")]
    fail_on: Option<Priority>,
    /// Start again, though this review was begun or finished before
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    place: PlaceFlags,
    #[command(flatten)]
    staff: Staff,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Note in .drover/review.md that a finding is not to come up again
    Dismiss {
        /// The finding's id
        id: String,
        /// Why, for later reviewers
        reason: String,
    },
    /// Write a CI job that reviews each pull request
    Install {
        /// The GitHub repository of drover's source that CI builds, at a commit or tag
        #[arg(long, value_name = "OWNER/REPO@REF")]
        from: String,
        /// PROVIDER/ID
        #[arg(short, long)]
        model: String,
        /// Have it look for security weaknesses
        #[arg(long)]
        security: bool,
        /// Write it for GitLab [default: if the host of `origin` has that word in it]
        #[arg(long)]
        gitlab: bool,
    },
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

pub(crate) async fn run(mut flags: Flags) -> Result<Exit, Failure> {
    let git = Git::new(flows::repository(&place::directory(flags.place.cwd.as_deref())?)?);
    let folder = folder_of(&git)?;
    match flags.command.take() {
        Some(Command::Dismiss { id, reason }) => dismiss(&git, &folder, &id.to_ascii_lowercase(), &reason),
        Some(Command::Install { from, model, security, gitlab }) => {
            install(&git, &from, &model, security, gitlab).await
        }
        None => {
            let fail_on = flags.fail_on;
            let report = review(flags, &git, &folder).await?;
            if report.is_cut_short() {
                return Err(staff::resumable(Halt::Budget));
            }
            let fails = report.findings.iter().any(|finding| Some(finding.priority) <= fail_on);
            Ok(if fails || !report.is_complete() { Exit::Failed } else { Exit::Done })
        }
    }
}

async fn review(mut flags: Flags, git: &Git, folder: &Path) -> Result<Report, Failure> {
    let authority = AuthorityFlags { place: std::mem::take(&mut flags.place), ..AuthorityFlags::default() };
    let (place, stop) = (Place::chosen(&authority, Saving::On)?, interrupts::watch()?);
    place.warn();
    let format = if flags.json { Format::Json } else { flags.output_format };
    if flags.deep {
        return print(audit::start(flags, (&place, &authority), &stop).await?, format);
    }
    if flags.staff.max_budget_usd.is_some() {
        flags.staff.seat(&place).await?;
    }
    let pull = match flags.pr {
        Some(number) => Some(until(&stop, Pull::open(git, number, &forge_variable, terminal::note)).await?),
        None => None,
    };
    let poster = pull.as_ref().filter(|_| flags.post);
    poster.map(Pull::check_token).transpose().map_err(Failure::usage)?;
    let subject = match (&pull, flags.base, flags.commit) {
        (Some(pull), ..) => pull.subject(),
        (_, Some(base), _) => Subject::Branch { base, head: "HEAD".into() },
        (.., Some(commit)) => Subject::Commit(commit),
        _ => Subject::Uncommitted,
    };
    // The diff goes into a prompt, so it obeys the rules on reading.
    let may_read = flows::readable(&place);
    let mut change = Change::read(git, &subject, &may_read).await.map_err(Failure::usage)?;
    change.pull_request = pull.as_ref().map(|pull| pull.said.clone());
    if change.is_empty() {
        let advice = if subject == Subject::Uncommitted {
            " For committed work, give --base or --commit."
        } else {
            ""
        };
        terminal::note(&format!("There is nothing to review.{advice}"));
        return print(Report::of(&change), format);
    }
    let memory = Memory::read(git, pull.as_ref().map(|pull| pull.base.as_str()), flags.security).await?;
    let mask = keys_mask();
    let review = Review {
        change: &change,
        memory: &memory,
        security: flags.security,
        focus: flags.focus.as_deref().unwrap_or_default(),
        model: flags.staff.model,
        effort: flags.staff.reasoning_effort,
        tags: Vec::from_iter(pull.is_some().then(|| drover_engine::UNINSTRUCTED_TAG.into())),
        tell: &|news| terminal::note(&mask.text(&news)),
    };
    let own = folder.join(review.key());
    if flags.fresh && !Flow::is_running(&own) {
        let _ = std::fs::remove_dir_all(&own);
    }
    let flow = Flow::open(&own, flags.staff.max_budget_usd, &stop).await?;
    let tree = match &change.head {
        Some(head) => {
            let tree = git.tree(&own.join("tree")).await?;
            tree.reset(head).await?;
            flows::hide_forbidden(&place, &tree).await?;
            Some(tree)
        }
        None => None,
    };
    let dir: PathBuf = tree.as_ref().map_or(git.dir(), |tree| tree.path()).into();
    let (crew, daemon) = flows::crew(&place, &authority, CLIENT).await?;
    let report = review.run(&crew, &flow, &dir).await;
    daemon.shut_down().await;
    if let Some(tree) = tree {
        tree.remove().await;
    }
    let mut report = report.map_err(staff::resumable)?;
    keep(&mut report, folder)?;
    // First, since the forge may refuse.
    let report = print(report, format)?;
    if let Some(pull) = poster {
        let count = until(&stop, pull.post(&change, &report)).await?;
        terminal::note(&if count == 0 {
            "There is nothing new to post.".into()
        } else {
            format!("Posted {count} comment(s).")
        });
    }
    Ok(report)
}

fn print(report: Report, format: Format) -> Result<Report, Failure> {
    let text = match format {
        Format::Text => report.to_string(),
        Format::Json => serde_json::json!(report).to_string(),
        Format::Sarif => format!("{:#}", report.sarif()),
    };
    terminal::print_lines([text]).map(|_| report)
}

/// Holds the repository's journals.
fn folder_of(git: &Git) -> Result<PathBuf, Failure> {
    Ok(place::home()?.join("reviews").join(drover_review::digest([&*git.dir().to_string_lossy()])))
}

fn keep(report: &mut Report, folder: &Path) -> Result<(), Halt> {
    mask_keys(report);
    let last = folder.join(LAST);
    std::fs::write(&last, serde_json::json!(report).to_string()).map_err(Halt::at(&last))
}

/// A file of the repository may hold a key, and what a reviewer writes may be published.
fn mask_keys(report: &mut Report) {
    let mask = keys_mask();
    report.texts().for_each(|text| *text = mask.text(text).into_owned());
}

/// For a wait on a forge.
async fn until<T>(stop: &CancellationToken, work: impl Future<Output = Result<T, Halt>>) -> Result<T, Halt> {
    stop.run_until_cancelled(work).await.unwrap_or(Err(Halt::Interrupted))
}

/// From the environment, or from `drover secrets set`.
pub(crate) fn forge_variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .or_else(|| place::secrets().now().named_in(&format!("${name}")).pop().map(|(_, value)| value))
}

fn dismiss(git: &Git, folder: &Path, id: &str, reason: &str) -> Result<Exit, Failure> {
    if !memory::is_id(id) {
        return Err(Failure::usage(format!("{id} is no finding's id, which is ten hex digits")));
    }
    let last =
        std::fs::read(folder.join(LAST)).ok().and_then(|bytes| serde_json::from_slice::<Report>(&bytes).ok());
    let finding = last.iter().flat_map(|report| &report.findings).find(|finding| finding.id == id);
    memory::dismiss(git.dir(), id, finding, reason)?;
    let what = finding.map_or_else(
        || format!("{id}, which your last review did not have,"),
        |it| format!("\"{}\"", it.title),
    );
    terminal::print_lines([format!("Dismissed {what} in {}. Commit that file to share it.", memory::FILE)])
}

async fn install(git: &Git, from: &str, model: &str, security: bool, gitlab: bool) -> Result<Exit, Failure> {
    let source = from.split_once('@').filter(|(repository, _)| repository.split('/').count() == 2);
    let source = source.ok_or_else(|| Failure::usage("--from must be OWNER/REPO@REF"))?;
    let key = model.split_once('/').and_then(|(provider, _)| drover_model::key_variables_of(provider).next());
    let key =
        key.ok_or_else(|| Failure::usage("--model must be PROVIDER/ID, of a provider that takes a key"))?;
    let origin = git.run(&["config", "--get", "remote.origin.url"]).await.unwrap_or_default();
    let (forge, next) =
        match gitlab || forge::locate(&origin).is_some_and(|(host, _)| host.contains("gitlab")) {
            true => (
                Forge::GitLab,
                format!("Include it in .gitlab-ci.yml, and set the masked variables {key} and GITLAB_TOKEN"),
            ),
            false => (Forge::GitHub, format!("Commit it, and add the repository secret {key}")),
        };
    let (name, text) = ci::Job { forge, source, model, key, security }.file().map_err(Failure::usage)?;
    let path = git.dir().join(name);
    if path.is_symlink() || std::fs::read(&path).is_ok_and(|old| old != text.as_bytes()) {
        return Err(Failure::usage(format!("{name} exists, and differs. Delete it first")));
    }
    let written =
        std::fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| std::fs::write(&path, text));
    written.map_err(Halt::at(&path))?;
    terminal::print_lines([format!("Wrote {name}. {next}.")])
}
