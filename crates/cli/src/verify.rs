//! `drover verify`, `qa-test` and `demo`: an agent uses the real program, and drover keeps the evidence.

use std::fmt::Display;
use std::path::PathBuf;

use drover_engine::{Saving, Store};
use drover_flow::{Git, Halt, Tree};
use drover_protocol::{Autonomy, Outcome};
use drover_tools::Film;
use drover_verify::demo::{Demo, Script, Sides, Take};
use drover_verify::{Bench, Verdict};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::args::AuthorityFlags;
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::staff::{Job, Staff};
use crate::{flows, interrupts, terminal};

#[derive(Debug, clap::Args)]
pub(crate) struct Verify {
    /// What is said to be true of the program
    #[arg(value_parser = words)]
    claim: String,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Test {
    /// The program, page or feature to test
    #[arg(value_parser = words)]
    target: String,
    /// What to do, and what should come of it (repeatable) [default: the agent chooses]
    #[arg(long, value_name = "TEXT", value_parser = words)]
    step: Vec<String>,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Show {
    /// What to show
    #[arg(default_value = "What the change does")]
    what: String,
    /// Compare with where this branch left BRANCH [default: the last commit, or its parent if nothing is uncommitted]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Debug, clap::Args)]
struct Manner {
    /// One JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    staff: Staff,
    #[command(flatten)]
    authority: AuthorityFlags,
}

/// What all three work with.
struct Site {
    manner: Manner,
    place: Place,
    store: Store,
    /// Under drover's home, where no command in the sandbox can write.
    folder: PathBuf,
    stop: CancellationToken,
}

pub(crate) async fn verify(Verify { claim, manner }: Verify) -> Result<Exit, Failure> {
    let site = Site::open(manner)?;
    let (found, usd) = site.run(("verify", &claim), async |bench| bench.verify(&claim).await).await?;
    site.print(&found, usd, found.verdict == Verdict::Confirmed)
}

pub(crate) async fn test(Test { target, step, manner }: Test) -> Result<Exit, Failure> {
    let site = Site::open(manner)?;
    let (trial, usd) = site
        .run(("qa-test", &format!("{target} {}", step.join(" "))), async |bench| {
            bench.test(&target, &step).await
        })
        .await?;
    site.print(&trial, usd, trial.has_passed())
}

pub(crate) async fn demo(Show { what, base, manner }: Show) -> Result<Exit, Failure> {
    let site = Site::open(manner)?;
    let git = Git::new(flows::repository(site.place.workspace.dir())?);
    let sides = Sides::find(&git, base.as_deref()).await.map_err(Failure::usage)?;
    let (old, new) = (stage(&site.place, "demo-base").await?, stage(&site.place, "demo-candidate").await?);
    let work = async |mut bench: Bench<'_>| {
        sides.lay_out_candidate(&new).await?;
        flows::hide_forbidden(&site.place, &new).await?;
        bench.role.dir = new.path().into();
        let script = bench.write_script(&what, &sides).await?;
        old.reset(&sides.base).await?;
        sides.lay_out_candidate(&new).await?;
        // In turn, since both may want the same port.
        let base = site.play(&script, &old, "base").await?;
        let candidate = site.play(&script, &new, "candidate").await?;
        Ok(Demo { script, base, candidate, folder: site.folder.clone() })
    };
    let made = site.run(("demo", &what), work).await;
    old.remove().await;
    new.remove().await;
    let (demo, usd) = made?;
    site.print(&demo, usd, demo.holds())
}

impl Site {
    fn open(mut manner: Manner) -> Result<Self, Failure> {
        let flags = &mut manner.authority;
        flags.auto = flags.auto.or(Some(Autonomy::Medium));
        let place = Place::chosen(flags, Saving::On)?;
        place.warn();
        if place.authority.level() < Autonomy::Medium {
            return Err(Failure::usage(
                "this builds and runs the program, which needs medium autonomy or more",
            ));
        }
        let name = format!("{}-{}", jiff::Zoned::now().strftime("%Y%m%d-%H%M%S"), std::process::id());
        let (store, folder) =
            (Store::new(&place.options.home), place.options.home.join("evidence").join(name));
        Ok(Self { manner, place, store, folder, stop: interrupts::watch()? })
    }

    async fn run<T>(
        &self,
        name: (&str, &str),
        work: impl AsyncFnOnce(Bench<'_>) -> Result<T, Halt>,
    ) -> Result<(T, f64), Failure> {
        let work = async |Job { crew, flow, mut role }: Job<'_>| {
            role.dir = self.place.workspace.dir().into();
            work(Bench { crew, flow, role, store: &self.store, folder: &self.folder, tell: terminal::note })
                .await
        };
        self.manner.staff.run(name, (&self.place, &self.manner.authority), &self.stop, work).await
    }

    async fn play(&self, script: &Script, tree: &Tree, side: &str) -> Result<Take, Halt> {
        terminal::note(&format!("Recording the {side}"));
        let (film, results) = film(script, tree, (&self.place, &self.manner.authority), &self.stop).await?;
        let mut failures = results.iter().filter(|(outcome, _)| *outcome != Outcome::Ok);
        if let Some((_, text)) = failures.next() {
            terminal::note(&format!("Its first step to fail gave:\n{}", drover_flow::tail(text, 500)));
        }
        let files = drover_verify::record(&film, &self.folder, side, terminal::note).await?;
        Ok(script.take(&results, files))
    }

    fn print(
        &self,
        result: &(impl Display + Serialize),
        cost_usd: f64,
        holds: bool,
    ) -> Result<Exit, Failure> {
        let mut value = serde_json::to_value(result).map_err(Failure::runtime)?;
        value["cost_usd"] = cost_usd.into();
        terminal::print_lines([if self.manner.json { value.to_string() } else { result.to_string() }])?;
        Ok(if holds { Exit::Done } else { Exit::Failed })
    }
}

/// A worktree to play a script in.
pub(crate) async fn stage(place: &Place, name: &str) -> Result<Tree, Halt> {
    let root = place.workspace.root();
    let trees = place.workspace.resolve(place.options.worktree_folder(root));
    Git::new(root)
        .tree(&trees.join(format!("{}-{name}", root.file_name().unwrap_or_default().display())))
        .await
}

/// Takes the script's calls through a gate, under the settings of the user's own checkout.
pub(crate) async fn film(
    script: &Script,
    tree: &Tree,
    (origin, flags): (&Place, &AuthorityFlags),
    stop: &CancellationToken,
) -> Result<(Film, Vec<(Outcome, String)>), Halt> {
    flows::hide_forbidden(origin, tree).await?;
    let (dir, mut settings) = (tree.path(), origin.options.settings.clone());
    settings.job_handover = Some(flows::NO_HANDOVER);
    let place = Place::new(dir.canonicalize().map_err(Halt::at(dir))?, flags, settings, Saving::On);
    let place = place.map_err(|failure| Halt::Broken(failure.message))?;
    Film::start(&place.workspace);
    let results = flows::perform(&place, &script.calls(), stop).await?;
    if stop.is_cancelled() {
        return Err(Halt::Interrupted);
    }
    Ok((Film::finish(&place.workspace), results))
}

fn words(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("it is empty")
}
