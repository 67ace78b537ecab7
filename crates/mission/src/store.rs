//! Where missions live: `missions/<id>/`, each with a journal and its plan as a file.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use drover_flow::{Claim, Halt, Journal, Result};
use drover_protocol::{Mission, MissionOrder, MissionState, Stage};

use crate::state::Phase;
use crate::{Charter, Event, Plan, State};

const JOURNAL: &str = "journal.jsonl";
const PLAN: &str = "plan.md";

/// All of a user's missions.
pub struct Missions {
    root: PathBuf,
}

/// A mission on disk. Any number of processes may hold one, and one of them may run it.
pub struct Stored {
    folder: PathBuf,
    pub(crate) journal: Journal<Event>,
    pub(crate) state: State,
}

impl Missions {
    pub fn new(drover_home: &Path) -> Self {
        Self { root: drover_home.join("missions") }
    }

    /// Newest first. One that cannot be opened is left out, and [`Missions::find`] says why.
    pub fn list(&self, repository: Option<&Path>) -> Vec<Stored> {
        let mut all: Vec<_> = self.folders().filter_map(|folder| Stored::open(folder).ok()).collect();
        all.retain(|it| !it.state.charter.id.is_empty());
        all.retain(|it| repository.is_none_or(|own| own == Path::new(&it.state.charter.repository)));
        all.sort_by_key(|it| std::cmp::Reverse(it.state.created_at));
        all
    }

    /// The mission whose id is `id` or starts with it, if there is just one.
    ///
    /// # Errors
    /// It cannot be opened.
    pub fn find(&self, id: &str) -> Result<Option<Stored>> {
        let is_named =
            |folder: &PathBuf| folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(id));
        let mut found: Vec<_> = self.folders().filter(is_named).collect();
        found.pop().filter(|_| found.is_empty() && !id.is_empty()).map(Stored::open).transpose()
    }

    /// Without a plan, its first step is to make one.
    ///
    /// # Errors
    /// Its folder cannot be written.
    pub fn create(&self, charter: Charter, plan: Option<Plan>) -> Result<Stored> {
        let mut stored = Stored::open(self.root.join(&charter.id))?;
        if let Some(plan) = plan {
            // The file is there to be edited.
            if charter.reading.is_none() {
                stored.write_plan(&plan)?;
            }
            // It comes first, so that no crash leaves a mission that has lost its plan.
            stored.journal.jot(&Event::Planned { plan })?;
        }
        stored.record(&Event::Chartered(charter.into()))?;
        Ok(stored)
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(|folder| folder.join(JOURNAL).is_file())
    }
}

impl Stored {
    fn open(folder: PathBuf) -> Result<Self> {
        let mut stored =
            Self { journal: Journal::open(&folder.join(JOURNAL))?, folder, state: State::default() };
        stored.catch_up(drop)?;
        Ok(stored)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Whether a process runs it.
    pub fn is_running(&self) -> bool {
        Claim::is_taken(&self.claim_file())
    }

    pub fn view(&self) -> Mission {
        let mut mission = self.state.view();
        if self.state.charter.reading.is_none() {
            mission.plan_file =
                (!mission.plan.is_empty()).then(|| self.folder.join(PLAN).display().to_string());
            let mut features = mission.milestones.iter().flat_map(|milestone| &milestone.features);
            if mission.state == MissionState::Cancelled
                && features.any(|it| it.stage != Stage::Done && !it.sessions.is_empty())
            {
                mission.reason =
                    "Unfinished work stays in its worktrees, which `git worktree list` shows.".into();
            }
        } else if mission.state == MissionState::Completed {
            mission.reason = format!("The report is in {}", self.report_file().display());
        }
        if !self.is_running() {
            mission.workers.clear();
            if self.state.is_active() {
                let said = fs::read_to_string(self.log_file()).unwrap_or_default();
                let error = said.lines().last().and_then(|line| line.strip_prefix("error: "));
                (mission.state, mission.reason) =
                    (MissionState::Paused, error.unwrap_or("its process has ended").into());
            }
        } else if !mission.workers.is_empty() {
            // The journal has no entry while a long command runs.
            let silence = jiff::Timestamp::now().as_millisecond().saturating_sub(self.state.last_at);
            mission.elapsed_ms += silence.max(0).unsigned_abs();
        }
        mission
    }

    /// Whoever runs the mission hears the order within a moment. To resume or replan takes in the user's edits to the plan.
    /// Says whether the order calls for someone to run it.
    ///
    /// # Errors
    /// The order would do nothing, the edited plan is not sound, or the journal cannot be written.
    pub fn order(&mut self, mut order: MissionOrder) -> Result<bool> {
        self.catch_up(drop)?;
        if self.state.standing() == MissionState::Completed && matches!(order, MissionOrder::Resume { .. }) {
            self.edited_plan()?.map_or(Ok(()), |plan| self.record(&Event::Planned { plan }))?;
        }
        self.state.admit(&order).map_err(Halt::Broken)?;
        let is_proposed = matches!(self.state.planning.phase, Phase::Proposed(_));
        match &mut order {
            MissionOrder::Resume { plan: seen, .. } => {
                // The order is admitted again when it is read back, which is after the user's own edits.
                *seen = None;
                self.edited_plan()?.map_or(Ok(()), |plan| self.record(&Event::Planned { plan }))?;
            }
            MissionOrder::Steer { .. } if !is_proposed => {}
            MissionOrder::Steer { text } | MissionOrder::Replan { text } => {
                // The planner's next plan replaces the file, so it must know of the edits.
                *text += &self
                    .edited_plan()?
                    .map(|plan| format!("\n\nI have edited the plan to this:\n\n{plan}"))
                    .unwrap_or_default();
            }
            MissionOrder::Pause | MissionOrder::Cancel => {}
        }
        let is_note =
            matches!(order, MissionOrder::Steer { .. }) && self.state.planning.phase == Phase::Approved;
        let is_idle = is_note || order == MissionOrder::Pause;
        self.record(&Event::Ordered { order }).map(|()| !is_idle)
    }

    /// # Errors
    /// As for [`Stored::order`] and [`Stored::launch`].
    pub async fn order_and_launch(&mut self, order: MissionOrder) -> Result<()> {
        if self.order(order)? { self.launch().await } else { Ok(()) }
    }

    /// Has a process of its own run the mission, which outlives this one. One that is cancelled has only its worktrees cleared.
    ///
    /// # Errors
    /// The process does not start.
    pub async fn launch(&self) -> Result<()> {
        if self.is_running() {
            return Ok(());
        }
        let cannot = |error| Halt::Broken(format!("cannot start the mission's process: {error}"));
        let mut child = tokio::process::Command::new(std::env::current_exe().map_err(cannot)?)
            .args(["mission", "run", &self.state.charter.id])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(fs::File::create(self.log_file()).map_err(cannot)?)
            .spawn()
            .map_err(cannot)?;
        while !self.is_running() && child.try_wait().map_err(cannot)?.is_none() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        Ok(())
    }

    /// Where the runner of a mission that reads leaves the result.
    pub fn report_file(&self) -> PathBuf {
        self.folder.join("report.txt")
    }

    pub(crate) fn claim_file(&self) -> PathBuf {
        self.folder.join("running")
    }

    fn log_file(&self) -> PathBuf {
        self.folder.join("log")
    }

    pub(crate) fn write_plan(&self, plan: &Plan) -> Result<()> {
        let (path, draft) = (self.folder.join(PLAN), self.folder.join("plan.new"));
        // The user may have edited it while the planner worked.
        let _ = fs::copy(&path, self.folder.join("plan.previous.md"));
        fs::write(&draft, plan.to_string()).and_then(|()| fs::rename(&draft, &path)).map_err(Halt::at(&path))
    }

    /// While the planner is at work, the file may be its draft.
    fn edited_plan(&self) -> Result<Option<Plan>> {
        let path = self.folder.join(PLAN);
        if !matches!(self.state.planning.phase, Phase::Proposed(_) | Phase::Approved) || !path.exists() {
            return Ok(None);
        }
        Ok(Some(Plan::read(&path).map_err(Halt::Broken)?)
            .filter(|plan| Some(plan) != self.state.latest_plan()))
    }

    fn record(&mut self, event: &Event) -> Result<()> {
        self.journal.append(event)?;
        self.catch_up(drop)
    }

    /// Gives `tell` each line of progress.
    pub(crate) fn catch_up(&mut self, mut tell: impl FnMut(String)) -> Result<()> {
        for entry in self.journal.catch_up()? {
            entry.event.news().into_iter().for_each(&mut tell);
            self.state.apply(entry.at, entry.event);
        }
        Ok(())
    }
}
