//! Runs a subagent: a child session in this process, within its parent's authority.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use drover_host::Workspace;
use drover_host::worktree::{self, Closed, Worktree};
use drover_policy::Scope;
use drover_protocol::{Autonomy, Event, Header, Limits, Progress, Prompt, StopCause, Summary, Update};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::agents::Agent;
use crate::journal::new_header;
use crate::store::{self, AGENTS, WORKTREE_TAG};
use crate::{
    Equipment, Gate, Journal, Output, Printed, Saving, Seat, Session, Stored, Tier, findings, lock, seating,
};

/// A subagent's subagent has none of its own.
const DEEPEST: usize = 2;
/// How many of one session's subagents run at once. The others wait.
const MOST_AT_ONCE: usize = 8;
/// How many subagents one prompt from the user may lead to, at all depths.
const MOST_IN_A_TURN: usize = 100;
/// How many replies a subagent gets for one task.
const MOST_REPLIES: u32 = 200;
const FINDINGS_TRIES: usize = 3;

/// A task for a subagent.
#[derive(Debug, Clone)]
pub struct Delegation {
    /// The kind of subagent, as the model named it.
    pub kind: String,
    pub prompt: String,
    /// The subagent to carry on, in place of a new one.
    pub resume: Option<String>,
    pub tier: Option<Tier>,
    pub worktree: bool,
}

/// What makes a session a subagent.
pub(crate) struct Role {
    pub(crate) parent: Gate,
    pub(crate) id: String,
    pub(crate) agent: Arc<Agent>,
    pub(crate) in_worktree: bool,
    /// Its kind's scope, within its parent's when it began.
    pub(crate) scope: Scope,
}

/// A session's subagents.
pub(crate) struct Crew {
    places: Semaphore,
    /// Counted in the root session alone.
    started: AtomicUsize,
    known: Mutex<HashMap<String, Member>>,
}

enum Member {
    Running,
    /// It is not on disk, so it is kept here in case it is resumed, with the branch of its worktree.
    Unsaved(Arc<Journal>, Option<String>),
}

impl Default for Crew {
    fn default() -> Self {
        Self { places: Semaphore::new(MOST_AT_ONCE), started: 0.into(), known: Mutex::default() }
    }
}

impl Crew {
    pub(crate) fn new_turn(&self) {
        self.started.store(0, Ordering::Relaxed);
    }
}

/// The one subagent that a call has to itself.
struct Claim<'a> {
    parent: &'a Gate,
    id: String,
    branch: Option<String>,
    stored: Option<Stored>,
    unsaved: Option<Arc<Journal>>,
}

type Refusal = Box<Output>;

fn refuse(reason: impl ToString) -> Refusal {
    Box::new(Output::error(reason.to_string()))
}

pub(crate) async fn run(
    parent: &Gate,
    task: Delegation,
    printed: &Arc<Printed>,
    cancel: &CancellationToken,
) -> Result<Output, Refusal> {
    let parent_seat =
        parent.seat().ok_or_else(|| refuse("Task needs a model, and this script runs without one."))?;
    if parent.root().crew().started.fetch_add(1, Ordering::Relaxed) >= MOST_IN_A_TURN {
        return Err(refuse(format!(
            "Not run: this turn has had its {MOST_IN_A_TURN} subagents. Do the rest yourself."
        )));
    }
    let agent = Agent::named(&task.kind, &parent.options().extensions()).map_err(refuse)?;
    let mut claim = Claim::new(parent, &task, &agent)?;
    let place = cancel.run_until_cancelled(parent.crew().places.acquire()).await;
    let _place = place.ok_or_else(|| refuse("Interrupted before the subagent started."))?;
    let worktree = open_worktree(parent, claim.branch.clone()).await?;

    let dir = worktree.as_ref().map_or_else(|| parent.workspace().dir().into(), Worktree::dir);
    let workspace = Arc::new(Workspace::new(dir, parent.workspace().spill().clone()));
    let worked = async {
        let journal = claim.journal(&agent, &workspace)?;
        let seat = seat(parent, &parent_seat, &agent, task.tier, &journal).await?;
        relay(&journal, parent, &claim.id, printed);
        let gate = child_gate(parent, &claim, Arc::clone(&agent), Arc::clone(&journal), workspace);
        let report = work(&gate, seat, &agent, &task.prompt, cancel).await;
        journal.drop_followers();
        report
    };
    let mut output = worked.await.unwrap_or_else(|refusal| *refusal);
    if let Some(worktree) = worktree {
        output.text += &close_worktree(worktree).await;
    }
    output.text += &format!("\n[To give it more to do, call Task with resume: \"{}\".]", claim.id);
    Ok(output)
}

impl<'a> Claim<'a> {
    fn new(parent: &'a Gate, task: &Delegation, agent: &Agent) -> Result<Self, Refusal> {
        let mut known = lock(&parent.crew().known);
        let on_disk = |id: &str| Stored::agent(parent.journal().folder()?, id);
        let Some(id) = task.resume.clone() else {
            let mut ids = (1..).map(|number| format!("{}-{number}", agent.name));
            let taken = |id: &String| {
                parent.journal().folder().is_some_and(|folder| folder.join(AGENTS).join(id).exists())
            };
            let id =
                ids.find(|id| !known.contains_key(id) && !taken(id)).expect("the numbers do not run out");
            let session = parent.journal().id();
            let branch =
                (task.worktree || agent.file.as_ref().is_some_and(|file| file.worktree)).then(|| {
                    format!(
                        "drover/{}-{}",
                        &session[..session.floor_char_boundary(8)],
                        id.replace([':', '.'], "-")
                    )
                });
            known.insert(id.clone(), Member::Running);
            return Ok(Self { parent, id, branch, stored: None, unsaved: None });
        };
        let stored = on_disk(&id);
        if stored.is_none() && !known.contains_key(&id) {
            return Err(refuse(format!("There is no subagent {id}. Leave out `resume` to start a new one.")));
        }
        let (unsaved, branch) = match known.insert(id.clone(), Member::Running) {
            Some(Member::Running) => {
                return Err(refuse(format!("{id} is still running. Wait for its report first.")));
            }
            Some(Member::Unsaved(journal, branch)) => (Some(journal), branch),
            None => {
                let tags =
                    stored.as_ref().and_then(Stored::header).map(|header| header.tags).unwrap_or_default();
                (None, tags.iter().find_map(|tag| Some(tag.strip_prefix(WORKTREE_TAG)?.to_owned())))
            }
        };
        Ok(Self { parent, id, branch, stored, unsaved })
    }

    fn journal(&mut self, agent: &Agent, workspace: &Workspace) -> Result<Arc<Journal>, Refusal> {
        if let Some(journal) = &self.unsaved {
            return Ok(Arc::clone(journal));
        }
        if let Some(stored) = &self.stored {
            return stored.open(workspace, Saving::On).map(Arc::new).map_err(refuse);
        }
        let parent = self.parent.journal();
        let parents_key = parent.read(|state| state.render().map(|request| request.cache_key.to_owned()));
        // Siblings of one kind have the same prefix, so they should reach the same cache.
        let cache_key = format!("{}-{}", agent.name, parents_key.unwrap_or_default());
        let tags = self.branch.iter().map(|branch| format!("{WORKTREE_TAG}{branch}")).collect();
        let header = Header { cache_key, ..new_header(workspace.dir(), tags) };
        match parent.folder() {
            Some(folder) => {
                store::create_in(folder.join(AGENTS).join(&self.id), header).map(Arc::new).map_err(refuse)
            }
            None => Ok(Arc::clone(self.unsaved.insert(Arc::new(Journal::unsaved_as(header))))),
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut known = lock(&self.parent.crew().known);
        match self.unsaved.take() {
            Some(journal) => known.insert(self.id.clone(), Member::Unsaved(journal, self.branch.take())),
            None => known.remove(&self.id),
        };
    }
}

/// The model that its file names, or else the one for the task's weight. A resumed subagent keeps its own unless a
/// weight is given.
async fn seat(
    parent: &Gate,
    parents: &Seat,
    agent: &Agent,
    tier: Option<Tier>,
    journal: &Journal,
) -> Result<Seat, Refusal> {
    let inherited = parent.journal().setup().filter(|_| agent.project_rules);
    let addition = inherited.as_deref().and_then(crate::setup::addition_in).map(str::to_owned);
    let same = Seat { addition, ..parents.clone().fixed() };
    let (options, weight) = (parent.options(), tier.unwrap_or(agent.tier));
    let choice = &options.settings.tiers[weight as usize];
    let unusable = |reason| refuse(format!("The model in subagentModelSettings cannot be used: {reason}"));
    let (name, effort) = match (journal.setup().filter(|_| tier.is_none()), &agent.file) {
        (Some(setup), _) => (setup.stands_for.clone().or_else(|| Some(setup.model.clone())), setup.effort),
        (None, Some(file)) if file.model.is_some() || tier.is_none() => {
            let owner = file.origin.path.to_string_lossy();
            return Ok(seating::as_wished(parent, same, &owner, file.model.as_deref(), file.effort).await);
        }
        (None, _) if choice.model.is_none() && parents.pool.is_empty() => {
            (None, choice.effort.or(parents.effort))
        }
        (None, _) => {
            let name = options.tier_model(weight, Some(parents.client.model())).map_err(unusable)?;
            (Some(name), choice.effort.or(parents.effort.filter(|_| choice.model.is_none())))
        }
    };
    let Some(name) = name else { return Ok(Seat { effort, ..same }) };
    seating::on_model(parent, Seat { effort, ..same }, &name).await.map_err(unusable)
}

fn child_gate(
    parent: &Gate,
    claim: &Claim<'_>,
    agent: Arc<Agent>,
    journal: Arc<Journal>,
    workspace: Arc<Workspace>,
) -> Gate {
    let in_worktree = claim.branch.is_some();
    let depth = std::iter::successors(Some(parent), |gate| Some(&gate.role()?.parent)).count();
    let kind = Arc::clone(&agent);
    let toolbox =
        parent.toolbox().keeping(move |tool| kind.may_use(tool) && (tool != "Task" || depth < DEEPEST));
    let (authority, options) = (Arc::clone(parent.authority()), Arc::clone(parent.options()));
    let equipment = Equipment { journal, workspace, toolbox, authority, options };
    let scope = parent.scope().min(agent.scope);
    let role = Role { parent: parent.clone(), id: claim.id.clone(), agent, in_worktree, scope };
    Gate::assemble(equipment, parent.undo().filter(|_| !in_worktree).cloned(), Some(role))
}

/// Shows the subagent's work to the parent's clients, and to a parent that reads it as a job.
fn relay(journal: &Journal, parent: &Gate, id: &str, printed: &Arc<Printed>) {
    let (parent, id, printed) = (Arc::clone(parent.journal()), id.to_owned(), Arc::clone(printed));
    journal.tap(move |update| {
        match update {
            Update::Entry(entry) => {
                if let Event::Replied { reply, .. } = &entry.event {
                    reply.calls.iter().for_each(|call| printed.push(format!("called {}\n", call.name)));
                }
                parent.tell(&Update::Subagent { agent: id.clone(), entry: Arc::clone(entry) });
            }
            Update::Subagent { agent, entry } => {
                parent.tell(&Update::Subagent { agent: format!("{id}/{agent}"), entry: Arc::clone(entry) });
            }
            Update::Progress(
                Progress::Text { .. }
                | Progress::Reasoning { .. }
                | Progress::Output { .. }
                | Progress::Change { .. },
            ) => {}
            Update::Progress(Progress::Warning { message }) => {
                parent.progress(Progress::Warning { message: format!("{id}: {message}") })
            }
            Update::Progress(_) => parent.tell(update),
        }
        true
    });
}

async fn work(
    gate: &Gate,
    seat: Seat,
    agent: &Agent,
    task: &str,
    cancel: &CancellationToken,
) -> Result<Output, Refusal> {
    let session = Session::open(gate.clone(), seat, None).map_err(refuse)?;
    let report = report(&session, gate, agent, task, cancel).await;
    session.close().await;
    let mut output = report?;
    let changed: Vec<_> = gate
        .journal()
        .read(|state| state.keepsakes().changed_files().map(|path| gate.workspace().show(path)).collect());
    output.value = Some(output.text.clone().into());
    if !changed.is_empty() {
        output.text += &format!("\n[It has edited: {}]", changed.join(", "));
    }
    Ok(output)
}

async fn report(
    session: &Session,
    gate: &Gate,
    agent: &Agent,
    task: &str,
    cancel: &CancellationToken,
) -> Result<Output, Refusal> {
    let (schema, most_replies) =
        agent.file.as_ref().map(|file| (file.output_schema.clone(), file.max_turns)).unwrap_or_default();
    if let Some(Err(reason)) = schema.as_ref().map(drover_kernel::check_schema) {
        return Err(refuse(format!("Not run: the outputSchema of {} is wrong: {reason}", agent.name)));
    }
    let output_schema = agent.reports_findings.then(findings::schema).or(schema);
    let limits = Limits { max_turns: most_replies.or(Some(MOST_REPLIES)), max_budget_usd: None };
    let mut prompt = Prompt { text: task.into(), images: Vec::new(), output_schema, limits };
    let mut tries = 1..=FINDINGS_TRIES;
    loop {
        let (cause, detail, Summary { answer, output, .. }) =
            session.take_turn(prompt.clone(), cancel).await.map_err(refuse)?;
        if cause != StopCause::Completed {
            let last_words = if answer.is_empty() { answer } else { format!("\nIts last words: {answer}") };
            return Ok(Output::error(format!(
                "The subagent stopped before it finished. {detail}{last_words}"
            )));
        }
        let Some(mut found) = output else { return Ok(Output::text(answer)) };
        let faults = if agent.reports_findings { findings::sift(gate, &mut found) } else { Vec::new() };
        if faults.is_empty() || tries.next() == Some(FINDINGS_TRIES) {
            if !faults.is_empty() {
                found["removedAsUnverified"] = faults.into();
            }
            return Ok(Output::text(found.to_string()));
        }
        prompt.text = format!(
            "drover checked your report, and found that:\n- {}\nSearch or Read to bear these out, or drop them. \
             Then send the whole report again.",
            faults.join("\n- ")
        );
    }
}

async fn open_worktree(parent: &Gate, branch: Option<String>) -> Result<Option<Worktree>, Refusal> {
    let Some(branch) = branch else { return Ok(None) };
    if parent.scope() != Scope::Any {
        return Err(refuse(
            "Not run: a worktree is a change, and this session is read-only. Leave out `worktree`.",
        ));
    }
    if parent.autonomy() == Autonomy::Off {
        return Err(Box::new(Output::denied("Denied: a worktree needs `--auto low`. Leave out `worktree`.")));
    }
    let workspace = Arc::clone(parent.workspace());
    let folder = workspace.resolve(parent.options().worktree_folder(workspace.root()));
    let opened = tokio::task::spawn_blocking(move || worktree::open(workspace.dir(), Some(&branch), &folder));
    opened.await.map_err(refuse)?.map(Some).map_err(refuse)
}

/// Removes the worktree if nothing would be lost, and says where the work is.
async fn close_worktree(worktree: Worktree) -> String {
    let (path, branch) = (worktree.path.display().to_string(), worktree.branch.clone());
    match tokio::task::spawn_blocking(move || worktree.close()).await {
        Ok(Ok(Closed::Removed { commits: 0 })) => "\n[It left no changes in its worktree.]".into(),
        Ok(Ok(Closed::Removed { commits })) => {
            format!("\n[Its {commits} commit(s) are on the branch {branch}, not merged.]")
        }
        _ => format!(
            "\n[Its work is in the worktree {path}, on the branch {branch}, not merged and maybe not committed.]"
        ),
    }
}
