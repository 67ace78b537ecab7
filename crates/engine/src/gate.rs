//! The one path from a call to its result. [`admit`] decides on a call, [`approve`] gets leave for it,
//! [`perform`] runs it and [`hooked`] puts hooks around that; this file orders the calls and logs their ends.

mod admit;
mod approve;
mod buffers;
mod deeds;
mod hooked;
mod launch;
mod perform;
mod refer;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, Once, OnceLock};

use drover_checkpoint::Checkpoints;
use drover_config::Sourcebook;
use drover_host::Workspace;
use drover_policy::{Policy, ReadingRoom, Scope};
use drover_protocol::{Autonomy, Call, Event, Fact, Outcome, Spend, WORKSPACE_ONLY_TAG};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub(crate) use self::approve::Petition;
pub use self::buffers::Editor;
pub use self::launch::Launch;
use crate::delegation::{Crew, Role};
use crate::grant::Family;
use crate::hooks::Traces;
use crate::mcp::Fleet;
use crate::questions::Questions;
use crate::undo::Undo;
use crate::{Authority, Company, Jobs, Journal, LogError, Options, Output, Seat, Style, Toolbox, lock};

/// How many of one reply's calls run at once.
const MOST_PARALLEL: usize = 16;
/// How much of a value the log keeps when it went to a script and not to the model.
const PREVIEW_BYTES: usize = 400;
/// How tools behave for a script that a person runs.
const NO_MODEL: Style = Style {
    terse: false,
    freeform: false,
    line_numbers: false,
    images: false,
    late_tools: false,
    unforeseen_tools: false,
    max_result_bytes: 30_000,
};

const HELD_UP: &str =
    "Not run: an earlier call in this reply is still running, as a job. Send this again when you want it.";
pub(crate) const NOT_STARTED: &str = "Not run: the run was interrupted before this call started.";

/// Decides on calls and runs them, for one session.
#[derive(Clone)]
pub struct Gate(Arc<Parts>);

/// What a gate is made of.
pub struct Equipment {
    pub journal: Arc<Journal>,
    pub workspace: Arc<Workspace>,
    pub toolbox: Toolbox,
    pub authority: Arc<Authority>,
    pub options: Arc<Options>,
}

struct Parts {
    equipment: Equipment,
    /// Absent when nothing is saved, and in a subagent's own worktree.
    undo: Option<Arc<Undo>>,
    /// Present in a subagent.
    role: Option<Role>,
    seat: Mutex<Option<Seat>>,
    jobs: Jobs,
    questions: Questions,
    crew: Crew,
    warnings: Mutex<BTreeSet<String>>,
    credit: Mutex<launch::Credit>,
    /// Work that the first call needs, and the first request does not.
    prepared: Once,
    traces: Traces,
    fleet: Fleet,
    sourcebook: Mutex<Option<Sourcebook>>,
    reading_room: OnceLock<Arc<ReadingRoom>>,
    /// The calls that run now are for a prompt that is still in the inbox.
    is_preparing: AtomicBool,
}

/// How a call ended, before it is logged.
pub(crate) struct Ended {
    pub(crate) outcome: Outcome,
    pub(crate) output: Output,
    /// It took so long that it has become a job.
    unfinished: bool,
}

impl Ended {
    fn new(outcome: Outcome, output: Output) -> Self {
        Self { outcome, output, unfinished: false }
    }

    fn unrun(outcome: Outcome, text: impl Into<String>) -> Box<Self> {
        Box::new(Self::new(outcome, Output::error(text)))
    }
}

impl Gate {
    pub fn new(equipment: Equipment, checkpoints: Option<Arc<Checkpoints>>) -> Self {
        equipment.options.hide_model_keys();
        let undo =
            checkpoints.map(|checkpoints| Arc::new(Undo::new(checkpoints, Arc::clone(&equipment.journal))));
        Self::assemble(equipment, undo, None)
    }

    pub(crate) fn assemble(equipment: Equipment, undo: Option<Arc<Undo>>, role: Option<Role>) -> Self {
        let (seat, jobs, questions, crew, warnings, credit) = Default::default();
        let prepared = Once::new();
        equipment.journal.mask(&equipment.options.secrets);
        Self(Arc::new(Parts {
            equipment,
            undo,
            role,
            seat,
            jobs,
            questions,
            crew,
            warnings,
            credit,
            prepared,
            traces: Traces::default(),
            fleet: Fleet::default(),
            sourcebook: Mutex::default(),
            reading_room: OnceLock::new(),
            is_preparing: AtomicBool::default(),
        }))
    }

    /// Runs the calls of one reply. Neighbours that keep each other's company overlap; the rest run in order.
    ///
    /// # Errors
    /// The log cannot be written.
    pub async fn run(&self, calls: &[Call], cancel: &CancellationToken) -> Result<(), LogError> {
        let (mut running, mut present) = (FuturesUnordered::new(), Company::Reads);
        let mut held_up = false;
        for call in calls {
            let mut admission = self.admit(call, cancel).await;
            let company = admission.as_ref().map_or(Company::Reads, admit::Admitted::company);
            let room = if company == present && company != Company::Alone { MOST_PARALLEL - 1 } else { 0 };
            let stale = running.len() > room && present != Company::Reads;
            while running.len() > room {
                held_up |= running.next().await.transpose()? == Some(true) && present == Company::Alone;
            }
            if held_up {
                admission = Err(Ended::unrun(Outcome::Failed, HELD_UP));
            } else if stale {
                // The decision must rest on the workspace as the calls before this one have left it.
                admission = self.admit(call, cancel).await;
            }
            present = admission.as_ref().map_or(Company::Reads, admit::Admitted::company);
            running.push(async move {
                let ended = self.perform_hooked(call, admission, None, cancel).await?;
                let unfinished = ended.unfinished;
                self.log_direct(call, ended).map(|()| unfinished)
            });
        }
        while running.next().await.transpose()?.is_some() {}
        Ok(())
    }

    /// Runs a call that the user typed. It asks nothing, and runs outside the sandbox.
    ///
    /// # Errors
    /// The log cannot be written.
    pub async fn run_for_user(
        &self,
        call: &Call,
        gets_keys: bool,
        cancel: &CancellationToken,
    ) -> Result<(), LogError> {
        self.log_direct(call, self.perform(call, self.admit_for_user(call, gets_keys), None, cancel).await?)
    }

    /// Runs a call that a script made.
    pub(crate) async fn run_nested(
        &self,
        call: Call,
        family: &Family,
        cancel: &CancellationToken,
    ) -> Result<Value, String> {
        let logged = async {
            self.journal().append(Event::Called { parent: family.parent.clone(), call: call.clone() })?;
            let Ended { outcome, output, .. } =
                self.perform_hooked(&call, self.admit(&call, cancel).await, Some(family), cancel).await?;
            let result = match outcome {
                Outcome::Ok => Ok(output.value.unwrap_or(Value::String(output.text))),
                _ => Err(output.text),
            };
            let (id, text, mut facts) = (call.id.clone(), preview(&result), output.facts);
            let bytes =
                result.as_ref().map_or_else(String::len, text_bytes).min(self.style().max_result_bytes);
            facts.extend((bytes > text.len()).then_some(Fact::Returned { bytes: bytes as u64 }));
            self.journal().append(Event::CallEnded { id, outcome, text, images: Vec::new(), facts })?;
            Ok(result)
        };
        logged.await.unwrap_or_else(|error: LogError| Err(error.to_string()))
    }

    fn log_direct(&self, call: &Call, Ended { outcome, output, .. }: Ended) -> Result<(), LogError> {
        let journal = self.journal();
        let images = output.pictures.iter().map(|p| journal.store_picture(p)).collect::<Result<_, _>>()?;
        let text = self.fit(output.text);
        journal.append(Event::CallEnded { id: call.id.clone(), outcome, text, images, facts: output.facts })
    }

    fn fit(&self, text: String) -> String {
        self.workspace().spill().fit(text, self.style().max_result_bytes)
    }

    /// Adds a request's cost to this session's total and to that of each session above it.
    pub(crate) fn charge(&self, spend: Spend) -> Result<(), LogError> {
        self.journal().append(Event::Spent(spend.clone()))?;
        self.charge_above(spend)
    }

    pub(crate) fn charge_above(&self, spend: Spend) -> Result<(), LogError> {
        self.role().map_or(Ok(()), |role| role.parent.charge(Spend { source: role.id.clone(), ..spend }))
    }

    pub(crate) fn warn_once(&self, message: String) {
        if lock(&self.root().0.warnings).insert(message.clone()) {
            self.journal().warn(message);
        }
    }

    /// The gate of the session that the user started.
    pub(crate) fn root(&self) -> &Self {
        self.role().map_or(self, |role| role.parent.root())
    }

    pub(crate) fn policy(&self) -> Policy {
        Policy {
            reading_room: self.root().reading_room(),
            ..self.authority().policy(self.workspace().root(), self.scope(), self.role().is_some())
        }
    }

    /// Present in a session that is kept to its repository.
    fn reading_room(&self) -> Option<Arc<ReadingRoom>> {
        let stock = || {
            let root = self.workspace().root();
            Arc::new(ReadingRoom {
                folders: vec![root.into(), self.workspace().resolve(self.history_folder())],
                // A plain folder ignores nothing.
                ignored: drover_host::worktree::ignored(root).into_iter().flatten().collect(),
            })
        };
        self.journal().has_tag(WORKSPACE_ONLY_TAG).then(|| Arc::clone(self.0.reading_room.get_or_init(stock)))
    }

    /// Where a compaction puts what it takes out of the history.
    pub(crate) fn history_folder(&self) -> PathBuf {
        let journal = self.journal();
        journal.folder().map_or_else(|| self.options().scratch.join(journal.id()), Into::into).join("history")
    }

    /// Spec mode narrows the scope, and subagents inherit that.
    pub(crate) fn scope(&self) -> Scope {
        match self.role() {
            _ if self.in_spec_mode() => Scope::ReadOnly,
            Some(role) => role.scope,
            None => Scope::Any,
        }
    }

    pub(crate) fn autonomy(&self) -> Autonomy {
        let cap = self.role().map_or(Autonomy::High, |_| self.authority().permissions().subagent_cap);
        self.authority().level().min(cap)
    }

    pub fn authority(&self) -> &Arc<Authority> {
        &self.0.equipment.authority
    }

    pub(crate) fn in_spec_mode(&self) -> bool {
        self.journal().read(|state| state.after_spec().is_some())
    }

    pub(crate) fn style(&self) -> Style {
        lock(&self.0.seat).as_ref().map_or(NO_MODEL, |seat| crate::style(seat.client.model(), seat.profile))
    }

    pub(crate) fn seat(&self) -> Option<Seat> {
        lock(&self.0.seat).clone()
    }

    pub(crate) fn take_seat(&self, seat: Seat) {
        *lock(&self.0.seat) = Some(seat);
    }

    pub fn journal(&self) -> &Arc<Journal> {
        &self.0.equipment.journal
    }

    pub fn jobs(&self) -> &Jobs {
        &self.0.jobs
    }

    pub(crate) fn workspace(&self) -> &Arc<Workspace> {
        &self.0.equipment.workspace
    }

    pub fn toolbox(&self) -> &Toolbox {
        &self.0.equipment.toolbox
    }

    pub(crate) fn options(&self) -> &Arc<Options> {
        &self.0.equipment.options
    }

    pub(crate) fn undo(&self) -> Option<&Arc<Undo>> {
        self.0.undo.as_ref()
    }

    pub(crate) fn role(&self) -> Option<&Role> {
        self.0.role.as_ref()
    }

    pub(crate) fn questions(&self) -> &Questions {
        &self.0.questions
    }

    pub(crate) fn fleet(&self) -> &Fleet {
        &self.0.fleet
    }

    /// Gives the gate for as long as something else holds it.
    pub(crate) fn weak(&self) -> impl Fn() -> Option<Self> + Send + Sync + use<> {
        let parts = Arc::downgrade(&self.0);
        move || parts.upgrade().map(Self)
    }

    pub(crate) fn traces(&self) -> &Traces {
        &self.0.traces
    }

    pub(crate) fn sourcebook(&self) -> &Mutex<Option<Sourcebook>> {
        &self.0.sourcebook
    }

    pub(crate) fn is_preparing(&self) -> &AtomicBool {
        &self.0.is_preparing
    }

    pub(crate) fn crew(&self) -> &Crew {
        &self.0.crew
    }
}

fn preview(result: &Result<Value, String>) -> String {
    match result {
        Ok(Value::String(text)) | Err(text) => text[..text.floor_char_boundary(PREVIEW_BYTES)].to_owned(),
        Ok(value) => {
            let mut buffer = [0; PREVIEW_BYTES];
            let mut rest = buffer.as_mut_slice();
            // It fails when the buffer is full, which is the point: the value may be megabytes long.
            let _ = serde_json::to_writer(&mut rest, value);
            let length = PREVIEW_BYTES - rest.len();
            String::from_utf8_lossy(&buffer[..length]).into_owned()
        }
    }
}

/// The size of the text in a value, without the keys and quotes that a direct call would not have had.
fn text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields.values().map(text_bytes).sum(),
        _ => 0,
    }
}
