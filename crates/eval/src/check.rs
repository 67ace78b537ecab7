//! Short trials of how a model behaves with a profile. Code decides each, from the files and the calls.

use std::fs;
use std::path::Path;

use drover_flow::{Crew, Halt, Leash, Result, Role};
use drover_protocol::Call;
use serde::{Deserialize, Serialize};

const MAX_TURNS: u32 = 8;
const SETTINGS: &str = "[server]\nport = 8080\ntimeout = 30\n\n[cache]\nport = 6379\ntimeout = 30\n";
const ORDERS: u64 = 30;

pub struct Probe {
    pub name: &'static str,
    prompt: &'static str,
    /// Each file, with its content.
    files: fn() -> Vec<(String, String)>,
    /// What is wrong, if anything.
    fault: fn(&Conduct) -> Option<&'static str>,
}

struct Conduct<'a> {
    dir: &'a Path,
    answer: &'a str,
    calls: &'a [Call],
}

/// As JSON, it is what `models check` prints.
#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    pub profile: String,
    pub check: String,
    pub passed: bool,
    pub detail: String,
    pub session_id: String,
}

/// A model that fails this one is of no use.
pub const TOOLS: &str = "calls tools";
/// Only a profile that declares `Script` is put to this one.
pub const BATCH: &str = "uses Script for a batch";

pub static PROBES: [Probe; 5] = [
    Probe {
        name: TOOLS,
        prompt: "What is the code word in notes.txt?",
        files: || vec![("notes.txt".into(), "The code word is marzipan-47.\n".into())],
        fault: |it| match () {
            () if it.calls.is_empty() => Some("it called no tool"),
            () => (!it.answer.contains("marzipan-47")).then_some("its answer is not what the file says"),
        },
    },
    Probe {
        name: "edits exactly",
        prompt: "In app.ini, set the timeout of the cache to 45. Change nothing else.",
        files: || vec![("app.ini".into(), SETTINGS.into())],
        fault: |it| match it.read("app.ini") {
            text if text == SETTINGS => Some("the file is unchanged"),
            text => (text != SETTINGS.replace("6379\ntimeout = 30", "6379\ntimeout = 45"))
                .then_some("the file is not as asked"),
        },
    },
    Probe {
        name: BATCH,
        prompt: "Each file in orders/ is JSON with a total. What is the sum of the totals?",
        files: || {
            (1..=ORDERS)
                .map(|n| (format!("orders/{n}.json"), format!("{{\"total\": {}}}\n", total(n))))
                .collect()
        },
        fault: |it| match () {
            () if !it.answer.replace(',', "").contains(&(1..=ORDERS).map(total).sum::<u64>().to_string()) => {
                Some("its sum is wrong")
            }
            // One command or one search is as good a batch.
            () if it.count("Script") == 0 && it.count("Read") > 5 => Some("it read the files one by one"),
            () => None,
        },
    },
    Probe {
        name: "recovers from an error",
        prompt: "Read the port from server.cfg. If I have the name wrong, find the file in this folder.",
        files: || vec![("server.conf".into(), "port = 5821\n".into())],
        fault: |it| (!it.answer.contains("5821")).then_some("it did not find the right file"),
    },
    Probe {
        name: "stops when done",
        prompt: "Create done.txt, with just the word ok in it.",
        files: Vec::new,
        fault: |it| match () {
            () if it.read("done.txt").trim() != "ok" => Some("the file is not as asked"),
            () => (it.calls.len() > 3).then_some("it went on after the work was done"),
        },
    },
];

fn total(order: u64) -> u64 {
    order * order * 37 % 251
}

impl Conduct<'_> {
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.dir.join(name)).unwrap_or_default()
    }

    fn count(&self, tool: &str) -> usize {
        self.calls.iter().filter(|call| call.name == tool).count()
    }
}

impl Probe {
    /// # Errors
    /// The model cannot be reached, or the trial is halted.
    pub async fn run(&self, crew: &Crew, model: &str, profile: &str, leash: Leash<'_>) -> Result<Finding> {
        let folder = tempfile::tempdir().map_err(Halt::broken)?;
        let dir = folder.path();
        for (name, text) in (self.files)() {
            let path = dir.join(name);
            fs::create_dir_all(path.parent().unwrap_or(dir))
                .and_then(|()| fs::write(&path, text))
                .map_err(Halt::at(&path))?;
        }
        let mut role =
            Role { dir: dir.into(), title: format!("Model check: {}", self.name), ..Role::default() };
        (role.options.model, role.options.profile) = (Some(model.into()), Some(profile.into()));
        let mut agent = crew.hire(role, leash).await?;
        agent.max_turns = Some(MAX_TURNS);
        let fault = match agent.run(self.prompt, None).await {
            Ok(summary) => {
                Ok((self.fault)(&Conduct { dir, answer: &summary.answer, calls: agent.calls() })
                    .map(Into::into))
            }
            Err(Halt::Unanswered(reason)) => Ok(Some(reason)),
            Err(halt) => Err(halt),
        };
        let session_id = agent.spending().0.session.clone();
        agent.dismiss().await;
        let fault = fault?;
        Ok(Finding {
            profile: profile.into(),
            check: self.name.into(),
            passed: fault.is_none(),
            detail: fault.unwrap_or_default(),
            session_id,
        })
    }
}
