//! The one table of commands, scripts and subagents that go on in the background.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use drover_host::{Capture, Spill};
use drover_protocol::{Effect, Job, Outcome, Progress};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Notify, SetOnce};
use tokio_util::sync::CancellationToken;

use crate::{Journal, lock};

/// How many jobs may run at once.
pub(crate) const MOST_RUNNING: usize = 64;
/// How many jobs that have ended can still be read.
const MOST_ENDED: usize = 32;
/// How much of one piece of output clients are sent. They show only its end.
const RELAYED_BYTES: usize = 2_000;

/// A session's jobs.
#[derive(Default)]
pub struct Jobs(Mutex<Vec<Arc<JobHandle>>>);

/// One job, running or ended.
pub struct JobHandle {
    pub job: Job,
    pub printed: Arc<Printed>,
    pub(crate) effects: Vec<Effect>,
    pub(crate) input: Option<UnboundedSender<Vec<u8>>>,
    pub(crate) cancel: CancellationToken,
    pub(crate) began: Instant,
    pub(crate) ending: SetOnce<JobEnding>,
}

/// How a job ended.
#[derive(Debug, Clone)]
pub struct JobEnding {
    pub outcome: Outcome,
    /// The output that had not been read.
    pub output: String,
    /// That output with the job's name and status, for the model.
    pub report: String,
}

/// What a call has printed and the model has not read, in bounded memory.
pub struct Printed {
    unread: Mutex<Capture>,
    spill: Spill,
    limit: usize,
    grown: Notify,
    /// The journal whose clients watch, and the id of the call.
    audience: OnceLock<(Weak<Journal>, String)>,
}

impl Jobs {
    /// Oldest first.
    pub fn list(&self) -> Vec<Arc<JobHandle>> {
        lock(&self.0).clone()
    }

    /// Finds `job-3` by that name or as `3`.
    pub fn get(&self, id: &str) -> Option<Arc<JobHandle>> {
        let named =
            |handle: &&Arc<JobHandle>| handle.job.id == id || handle.job.id.strip_prefix("job-") == Some(id);
        lock(&self.0).iter().find(named).cloned()
    }

    pub(crate) fn running(&self) -> usize {
        lock(&self.0).iter().filter(|handle| handle.ending().is_none()).count()
    }

    pub(crate) fn add(&self, handle: Arc<JobHandle>) {
        let mut table = lock(&self.0);
        let ended = |handle: &Arc<JobHandle>| handle.ending().is_some();
        if table.iter().filter(|handle| ended(handle)).count() >= MOST_ENDED
            && let Some(oldest) = table.iter().position(ended)
        {
            table.remove(oldest);
        }
        table.push(handle);
    }

    /// Stops the jobs that `which` picks, and waits until each has logged its end.
    pub(crate) async fn stop(&self, which: impl Fn(&Job) -> bool) {
        // A script that is being stopped may just have started another job.
        loop {
            let mut picked = self.list();
            picked.retain(|handle| handle.ending().is_none() && which(&handle.job));
            if picked.is_empty() {
                return;
            }
            picked.iter().for_each(|handle| handle.stop());
            for handle in picked {
                handle.ended().await;
            }
        }
    }
}

impl JobHandle {
    /// Absent while it runs.
    pub fn ending(&self) -> Option<&JobEnding> {
        self.ending.get()
    }

    pub async fn ended(&self) -> &JobEnding {
        self.ending.wait().await
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn stop(&self) {
        self.cancel.cancel();
    }

    /// Sends input. Returns false when the job takes none.
    pub fn write(&self, bytes: Vec<u8>) -> bool {
        self.input.as_ref().is_some_and(|input| input.send(bytes).is_ok())
    }
}

impl JobEnding {
    pub(crate) fn new(job: &Job, outcome: Outcome, output: &str) -> Self {
        let report =
            format!("<job-result>\n{} ({}) {}.\n{output}", job.id, job.description, Self::word(outcome));
        Self { outcome, output: output.into(), report: format!("{}\n</job-result>", report.trim_end()) }
    }

    pub fn status(&self) -> &'static str {
        Self::word(self.outcome)
    }

    fn word(outcome: Outcome) -> &'static str {
        match outcome {
            Outcome::Ok => "finished",
            Outcome::Failed | Outcome::Denied => "failed",
            Outcome::Interrupted => "stopped",
        }
    }
}

impl Printed {
    /// `result_bytes` is the most that a result may hold. Room is left in it for the notes that end one.
    pub(crate) fn new(spill: &Spill, result_bytes: usize) -> Arc<Self> {
        let limit = result_bytes - result_bytes / 10;
        let unread = Mutex::new(Capture::new(spill.clone(), limit));
        Arc::new(Self {
            unread,
            spill: spill.clone(),
            limit,
            grown: Notify::new(),
            audience: OnceLock::new(),
        })
    }

    /// Shows what is printed to the session's clients, as it comes.
    pub(crate) fn relay(&self, journal: &Arc<Journal>, call: &str) {
        let _ = self.audience.set((Arc::downgrade(journal), call.into()));
    }

    pub fn push(&self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        lock(&self.unread).push(bytes);
        if let Some((journal, call)) = self.audience.get()
            && let Some(journal) = journal.upgrade()
        {
            let text = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(RELAYED_BYTES)..]).into();
            journal.progress(Progress::Output { call: call.clone(), text });
        }
        self.grown.notify_waiters();
    }

    /// All that is unread, with its middle spilled if it is long.
    pub fn take(&self) -> String {
        std::mem::replace(&mut *lock(&self.unread), Capture::new(self.spill.clone(), self.limit)).finish()
    }

    /// As [`take`](Self::take), while more may come. What may be the start of a stored secret stays unread.
    pub fn take_so_far(&self) -> String {
        lock(&self.unread).take_so_far()
    }

    /// Waits until there is something unread and then a pause of `quiet`.
    pub async fn settled(&self, quiet: Duration) {
        loop {
            let grown = self.grown.notified();
            let is_empty = lock(&self.unread).is_empty();
            if tokio::time::timeout(quiet, grown).await.is_err() && !is_empty {
                return;
            }
        }
    }
}
