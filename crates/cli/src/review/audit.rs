//! `review --security --deep`: a mission whose features are the parts of the last commit, and whose workers are the two passes.

use std::path::Path;

use drover_flow::{Flow, Git, Halt, Leash, Tree};
use drover_mission::{Casting, Charter, Found, Missions, Plan, Readers, Stored, Terms};
use drover_protocol::{MissionOrder, MissionState};
use drover_review::memory::Memory;
use drover_review::{Change, Report, Review, Subject, digest};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{CLIENT, Flags, folder_of, keep};
use crate::args::AuthorityFlags;
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::staff::Staff;
use crate::{flows, interrupts, mission, terminal};

const READERS: u16 = 4;
const TITLE: &str = "Security audit";

/// Part of the journal's format.
#[derive(Serialize, Deserialize)]
struct Reading {
    focus: String,
    /// Names the folder that has its steps. The same audit has the same key.
    key: String,
}

/// The commit, laid out and read.
struct Audit<'a> {
    place: (&'a Place, &'a AuthorityFlags),
    git: Git,
    flow: Flow,
    tree: Tree,
    change: Change,
    memory: Memory,
    focus: String,
    reader: Casting,
}

/// Takes up the mission of this very audit, if there is one. When the budget is spent, it gives what stands so far.
pub(super) async fn start(
    Flags { focus, fresh, parallel, staff, .. }: Flags,
    (place, flags): (&Place, &AuthorityFlags),
    stop: &CancellationToken,
) -> Result<Report, Failure> {
    let (settings, git) = (mission::permit_reading(place)?, Git::new(place.workspace.root()));
    let base = git.commit("HEAD").await;
    let base = base.map_err(|_| Failure::usage("an audit reads the last commit, and there is none"))?;
    if git.is_dirty().await? {
        terminal::note("warning: the audit reads your last commit, without what is uncommitted");
    }
    let (worker_model, worker_reasoning_effort) = (staff.model, staff.reasoning_effort);
    let terms = Terms {
        parallel: parallel.or(Some(READERS)),
        worker_model,
        worker_reasoning_effort,
        ..Terms::default()
    };
    let (charter, focus) = (terms.charter(&Casting::default(), &settings), focus.unwrap_or_default());
    let Casting { model, effort } = charter.worker.clone();
    Staff { model, reasoning_effort: effort, max_budget_usd: staff.max_budget_usd }.seat(place).await?;
    let rules = Memory::read(&git, None, true).await?.basis;
    let key = digest([&*base, &focus, &rules, &json!(charter.worker).to_string()]);
    let own = folder_of(&git)?.join(&key);
    let charter = Charter {
        repository: git.dir().to_string_lossy().into(),
        base,
        budget_usd: staff.max_budget_usd,
        authority: mission::grant(place, flags)?,
        reading: Some(json!(Reading { focus, key })),
        ..charter
    };
    if fresh && !Flow::is_running(&own) {
        let _ = std::fs::remove_dir_all(&own);
    }
    let audit = Audit::open(&charter, (place, flags)).await?;
    let report = async {
        if audit.review().outline().is_empty() {
            return Ok(Report::of(&audit.change));
        }
        let mut stored = audit.mission(charter, fresh)?;
        terminal::note(&format!("Mission {}", stored.state().charter().id));
        if let Some(report) = audit.run(&mut stored, stop).await? {
            return Ok(report);
        }
        let (exit, mut so_far) = (mission::exit_of(&stored), audit.report(&stored));
        let message = match stored.view() {
            view if view.state == MissionState::Cancelled => "the audit was cancelled".into(),
            _ if exit == Exit::Limit && so_far.is_cut_short() => {
                keep(&mut so_far, &folder_of(&git)?)?;
                return Ok(so_far);
            }
            view => format!(
                "the audit is paused: {}. Go on with the same command, or `drover mission resume {}`",
                view.reason.trim_end_matches('.'),
                view.id
            ),
        };
        Err(Failure { exit, message })
    }
    .await;
    audit.tree.remove().await;
    report
}

/// For the commands of missions.
pub(crate) async fn resume(stored: &mut Stored, place: (&Place, &AuthorityFlags)) -> Result<(), Failure> {
    if !stored.state().is_active() {
        return Ok(());
    }
    mission::permit_reading(place.0)?;
    let (stop, audit) = (interrupts::watch()?, Audit::open(stored.state().charter(), place).await?);
    let ran = audit.run(stored, &stop).await;
    audit.tree.remove().await;
    ran.map(drop)
}

impl<'a> Audit<'a> {
    async fn open(charter: &Charter, place: (&'a Place, &'a AuthorityFlags)) -> Result<Self, Failure> {
        let reading = Reading::deserialize(charter.reading.clone().unwrap_or_default());
        let (Reading { focus, key }, git) =
            (reading.map_err(Failure::runtime)?, Git::new(&charter.repository));
        let (own, may_read) = (folder_of(&git)?.join(key), flows::readable(place.0));
        // The mission has the budget, and says when to stop.
        let flow = Flow::open(&own, None, &CancellationToken::new()).await?;
        let (memory, tree) = (Memory::read(&git, None, true).await?, git.tree(&own.join("tree")).await?);
        tree.reset(&charter.base).await?;
        let may_read_copy =
            |copy: &Path| copy.strip_prefix(tree.path()).is_ok_and(|name| may_read(&git.dir().join(name)));
        let mut change = Change::read(&tree.git, &Subject::Everything, &may_read_copy).await?;
        change.head = Some(charter.base.clone());
        flows::hide_forbidden(place.0, &tree).await?;
        Ok(Self { place, git, flow, tree, change, memory, focus, reader: charter.worker.clone() })
    }

    fn review(&self) -> Review<'_> {
        let (Self { change, memory, focus, .. }, Casting { model, effort }) = (self, self.reader.clone());
        Review { change, memory, security: true, focus, model, effort, tags: Vec::new(), tell: &drop }
    }

    fn plan(&self) -> Result<Plan, Failure> {
        let review = self.review();
        let parts = review.outline();
        Plan::to_read(TITLE, &parts)
            .map_err(|why| Failure::usage(format!("the audit would have {} parts, and {why}", parts.len())))
    }

    /// One that ended with files unread is followed by another, which has only those to pay for.
    fn mission(&self, charter: Charter, is_fresh: bool) -> Result<Stored, Failure> {
        let (missions, plan) = (Missions::new(&self.place.0.options.home), self.plan()?);
        let is_same = |it: &Stored| it.state().charter().reading == charter.reading;
        if let Some(mut last) = missions.list(Some(self.git.dir())).into_iter().find(is_same) {
            let is_wanted = !is_fresh && last.state().follows(&plan);
            match last.state().standing() {
                MissionState::Completed if is_wanted && self.report(&last).is_complete() => return Ok(last),
                MissionState::Completed | MissionState::Cancelled => {}
                _ if !is_wanted => _ = last.order(MissionOrder::Cancel)?,
                _ => {
                    last.order(MissionOrder::Resume { budget_usd: charter.budget_usd, plan: None })
                        .map_err(|halt| Failure { message: halt.to_string(), ..Halt::Budget.into() })?;
                    return Ok(last);
                }
            }
        }
        Ok(missions.create(charter, Some(plan))?)
    }

    /// Gives the report, if the mission is then complete.
    async fn run(&self, stored: &mut Stored, stop: &CancellationToken) -> Result<Option<Report>, Failure> {
        if !stored.state().follows(&self.plan()?) {
            return Err(Failure::usage(
                "the files that your rules let it read have changed. Run `drover review --security --deep` again",
            ));
        }
        let ((crew, daemon), review) =
            (flows::crew(self.place.0, self.place.1, CLIENT).await?, self.review());
        let readers = Readers(async |index: usize, leash: Leash<'_>| {
            let mut part = review.run_part((&crew, &self.flow, self.tree.path()), index, leash).await?;
            super::mask_keys(&mut part);
            Ok(Found { summary: part.summary(), flags: part.failures(), value: json!(part) })
        });
        let ran = stored.run(&readers, stop, &|news| terminal::note(&news)).await;
        daemon.shut_down().await;
        ran?;
        if stored.state().standing() != MissionState::Completed {
            return Ok(None);
        }
        let (mut report, file) = (self.report(stored), stored.report_file());
        keep(&mut report, &folder_of(&self.git)?)?;
        std::fs::write(&file, format!("{report}\n")).map_err(Halt::at(&file))?;
        Ok(Some(report))
    }

    fn report(&self, stored: &Stored) -> Report {
        let parts = stored.state().found().filter_map(|part| Report::deserialize(part).ok());
        self.review().gather(parts, stored.state().cost_usd())
    }
}
