//! A folder of evals: its tasks, which the user may edit, the variants that are compared, and the results.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use drover_flow::{Halt, Journal, Result};
use drover_protocol::Effort;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::digest;
use crate::trial::Trial;

pub(crate) const FORMAT: u32 = 1;

pub struct Suite {
    pub folder: PathBuf,
}

/// A line of `tasks.jsonl`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub format: u32,
    pub id: String,
    /// The commit that the agent starts from, and the real change.
    pub parent: String,
    pub commit: String,
    pub request: String,
    pub setup: Vec<String>,
    /// They are put in place once the agent has finished.
    pub test_files: Vec<String>,
    /// Commands that fail before the real change and pass after it.
    pub fail_to_pass: Vec<String>,
    /// Commands that pass on both sides.
    pub pass_to_pass: Vec<String>,
}

/// One way to run the agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Variant {
    #[serde(skip)]
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// Added to the system prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<bool>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub settings: Map<String, Value>,
    /// Files that are written into the checkout first, such as another `AGENTS.md`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
}

impl Task {
    pub(crate) fn tests(&self) -> impl Iterator<Item = &String> {
        self.fail_to_pass.iter().chain(&self.pass_to_pass)
    }
}

impl Variant {
    /// The file is an object with a variant under each name. The first is the one that the others are compared with.
    ///
    /// # Errors
    /// What is wrong with the file.
    pub fn read(path: &Path) -> std::result::Result<Vec<Self>, String> {
        let text = drover_config::read_text(path).map_err(|error| error.to_string())?;
        let Value::Object(all) = drover_config::parse_json(&text)? else {
            return Err(
                r#"it must be an object, such as {"plain": {}, "no-script": {"script": false}}"#.into()
            );
        };
        let variant = |(name, fields): (String, Value)| {
            let variant = Self::deserialize(fields).map_err(|error| format!("{name}: {error}"))?;
            let is_outside = |file: &&String| file.split('/').any(|part| matches!(part, "" | ".." | ".git"));
            match variant.files.keys().find(is_outside) {
                Some(file) => Err(format!("{name}: {file} is not a path inside the repository")),
                None => Ok(Self { name, ..variant }),
            }
        };
        all.into_iter().map(variant).collect()
    }
}

impl Suite {
    pub fn tasks_file(&self) -> PathBuf {
        self.folder.join("tasks.jsonl")
    }

    /// None, if there is no file yet.
    ///
    /// # Errors
    /// A line is no task.
    pub fn tasks(&self) -> Result<Vec<Task>> {
        let path = self.tasks_file();
        let text = if path.exists() {
            drover_config::read_text(&path).map_err(Halt::at(&path))?
        } else {
            String::new()
        };
        let mut tasks = Vec::<Task>::new();
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            let fault = |reason: &dyn std::fmt::Display| {
                Halt::Broken(format!("{}:{number}: {reason}", path.display()))
            };
            let task: Task = serde_json::from_str(line)
                .map_err(|error| fault(&error.to_string().replace(" line 1 ", " ")))?;
            let is_commit = |id: &String| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit());
            match () {
                () if task.format > FORMAT => return Err(fault(&"it is from a newer drover")),
                () if !is_commit(&task.parent) || !is_commit(&task.commit) => {
                    return Err(fault(&"a commit is named by its id"));
                }
                () if task.fail_to_pass.is_empty() => return Err(fault(&"it has no test that would fail")),
                () if tasks.iter().any(|other| other.id == task.id) => {
                    return Err(fault(&"an earlier task has this id"));
                }
                () => tasks.push(task),
            }
        }
        Ok(tasks)
    }

    pub(crate) fn add(&self, task: &Task) -> Result<()> {
        let path = self.tasks_file();
        let is_open = std::fs::read(&path).is_ok_and(|bytes| bytes.last().is_some_and(|last| *last != b'\n'));
        let line = format!("{}{}\n", if is_open { "\n" } else { "" }, serde_json::json!(task));
        let file = std::fs::File::options().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(line.as_bytes())).map_err(Halt::at(&path))
    }

    pub(crate) fn results(&self) -> Result<Journal<Trial>> {
        Journal::open(&self.folder.join("results.jsonl"))
    }

    /// The results that hold, by variant, less those of a task or a variant that has changed since.
    pub(crate) fn trials(&self, tasks: &[Task]) -> Result<Vec<Vec<Trial>>> {
        let (current, mut groups): (Vec<_>, Vec<Vec<Trial>>) =
            (tasks.iter().map(digest).collect(), Vec::new());
        let all = self.results()?.catch_up()?.into_iter().map(|entry| entry.event);
        for trial in all.filter(|trial| current.contains(&trial.task_digest)) {
            let Some(group) = groups.iter_mut().find(|group| group[0].variant == trial.variant) else {
                groups.push(vec![trial]);
                continue;
            };
            group.retain(|own| {
                own.variant_digest == trial.variant_digest
                    && (&own.task, own.repeat) != (&trial.task, trial.repeat)
            });
            group.push(trial);
        }
        groups.iter_mut().for_each(|group| group.sort_by_key(|trial| trial.repeat));
        // Of those that came first in their runs, the latest leads.
        groups.reverse();
        groups.sort_by_key(|group| group.iter().map(|trial| trial.place).min());
        Ok(groups)
    }
}
