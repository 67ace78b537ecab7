//! What the gate hands to a call that it lets through.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use drover_host::Workspace;
use drover_kernel::State;
use drover_model::Client;
use drover_protocol::{Answer, Call, CallInput, Effect, Outcome, Question, Spend, ToolSpec};
use serde_json::Value;
use tokio::sync::RwLock;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use crate::gate::Petition;
use crate::{
    Delegation, Gate, Jobs, Launch, LogError, Options, Output, Printed, Style, Toolbox, delegation, lock,
    questions, skills,
};

/// Permission to run one call, and all that the call can reach. Only the gate makes one.
pub struct Grant {
    gate: Gate,
    leave: Leave,
    /// A further step was denied.
    pub(crate) refused: Arc<AtomicBool>,
    cancel: CancellationToken,
    script: Option<u64>,
    family: Family,
    printed: Arc<Printed>,
    pub(crate) detached: Arc<AtomicBool>,
    typed: Option<UnboundedReceiver<Vec<u8>>>,
}

/// What the gate has let through.
pub(crate) struct Leave {
    pub(crate) tool: String,
    pub(crate) effects: Vec<Effect>,
    pub(crate) launch: Arc<Launch>,
}

/// What the calls of one script share.
#[derive(Default)]
pub(crate) struct Family {
    pub(crate) parent: String,
    pub(crate) number: u64,
    count: AtomicU64,
    /// Fair, so that file operations happen in the order that the script asked for them.
    pub(crate) files: RwLock<()>,
    /// The log has been synced since the script began.
    pub(crate) synced: AtomicBool,
    changes: Mutex<Vec<String>>,
    /// What hooks have said of its calls, which a script would otherwise swallow.
    notes: Mutex<Vec<String>>,
}

impl Family {
    pub(crate) fn new(parent: String, number: u64) -> Self {
        Self { parent, number, ..Self::default() }
    }

    /// Its next call.
    pub(crate) fn call(&self, name: String, arguments: Value) -> Call {
        let number = self.count.fetch_add(1, Ordering::Relaxed) + 1;
        let input = match arguments {
            Value::String(text) => CallInput::Text(text),
            arguments => CallInput::checked(arguments),
        };
        Call { id: format!("{}.{number}", self.parent), name, input }
    }

    pub(crate) fn note(&self, note: String) {
        let mut notes = lock(&self.notes);
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub(crate) fn record(&self, changes: impl IntoIterator<Item = String>) {
        lock(&self.changes).extend(changes);
    }
}

impl Grant {
    pub(crate) fn new(
        gate: Gate,
        call_id: &str,
        leave: Leave,
        cancel: CancellationToken,
        script: Option<u64>,
        printed: Arc<Printed>,
        typed: Option<UnboundedReceiver<Vec<u8>>>,
    ) -> Self {
        let family = Family::new(call_id.into(), gate.journal().next_seq());
        Self {
            gate,
            leave,
            refused: Arc::default(),
            cancel,
            script,
            family,
            printed,
            detached: Arc::default(),
            typed,
        }
    }

    pub fn workspace(&self) -> &Arc<Workspace> {
        self.gate.workspace()
    }

    /// Where and with what the call's command must run.
    pub fn launch(&self) -> &Launch {
        &self.leave.launch
    }

    /// Which of the files under its folder a search may look into.
    pub fn may_read(&self) -> impl Fn(&Path) -> bool + Send + Sync + use<> {
        self.gate.readable(&self.leave.tool, &self.leave.effects)
    }

    /// Gets leave for an effect that the call could not foresee, such as a redirect.
    ///
    /// # Errors
    /// Why not, for the model.
    pub async fn extend(&self, effect: Effect) -> Result<(), String> {
        let (tool, arguments, effects) = (self.leave.tool.as_str(), &Value::Null, &[effect]);
        let verdict = self.gate.judge(tool, arguments, effects, false);
        let petition =
            Petition { tool, call: None, arguments, effects, unconfined: false, diff: None, insisted: None };
        self.gate.approve(petition, verdict, &self.cancel).await.map(drop).map_err(|ended| {
            self.refused.store(ended.outcome == Outcome::Denied, Ordering::Relaxed);
            ended.output.text
        })
    }

    pub fn style(&self) -> Style {
        self.gate.style()
    }

    /// Fires when the user interrupts, or the job is stopped.
    pub fn cancel(&self) -> &CancellationToken {
        &self.cancel
    }

    /// The caller is a script, which wants a whole typed value rather than bounded text.
    pub fn in_script(&self) -> bool {
        self.script.is_some()
    }

    /// A number that the calls of one script share, and no others in the session.
    pub fn script(&self) -> Option<u64> {
        self.script
    }

    /// The tools that [`Grant::call`] reaches.
    pub fn toolbox(&self) -> &Toolbox {
        self.gate.toolbox()
    }

    /// Makes a call of this call's own. It goes through the gate like any other.
    ///
    /// # Errors
    /// What the model would have read, had it made the call itself and seen it fail or be denied.
    pub async fn call(&self, name: String, arguments: Value) -> Result<Value, String> {
        self.gate.run_nested(self.family.call(name, arguments), &self.family, &self.cancel).await
    }

    /// What the user's hooks have said of the calls made so far.
    pub fn notes(&self) -> Vec<String> {
        lock(&self.family.notes).clone()
    }

    /// The body of the skill of this name.
    ///
    /// # Errors
    /// Why not, for the model.
    pub async fn load_skill(&self, name: &str, arguments: &str) -> Result<String, String> {
        let extensions = self.options().extensions();
        match extensions.document(name.trim_start_matches('/'), |_| true) {
            Some(skill) if skill.model_invocable => {
                skills::render(&self.gate, skill, (arguments, false), &self.family, &self.cancel).await
            }
            Some(skill) => Err(format!("Only the user may invoke {}.", skill.name)),
            None => {
                Err(format!("There is no skill named {name}.\n{}", self.find_skills(name)).trim_end().into())
            }
        }
    }

    /// A line for each of the skills that fit best.
    pub fn find_skills(&self, query: &str) -> String {
        skills::search(&self.options().extensions(), query)
    }

    /// What the calls made so far may have changed, in order, such as `wrote src/lib.rs`.
    pub fn changes(&self) -> Vec<String> {
        lock(&self.family.changes).clone()
    }

    /// Where to put output as it comes, so that it can be read while the call runs as a job.
    pub fn printed(&self) -> &Printed {
        &self.printed
    }

    /// Set once the call has become a job, and the model has gone on without it.
    pub fn detached(&self) -> &AtomicBool {
        &self.detached
    }

    /// What the model will type, when the call was started in the background.
    pub fn take_input(&mut self) -> Option<UnboundedReceiver<Vec<u8>>> {
        self.typed.take()
    }

    pub fn jobs(&self) -> &Jobs {
        self.gate.jobs()
    }

    /// Resolves when a wait should end early: the user has spoken to the model that waits, or the budget is spent.
    pub async fn wanted_back(&self) {
        let wanted =
            |state: &State| (state.has_prompt() && !self.in_script()) || state.over_budget().is_some();
        // A log that cannot be written fails this call's end too.
        let _ = self.gate.journal().until(wanted).await;
    }

    /// Runs a subagent, and gives its report.
    pub async fn delegate(&self, delegation: Delegation) -> Output {
        delegation::run(&self.gate, delegation, &self.printed, &self.cancel)
            .await
            .unwrap_or_else(|output| *output)
    }

    /// Asks the user. An interrupt counts as nobody being there.
    pub async fn ask(&self, question: Question) -> Answer {
        questions::ask(&self.gate, question, &self.cancel).await
    }

    /// Puts a plan to the user. Once it is approved and saved, spec mode ends.
    pub async fn propose(&self, title: String, plan: String) -> Output {
        questions::propose(&self.gate, title, plan, &self.cancel).await
    }

    /// The tools that the model has to search for.
    pub fn deferred_tools(&self) -> Vec<ToolSpec> {
        self.gate.journal().setup().map(|setup| setup.deferred.clone()).unwrap_or_default()
    }

    /// What the MCP servers have. Nothing if the user interrupts. See [`Gate::stock`].
    pub async fn stock(&self, is_sought: impl Fn(&str) -> bool) -> Vec<crate::Stock> {
        self.cancel.run_until_cancelled(self.gate.stock(is_sought)).await.unwrap_or_default()
    }

    /// Whether the model has yet to be given this server's instructions. From now on it counts as having them.
    pub fn introduces(&self, label: &str) -> bool {
        self.gate.introduces(label)
    }

    pub(crate) fn gate(&self) -> &Gate {
        &self.gate
    }

    /// Whether a result in the history has given the model this tool.
    pub fn has_revealed(&self, name: &str) -> bool {
        self.gate.journal().read(|state| state.has_revealed(name))
    }

    /// Tells the user, and not the model.
    pub fn warn(&self, message: String) {
        self.gate.warn_once(message);
    }

    pub fn session_id(&self) -> &str {
        self.gate.journal().id()
    }

    pub fn options(&self) -> &Options {
        self.gate.options()
    }

    /// The session's model. Absent in a script that a person runs.
    pub fn client(&self) -> Option<Client> {
        self.gate.seat().map(|seat| seat.client)
    }

    /// Counts a request that the call made against the spending cap.
    ///
    /// # Errors
    /// The log cannot be written.
    pub fn charge(&self, spend: Spend) -> Result<(), LogError> {
        self.gate.charge(spend)
    }
}
