//! Every event that came for an expert, and what became of it: `events/journal.jsonl`, and a folder for each run.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use drover_config::experts::{Expert, Kind};
use drover_flow::{Flow, Halt, Journal, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Delivery, mark, triggers};

const PAYLOAD: &str = "payload.json";
/// How many runs in a row agents may cause on one pull request, before a person has to act on it.
const LONGEST_RALLY: usize = 6;
/// What an agent pushes under a person's name looks like that person's work, so there is a plain limit too.
const MOST_IN_AN_HOUR: usize = 20;
const HOUR_MS: i64 = 3_600_000;
const MOST_WAITING: usize = 1_000;

pub struct History {
    root: PathBuf,
    journal: Journal<Event>,
    runs: Vec<Run>,
    places: HashMap<String, usize>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    Received(Arrival),
    Ended {
        id: String,
        ending: Ending,
        #[serde(default)]
        may_repeat: bool,
    },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Arrival {
    id: String,
    expert: String,
    trigger: String,
    subject: Option<String>,
    by_agent: bool,
    /// The daemon runs it. Any other is run by the process that recorded it, or never.
    is_queued: bool,
    /// Why it starts no run.
    skipped: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ending {
    pub state: Standing,
    /// The expert's answer, or why there is none.
    pub result: String,
    pub session_id: Option<String>,
    pub cost_usd: f64,
    /// Where its commits are, if it made any apart from the user's checkout.
    pub branch: Option<String>,
    /// It failed before it had made any call, so the event may be delivered again.
    #[serde(skip)]
    pub may_repeat: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    #[default]
    Waiting,
    Running,
    Completed,
    Failed,
    Interrupted,
    Skipped,
}

/// As JSON, it is what `expert history` prints.
#[derive(Debug, Clone, Serialize)]
pub struct Run {
    pub id: String,
    pub expert: String,
    pub trigger: String,
    pub subject: Option<String>,
    /// Milliseconds since the Unix epoch.
    pub received_at: i64,
    #[serde(flatten)]
    pub ending: Ending,
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    by_agent: bool,
    #[serde(skip)]
    pub is_queued: bool,
}

impl History {
    /// # Errors
    /// The journal cannot be used.
    pub fn open(drover_home: &Path) -> Result<Self> {
        let root = drover_home.join("events");
        let journal = Journal::open(&root.join("journal.jsonl"))?;
        let mut history = Self { root, journal, runs: Vec::new(), places: HashMap::new() };
        history.catch_up().map(|()| history)
    }

    /// # Errors
    /// The journal cannot be read.
    pub fn catch_up(&mut self) -> Result<()> {
        for entry in self.journal.catch_up()? {
            match entry.event {
                Event::Received(Arrival { id, expert, trigger, subject, by_agent, is_queued, skipped }) => {
                    let skipped = skipped.map(|result| Ending {
                        state: Standing::Skipped,
                        result,
                        ..Ending::default()
                    });
                    let (ending, folder, received_at) =
                        (skipped.unwrap_or_default(), self.root.join(&id), entry.at);
                    self.places.insert(id.clone(), self.runs.len());
                    self.runs.push(Run {
                        id,
                        expert,
                        trigger,
                        subject,
                        received_at,
                        ending,
                        folder,
                        by_agent,
                        is_queued,
                    });
                }
                Event::Ended { id, ending, may_repeat } => {
                    if let Some(place) = self.places.get(&id) {
                        self.runs[*place].ending = Ending { may_repeat, ..ending };
                    }
                }
            }
        }
        Ok(())
    }

    /// Newest first.
    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.runs.iter().rev().cloned().map(|mut run| {
            run.ending.state = match run.ending.state {
                Standing::Waiting if Flow::is_running(&run.folder) => Standing::Running,
                Standing::Waiting if !run.is_queued => Standing::Interrupted,
                state => state,
            };
            run
        })
    }

    /// What the daemon has yet to finish, oldest first.
    pub fn queue(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| run.is_queued && run.ending.state == Standing::Waiting)
    }

    /// Stores a delivery, unless it has come before and had its run. Says whether it is new, and gives nothing while the queue is full.
    ///
    /// # Errors
    /// It cannot be stored.
    pub fn receive(&mut self, expert: &Expert, delivery: &Delivery) -> Result<Option<(Run, bool)>> {
        let (name, subject, by_agent) = (&expert.agent.name, delivery.subject(), delivery.is_by_agent());
        let id = identify(name, delivery.body);
        self.catch_up()?;
        let earlier = self.places.get(&id).map(|place| self.runs[*place].clone());
        if let Some(run) =
            earlier.as_ref().filter(|run| run.ending.state != Standing::Skipped && !run.ending.may_repeat)
        {
            return Ok(Some((run.clone(), false)));
        }
        let skipped = match () {
            () if !triggers::wants(expert, delivery) => Some("no trigger wants it".into()),
            () if delivery.says(&mark(name)) => Some("the expert wrote it itself".into()),
            () if self.queue().filter(|run| run.expert == *name).count() >= MOST_WAITING => return Ok(None),
            () => subject.as_ref().and_then(|subject| self.guard(name, subject, by_agent)),
        };
        if let Some(run) = earlier.filter(|_| skipped.is_some()) {
            return Ok(Some((run, false)));
        }
        let trigger = format!("{} {}", delivery.kind.name(), delivery.event).trim_end().into();
        let arrival =
            Arrival { id, expert: name.clone(), trigger, subject, by_agent, is_queued: true, skipped };
        self.record(arrival, &delivery.payload).map(|run| Some((run, true)))
    }

    /// Stores that a schedule has come due, once for each `time`.
    ///
    /// # Errors
    /// It cannot be stored.
    pub fn tick(&mut self, expert: &str, time: jiff::Timestamp) -> Result<()> {
        let (id, trigger) = (identify(expert, format!("at {time}").as_bytes()), Kind::Cron.name().to_owned());
        let is_behind = self.queue().any(|run| run.expert == expert && run.trigger == trigger);
        let skipped = is_behind.then(|| "its last scheduled run had not ended".into());
        if self.places.contains_key(&id) {
            return Ok(());
        }
        let arrival =
            Arrival { id, expert: expert.into(), trigger, is_queued: true, skipped, ..Arrival::default() };
        self.record(arrival, &Value::Null).map(drop)
    }

    /// Stores a run that the caller will carry out.
    ///
    /// # Errors
    /// It cannot be stored.
    pub fn begin(&mut self, expert: &str, trigger: String, payload: &Value) -> Result<Run> {
        let id = identify(expert, uuid::Uuid::new_v4().as_bytes());
        self.record(Arrival { id, expert: expert.into(), trigger, ..Arrival::default() }, payload)
    }

    /// # Errors
    /// It cannot be stored.
    pub fn end(&mut self, run: &Run, ending: Ending) -> Result<Run> {
        self.journal.append(&Event::Ended {
            id: run.id.clone(),
            ending: ending.clone(),
            may_repeat: ending.may_repeat,
        })?;
        self.catch_up().map(|()| Run { ending, ..run.clone() })
    }

    /// Why agents may not set each other off once more.
    fn guard(&self, expert: &str, subject: &str, by_agent: bool) -> Option<String> {
        let about = || self.runs.iter().rev().filter(|run| run.subject.as_deref() == Some(subject));
        let has_run = |run: &&Run| run.ending.state != Standing::Skipped;
        let (rally, now) = (about().take_while(|run| run.by_agent).filter(has_run), jiff::Timestamp::now());
        let recent = about()
            .filter(has_run)
            .filter(|run| run.expert == expert && now.as_millisecond() - run.received_at < HOUR_MS);
        match () {
            () if by_agent && rally.count() >= LONGEST_RALLY => Some(format!(
                "agents have answered each other {LONGEST_RALLY} times here, so a person is next"
            )),
            () => (recent.count() >= MOST_IN_AN_HOUR)
                .then(|| format!("it has run {MOST_IN_AN_HOUR} times on this in an hour")),
        }
    }

    fn record(&mut self, arrival: Arrival, payload: &Value) -> Result<Run> {
        let (id, folder) = (arrival.id.clone(), self.root.join(&arrival.id));
        if arrival.skipped.is_none() {
            let stored = fs::create_dir_all(&folder).and_then(|()| {
                let mut file = File::create(folder.join(PAYLOAD))?;
                file.write_all(payload.to_string().as_bytes())?;
                [file, File::open(&folder)?, File::open(&self.root)?].iter().try_for_each(File::sync_all)
            });
            stored.map_err(Halt::at(&folder))?;
        }
        self.journal.append(&Event::Received(arrival))?;
        self.catch_up()?;
        let place = self.places.get(&id).ok_or_else(|| Halt::broken("the history has lost an event"))?;
        Ok(self.runs[*place].clone())
    }
}

impl Run {
    /// # Errors
    /// Its file is gone or damaged.
    pub fn payload(&self) -> Result<Value> {
        let path = self.folder.join(PAYLOAD);
        fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)).map_err(Halt::at(&path))
    }
}

fn identify(expert: &str, key: &[u8]) -> String {
    blake3::Hasher::new().update(expert.as_bytes()).update(b"\0").update(key).finalize().to_hex()[..16].into()
}
