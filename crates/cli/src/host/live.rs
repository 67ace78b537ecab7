//! The session that a host has open: how it is opened, how it stands, and how it is closed.

use std::sync::Arc;

use drover_engine::{
    Editor, Equipment, Gate, Journal, LogError, Saving, Session, Store, Stored, Toolbox, WORKTREE_TAG,
};
use drover_host::Workspace;
use drover_protocol::{Entry, Operation, Sandboxing, Setup, Status, Update};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinHandle;

use crate::args::{ModelFlags, SpecFlags};
use crate::exit::Failure;
use crate::place::Place;
use crate::seats::{Seating, Seats};

/// What every session of this run is given.
pub(crate) struct Outfit {
    pub(crate) model: ModelFlags,
    pub(crate) spec: SpecFlags,
    pub(crate) toolbox: Toolbox,
    pub(crate) more_tools: Vec<String>,
    pub(crate) addition: Option<String>,
    /// Someone answers questions.
    pub(crate) is_attended: bool,
    pub(crate) editor: Option<Editor>,
}

/// A session that is read and has its models, and that nothing has been written to yet.
pub(super) struct Ready {
    journal: Journal,
    /// Its own, since a workspace remembers what one model has seen and where its shell is.
    workspace: Arc<Workspace>,
    entries: Vec<Arc<Entry>>,
    seats: Seats,
}

pub(super) enum Unready {
    NoModel(Failure),
    Failed(Failure),
}

pub(super) struct Live {
    pub(super) session: Session,
    pub(super) gate: Gate,
    pub(super) updates: UnboundedReceiver<Update>,
    /// It ends early only when the log cannot be written.
    pub(super) serving: JoinHandle<Result<(), LogError>>,
    operations: UnboundedSender<Operation>,
}

impl Outfit {
    pub(super) fn seating<'a>(&'a self, place: &'a Place) -> Seating<'a> {
        let (addition, more_tools) = (self.addition.clone(), self.more_tools.clone());
        Seating { flags: &self.model, spec: &self.spec, options: &place.options, addition, more_tools }
    }
}

impl Ready {
    /// With nothing `saved`, it is a new one.
    pub(super) async fn new(saved: Option<&Stored>, place: &Place, outfit: &Outfit) -> Result<Self, Unready> {
        let workspace = Arc::new(fresh_workspace(place));
        let (journal, entries) = read(saved, place, &workspace).map_err(Unready::Failed)?;
        let seats = outfit.seating(place).choose(Some(&journal)).await.map_err(Unready::NoModel)?;
        Ok(Self { journal, workspace, entries, seats })
    }

    /// In spec mode only if its own log says so.
    pub(super) fn in_logged_mode(mut self) -> Self {
        self.seats.planner.take_if(|_| self.journal.read(|state| state.after_spec().is_none()));
        self
    }

    /// Gives the conversation so far too.
    pub(super) fn open(self, place: &Place, outfit: &Outfit) -> Result<(Live, Vec<Arc<Entry>>), Failure> {
        let equipment =
            Equipment { workspace: self.workspace, ..place.equip(self.journal, outfit.toolbox.clone()) };
        let gate = Gate::new(equipment, Some(place.options.shared_checkpoints(place.workspace.root())));
        let (updates, (operations, inbox)) = (gate.journal().follow(), mpsc::unbounded_channel());
        let session = Session::open(gate.clone(), self.seats.main, self.seats.planner)?;
        let serving = tokio::spawn(session.clone().serve(inbox));
        Ok((Live { session, gate, updates, serving, operations }, self.entries))
    }
}

impl Live {
    pub(super) fn operate(&self, operation: Operation) {
        let _ = self.operations.send(operation);
    }

    /// Absent while the session is a draft.
    pub(super) fn stored(&self) -> Option<Stored> {
        self.gate.journal().folder().and_then(|folder| Stored::at(folder.into()))
    }

    pub(super) fn status(&self, place: &Place, sandbox: Sandboxing, mode_changes: u64) -> Status {
        let (journal, seat, authority) = (self.gate.journal(), self.session.next_seat(), &place.authority);
        let (context_tokens, spec_mode) =
            journal.read(|state| (state.context_tokens(), state.after_spec().is_some()));
        let model = seat.client.model();
        let logged = journal.setup().filter(|setup| setup.model == model.name());
        let window = logged.and_then(|setup| setup.window).or(model.window());
        let limits =
            Setup { window, compaction_limit: place.options.settings.compaction_limit, ..Setup::default() };
        Status {
            session_id: (!journal.is_draft()).then(|| journal.id().into()),
            branch: drover_host::git::head(place.workspace.root()),
            model: model.name().into(),
            stands_for: seat.stands_for.clone(),
            effort: seat.effort,
            autonomy: authority.level(),
            autonomy_cap: authority.cap(),
            unchecked: authority.skips_permissions(),
            spec_mode,
            mode_changes,
            sandbox,
            context_tokens,
            context_limit: window.map(|_| drover_kernel::threshold(&limits)),
        }
    }

    /// Ends its turn, its jobs and its processes, and frees its log. Gives its last updates.
    pub(super) async fn close(mut self) -> Result<Vec<Update>, Failure> {
        self.operate(Operation::Cancel);
        drop(self.operations);
        let served = self.serving.await;
        self.gate.journal().release();
        served.map_err(Failure::runtime)??;
        Ok(std::iter::from_fn(|| self.updates.try_recv().ok()).collect())
    }
}

pub(super) fn fresh_workspace(place: &Place) -> Workspace {
    Workspace::new(place.workspace.dir().into(), place.workspace.spill().clone())
}

fn read(
    saved: Option<&Stored>,
    place: &Place,
    workspace: &Workspace,
) -> Result<(Journal, Vec<Arc<Entry>>), Failure> {
    let (store, dir) =
        (Store::new(&place.options.home).used_by(crate::interactive::CLIENT, None), workspace.dir());
    let Some(stored) = saved else { return Ok((store.draft(dir), Vec::new())) };
    if let Some(header) = stored.header().filter(|header| *dir != header.cwd)
        && header.tags.iter().any(|tag| tag.starts_with(WORKTREE_TAG))
    {
        return Err(Failure::usage(format!(
            "this session works in the worktree {}. Start drover there, or use `--fork {}` to carry on here",
            header.cwd, stored.id
        )));
    }
    let mut entries = Vec::new();
    let journal =
        store.resume_showing(stored, workspace, Saving::On, |entry| entries.push(Arc::new(entry)))?;
    Ok((journal, entries))
}
