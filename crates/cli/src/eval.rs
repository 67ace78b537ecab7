//! `drover eval`: mines tasks from the repository's history, runs them by variants, and reports.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use drover_config::Settings;
use drover_engine::{Saving, is_auto};
use drover_eval::{Lab, Miner, Report, Suite, Variant};
use drover_flow::{Flow, Git, Halt};
use drover_model::Model;
use drover_protocol::Autonomy;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::args::{AuthorityFlags, dollars};
use crate::exit::{Exit, Failure};
use crate::place::{self, Place};
use crate::{flows, interrupts, models, terminal};

/// What these sessions are counted under.
pub(crate) const CLIENT: &str = "eval";
const FOLDER: &str = ".drover/evals";

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Turn commits into tasks: a request, and the tests that fail before the commit and pass after it
    Mine {
        /// The commits to look through, as for `git log`
        #[arg(default_value = "HEAD")]
        range: String,
        /// Runs a test file, which {} stands for. Without {}, it runs them all
        #[arg(long, value_name = "COMMAND")]
        test: String,
        /// Makes a fresh checkout ready (repeatable)
        #[arg(long, value_name = "COMMAND")]
        setup: Vec<String>,
        /// Stop after this many new tasks
        #[arg(long, value_name = "N", default_value = "20")]
        limit: usize,
        /// The model that words the requests
        #[arg(short, long)]
        model: Option<String>,
        #[command(flatten)]
        work: Work,
    },
    /// Run each task with each variant. What has been run is not run again
    Run {
        /// A variant that is just this model (repeatable)
        #[arg(short, long)]
        model: Vec<String>,
        /// A JSON object of variants, by name
        #[arg(long, value_name = "PATH")]
        variants: Option<PathBuf>,
        /// Run only this task (repeatable)
        #[arg(long, value_name = "ID")]
        task: Vec<String>,
        /// How often each is run
        #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
        repeats: u32,
        /// How many run at once
        #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u16).range(1..=64))]
        parallel: u16,
        /// The most replies on one task
        #[arg(long, value_name = "N", default_value = "100", value_parser = clap::value_parser!(u32).range(1..))]
        max_turns: u32,
        /// Have this model score each diff against the real one too
        #[arg(long, value_name = "MODEL")]
        judge: Option<String>,
        #[command(flatten)]
        work: Work,
    },
    /// Compare the variants: pass rate, cost, tokens and time, and whether a difference is noise
    Report {
        /// The variant that the others are compared with [default: the first of the latest run]
        #[arg(long, value_name = "NAME")]
        baseline: Option<String>,
        /// Also write a page with charts
        #[arg(long, value_name = "PATH")]
        html: Option<PathBuf>,
        /// Print the table that `router sweep` reads
        #[arg(long, conflicts_with = "json")]
        table: bool,
        /// One JSON object a line
        #[arg(long)]
        json: bool,
        /// The folder of tasks and results [default: .drover/evals]
        #[arg(long, value_name = "PATH")]
        suite: Option<PathBuf>,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Work {
    /// The folder of tasks and results [default: .drover/evals]
    #[arg(long, value_name = "PATH")]
    suite: Option<PathBuf>,
    /// Stop once this run has cost this much (exit 3)
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_budget_usd: Option<f64>,
    #[command(flatten)]
    authority: AuthorityFlags,
}

/// What mining and running both start with.
struct Ground {
    place: Place,
    suite: Suite,
    flow: Flow,
    repository: Git,
    shelf: PathBuf,
    /// Where the real changes and earlier attempts could be read.
    hidden: Vec<PathBuf>,
}

pub(crate) async fn run(command: Command) -> Result<Exit, Failure> {
    let tell = &|news: String| terminal::note(&terminal::one_line(&news));
    match command {
        Command::Mine { range, test, setup, limit, model, work } => {
            let ground = Ground::new(&work, "mining").await?;
            // A test that cannot run where the agent does must show that now.
            let place = ground.blinded(&Variant::default(), &work.authority)?;
            let Ground { suite, flow, repository, shelf, .. } = ground;
            let listed = repository.run(&["rev-list", "--no-merges", "--end-of-options", &range, "--"]).await;
            let (commits, (crew, daemon)) =
                (listed.map_err(Failure::usage)?, flows::crew(&place, &work.authority, CLIENT).await?);
            let miner =
                Miner { suite: &suite, repository, shelf, crew: &crew, flow: &flow, model, setup, test };
            let found = miner.mine(&commits.lines().collect::<Vec<_>>(), limit, tell).await;
            daemon.shut_down().await;
            let (found, all, file) = (found.map_err(halted)?, suite.tasks()?.len(), suite.tasks_file());
            terminal::print_lines([format!("{found} new task(s), and {all} in all, in {}", file.display())])?;
            Ok(if all == 0 { Exit::Failed } else { Exit::Done })
        }
        Command::Run { model, variants, task, repeats, parallel, max_turns, judge, work } => {
            let read =
                |path: &PathBuf| Variant::read(path).map_err(|reason| Failure::unreadable(path, reason));
            let mut variants = variants.as_ref().map_or(Ok(Vec::new()), read)?;
            variants.extend(model.into_iter().map(|name| Variant {
                model: Some(name.clone()),
                name,
                ..Variant::default()
            }));
            variants.extend(
                variants.is_empty().then(|| Variant { name: "default".into(), ..Variant::default() }),
            );
            let ground = Ground::new(&work, "running").await?;
            let mut tasks = ground.suite.tasks().map_err(Failure::usage)?;
            if tasks.is_empty() {
                return Err(Failure::usage("there are no tasks yet. `drover eval mine` finds some"));
            }
            if let Some(id) = task.iter().find(|id| tasks.iter().all(|own| own.id != **id)) {
                return Err(Failure::usage(format!(
                    "{} has no task {id}",
                    ground.suite.tasks_file().display()
                )));
            }
            tasks.retain(|own| task.is_empty() || task.contains(&own.id));
            if !ground.place.confines().await {
                terminal::note(
                    "warning: without the sandbox, a command can read the real change from your checkout",
                );
            }
            let (mut places, mut unpriced) = (Vec::new(), BTreeSet::new());
            for variant in &mut variants {
                let place = ground.blinded(variant, &work.authority)?;
                let pool = settle(variant, &place)
                    .await
                    .map_err(|failure| Failure::usage(format!("{}: {}", variant.name, failure.message)))?;
                unpriced.extend(pool.iter().filter(|it| !it.is_priced()).map(|it| it.name().to_owned()));
                places.push(place);
            }
            for name in unpriced {
                tell(format!(
                    "warning: {name} has no known price, so it counts as free unless its server reports costs"
                ));
            }
            let (mut crews, mut daemons, baseline) = (Vec::new(), Vec::new(), variants[0].name.clone());
            for (variant, place) in variants.into_iter().zip(places) {
                let (crew, daemon) = flows::crew(&place, &work.authority, CLIENT).await?;
                crews.push((variant, crew));
                daemons.push(daemon);
            }
            let Ground { suite, flow, repository, shelf, .. } = ground;
            let (parallel, max_turns) = (parallel.into(), Some(max_turns));
            let lab =
                Lab { suite: &suite, repository, shelf, flow: &flow, repeats, parallel, max_turns, judge };
            let ran = lab.run(&tasks, &crews, tell).await;
            futures_util::future::join_all(daemons.iter().map(|daemon| daemon.shut_down())).await;
            ran.map_err(halted)?;
            terminal::print_lines([Report::of(&suite, Some(&baseline))?.to_string().trim_end()])
        }
        Command::Report { baseline, html, table, json, suite } => {
            let suite = suite_at(suite.as_deref(), &drover_host::git::root_of(&place::directory(None)?))?;
            let report =
                suite.tasks_file().exists().then(|| Report::of(&suite, baseline.as_deref())).transpose();
            let report = report.map_err(Failure::usage)?.filter(|report| !report.rows.is_empty());
            let report = report
                .ok_or_else(|| Failure::usage("there are no results yet. `drover eval run` makes some"))?;
            if let Some(path) = html {
                std::fs::write(&path, report.page()).map_err(Halt::at(&path))?;
            }
            match () {
                () if table => terminal::print_lines(report.table()),
                () if json => terminal::print_lines(report.rows.iter().map(|row| json!(row))),
                () => terminal::print_lines([report.to_string().trim_end()]),
            }
        }
    }
}

impl Ground {
    async fn new(work: &Work, name: &str) -> Result<Self, Failure> {
        let place = Place::chosen(&work.authority, Saving::On)?;
        place.warn();
        if place.authority.level() < Autonomy::Medium {
            return Err(Failure::usage(
                "evals run your tests, so they need `--auto medium` or `--auto high`",
            ));
        }
        let (root, repository) = (place.workspace.root(), Git::new(place.workspace.root()));
        repository
            .commit("HEAD")
            .await
            .map_err(|_| Failure::usage("evals need a git repository with commits"))?;
        let suite = suite_at(work.suite.as_deref(), root)?;
        let flow =
            open(&suite.folder.join("progress").join(name), work.max_budget_usd, &interrupts::watch()?)
                .await?;
        let _ = std::fs::write(suite.folder.join("progress/.gitignore"), "*\n");
        let (common, trees) = (
            repository.run(&["rev-parse", "--path-format=absolute", "--git-common-dir"]).await?,
            repository.run(&["worktree", "list", "--porcelain"]).await?,
        );
        let trees = trees.lines().filter_map(|line| line.strip_prefix("worktree ")).map(PathBuf::from);
        let own = [root.into(), common.into(), suite.folder.clone(), place.options.home.join("sessions")];
        let hidden: Vec<_> = trees.chain(own).collect();
        let mut shelf = place.workspace.resolve(place.options.worktree_folder(root));
        while hidden.iter().any(|path| shelf.starts_with(path)) && shelf.pop() {}
        Ok(Self { place, suite, flow, repository, shelf, hidden })
    }

    /// A place with the variant's settings, where what is hidden cannot be read.
    fn blinded(&self, variant: &Variant, flags: &AuthorityFlags) -> Result<Place, Failure> {
        let hidden: Vec<_> = self.hidden.iter().map(|path| drover_sandbox::literal(path)).collect();
        let settings =
            unaided(&self.place)?.with("the eval", json!({"sandbox": {"filesystem": {"denyRead": hidden}}}));
        let (named, own) = (format!("the variant {}", variant.name), Value::Object(variant.settings.clone()));
        let settings = settings.and_then(|settings| settings.with(&named, own)).map_err(Failure::usage)?;
        Place::new(self.place.workspace.root().into(), flags, settings, Saving::On)
    }
}

/// The settings of `place`, with no failover, by which one model would get the credit for another's work.
pub(crate) fn unaided(place: &Place) -> Result<Settings, Failure> {
    place.options.settings.clone().with("the eval", json!({"fallbackModels": false})).map_err(Failure::usage)
}

/// Fills in what the variant leaves to the settings, so that its results lapse when those change. What is wrong with
/// it shows here, before anything is paid for. Gives the models that it may use.
async fn settle(variant: &mut Variant, place: &Place) -> Result<Vec<Model>, Failure> {
    let usual = &place.options.settings.main;
    let name = variant.model.as_deref().or(usual.model.as_deref());
    let pool = models::choose(&place.options, name, None, None).await?;
    variant.model = Some(name.filter(|name| is_auto(name)).unwrap_or(pool[0].name()).into());
    variant.reasoning_effort = variant.reasoning_effort.or(usual.effort);
    variant.profile.as_deref().map(models::profile).transpose().map(|_| pool)
}

fn halted(halt: Halt) -> Failure {
    let Failure { exit, message } = halt.into();
    Failure {
        exit,
        message: format!("{}\nWhat is finished is kept, and the same command goes on.", message.trim_end()),
    }
}

/// A suite is run again and again, so its budget is for this run alone.
async fn open(folder: &Path, budget_usd: Option<f64>, stop: &CancellationToken) -> Result<Flow, Failure> {
    let earlier = Flow::open(folder, None, stop).await?.cost_usd();
    Ok(Flow::open(folder, budget_usd.map(|usd| usd + earlier), stop).await?)
}

fn suite_at(chosen: Option<&Path>, root: &Path) -> Result<Suite, Failure> {
    Ok(Suite { folder: chosen.map_or(Ok(root.join(FOLDER)), std::path::absolute).map_err(Failure::usage)? })
}
