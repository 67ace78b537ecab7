//! What `Terminal` and `Browser` share: a program that runs as a job, waiting for what it shows, and recording it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use drover_engine::{Grant, JobHandle, Output};
use drover_host::Workspace;
use serde_json::{Value, json};

use crate::arguments::Arguments;
use crate::declaration::{integer, string, strings};

/// The parameter of `Execute` that names the tool which drives the command. Models are not told of it.
pub(crate) const DRIVER: &str = "driven_by";
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// What has not changed for this long is taken to be all that there is.
const STILL: Duration = Duration::from_millis(400);
/// An animation is never still.
const LONGEST_SETTLING: f64 = 5.0;
const USUAL_WAIT: f64 = 30.0;
const LONGEST_WAIT: f64 = 600.0;
const LARGEST_RECORDING: usize = 32 << 20;

/// What the two tools have shown since [`Film::start`].
#[derive(Default)]
pub struct Film {
    /// The terminal's output, each piece with its time.
    pub output: Vec<(Instant, Vec<u8>)>,
    /// One for each call.
    pub frames: Vec<Frame>,
    bytes: usize,
}

pub enum Frame {
    Screen(String),
    Png(Vec<u8>),
}

type Camera = Mutex<Option<Film>>;

impl Film {
    pub fn start(workspace: &Workspace) {
        *lock(&workspace.kept::<Camera>()) = Some(Self::default());
    }

    pub fn finish(workspace: &Workspace) -> Self {
        lock(&workspace.kept::<Camera>()).take().unwrap_or_default()
    }

    pub(crate) fn is_rolling(workspace: &Workspace) -> bool {
        lock(&workspace.kept::<Camera>()).is_some()
    }

    pub(crate) fn hear(workspace: &Workspace, bytes: &[u8]) {
        if let Some(film) =
            lock(&workspace.kept::<Camera>()).as_mut().filter(|it| it.bytes < LARGEST_RECORDING)
        {
            film.bytes += bytes.len();
            film.output.push((Instant::now(), bytes.into()));
        }
    }

    pub(crate) fn see(workspace: &Workspace, frame: Frame) {
        if let Some(film) = lock(&workspace.kept::<Camera>()).as_mut() {
            film.frames.push(frame);
        }
    }
}

/// A session's one program of a kind: its job, and what it has shown.
#[derive(Default)]
pub(crate) struct Driven<T> {
    pub(crate) job: Mutex<Option<Arc<JobHandle>>>,
    pub(crate) shown: Mutex<T>,
}

impl<T: Default + Send + 'static> Driven<T> {
    pub(crate) fn of(workspace: &Workspace) -> Arc<Self> {
        workspace.kept()
    }

    pub(crate) fn job(&self) -> Option<Arc<JobHandle>> {
        lock(&self.job).clone()
    }

    pub(crate) fn running(&self) -> Option<Arc<JobHandle>> {
        self.job().filter(|job| job.ending().is_none())
    }

    /// It is a call of `Execute`, so that every rule, hook and limit on commands holds for it.
    pub(crate) async fn start(
        &self,
        grant: &Grant,
        tool: &str,
        command: &str,
    ) -> Result<Arc<JobHandle>, String> {
        self.close().await;
        *lock(&self.shown) = T::default();
        let started = grant.call("Execute".into(), json!({"command": command, DRIVER: tool})).await?;
        let job = started["id"].as_str().and_then(|id| grant.jobs().get(id)).ok_or("It did not start.")?;
        Ok(Arc::clone(lock(&self.job).insert(job)))
    }

    pub(crate) async fn close(&self) -> Output {
        let job = lock(&self.job).take();
        if let Some(job) = job {
            job.stop();
            job.ended().await;
        }
        Output::text("[Closed.]")
    }
}

/// When a call has waited enough.
pub(crate) struct Patience {
    wanted: Option<String>,
    longest: Duration,
}

/// Follows what a program shows during one call.
pub(crate) struct Watch<'a> {
    patience: &'a Patience,
    began: Instant,
    changed: Instant,
    pub(crate) view: String,
}

impl Patience {
    pub(crate) fn parse(arguments: &Arguments<'_>) -> Result<Self, String> {
        let wanted = arguments.text(&["wait_for"])?;
        let usual = if wanted.is_some() { USUAL_WAIT } else { LONGEST_SETTLING };
        let seconds = arguments.number(&["timeout"])?.filter(|seconds| *seconds > 0.0).unwrap_or(usual);
        Ok(Self { wanted, longest: Duration::from_secs_f64(seconds.min(LONGEST_WAIT)) })
    }

    pub(crate) fn watch(&self) -> Watch<'_> {
        Watch { patience: self, began: Instant::now(), changed: Instant::now(), view: String::new() }
    }
}

impl Watch<'_> {
    /// Takes what is shown now. If that is not enough, it pauses and says so.
    pub(crate) async fn wants_more(&mut self, view: String, is_busy: bool, is_over: bool) -> bool {
        if view != self.view || is_busy {
            (self.view, self.changed) = (view, Instant::now());
        }
        let is_enough = match &self.patience.wanted {
            Some(wanted) => self.view.contains(wanted) && self.changed.elapsed() >= LOOK_EVERY,
            None => self.changed.elapsed() >= STILL,
        };
        if is_enough || is_over || self.began.elapsed() >= self.patience.longest {
            return false;
        }
        tokio::time::sleep(LOOK_EVERY).await;
        true
    }

    /// The text that was waited for is not repeated, or it could be cited as seen.
    pub(crate) fn report(&self, notes: &str) -> Output {
        let failed = self.patience.wanted.as_ref().is_some_and(|wanted| !self.view.contains(wanted));
        let miss = if failed { "\n[What you waited for did not appear.]" } else { "" };
        Output {
            failed,
            ..Output::text(format!("{}\n{notes}", self.view).trim_matches('\n').to_owned() + miss)
        }
    }
}

/// The optional parameters of both tools, after a tool's own.
pub(crate) fn parameters(own: &[&str]) -> Value {
    let shared = [("text", string()), ("keys", strings()), ("wait_for", string()), ("timeout", integer())];
    own.iter().map(|name| (*name, string())).chain(shared).collect()
}

pub(crate) fn actions(names: &[&str]) -> Value {
    json!({"action": {"type": "string", "enum": names}})
}

/// `text`, in which spaces count.
pub(crate) fn typed(arguments: &Arguments<'_>) -> Option<String> {
    arguments.content(&["text"]).ok()
}

/// Ends the work when the user interrupts.
pub(crate) async fn attend(grant: &Grant, work: impl Future<Output = Result<Output, String>>) -> Output {
    let ended = grant.cancel().run_until_cancelled(work).await;
    ended.unwrap_or_else(|| Err("It was interrupted.".into())).unwrap_or_else(Output::error)
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
