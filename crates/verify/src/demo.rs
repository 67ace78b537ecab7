//! A demonstration: a model writes its steps once, and they are played on the base and the candidate without it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use drover_flow::{Git, Halt, Leash, Result, Tree};
use drover_protocol::{Call, CallInput, Outcome};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::evidence::Record;
use crate::{Bench, one_line, table};

const MOST_STEPS: usize = 30;
/// On the base, what a step waits for may never come.
const STEP_SECONDS: u32 = 15;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Script {
    /// Commands that build the program in a fresh checkout.
    setup: Vec<String>,
    /// Servers to leave running.
    services: Vec<String>,
    steps: Vec<Step>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Step {
    /// What a viewer sees, in a few words.
    caption: String,
    action: Move,
    /// The command to open, the URL or the file's relative path, or the target. Empty to type in the terminal.
    subject: String,
    /// What to type, if anything.
    text: String,
    keys: Vec<String>,
    /// Text that the program shows after this step.
    expect: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Move {
    TerminalOpen,
    TerminalType,
    BrowserNavigate,
    BrowserClick,
    BrowserType,
}

/// What came of playing a script on one side.
#[derive(Debug, Serialize, Deserialize)]
pub struct Take {
    /// For each step, whether what it expects was shown.
    shown: Vec<bool>,
    /// The commands before the steps that failed.
    failures: Vec<String>,
    pub files: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Demo {
    pub script: Script,
    pub base: Take,
    pub candidate: Take,
    pub folder: PathBuf,
}

/// The code on the two sides.
pub struct Sides {
    pub base: String,
    head: String,
    /// The paths at which the candidate differs from that.
    uncommitted: BTreeSet<String>,
    checkout: Git,
}

impl Sides {
    /// Without `base`, it is the last commit, or that one's parent if nothing is uncommitted.
    ///
    /// # Errors
    /// There is no such commit.
    pub async fn find(git: &Git, base: Option<&str>) -> Result<Self> {
        let head = git.commit("HEAD").await?;
        let base = match base {
            Some(name) => git.run(&["merge-base", &git.commit(name).await?, &head]).await?,
            None if git.is_dirty().await? => head.clone(),
            None => git.commit("HEAD^").await.map_err(|_| {
                Halt::broken(
                    "there is no change to show: nothing is uncommitted, and this clone has one commit",
                )
            })?,
        };
        let diff = [
            "--no-optional-locks",
            "diff",
            "--name-only",
            "-z",
            "--no-renames",
            "--ignore-submodules",
            "HEAD",
        ];
        let names =
            git.run(&diff).await? + &git.run(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
        let uncommitted = names.split_terminator('\0').map(String::from).collect();
        Ok(Self { base, head, uncommitted, checkout: git.clone() })
    }

    /// # Errors
    /// Git fails, or a file cannot be copied.
    pub async fn lay_out_candidate(&self, tree: &Tree) -> Result<()> {
        tree.reset(&self.head).await?;
        // All go first, so that nothing is written through a link.
        let root = tree.path().canonicalize().map_err(Halt::at(tree.path()))?;
        let is_direct =
            |path: &PathBuf| path.parent().is_some_and(|it| it.canonicalize().is_ok_and(|real| real == it));
        self.uncommitted
            .iter()
            .map(|name| root.join(name))
            .filter(is_direct)
            .for_each(|path| drop(fs::remove_file(path)));
        let checkout = self.checkout.dir().canonicalize().map_err(Halt::at(self.checkout.dir()))?;
        for name in &self.uncommitted {
            let (from, to) = (checkout.join(name), root.join(name));
            // Where a folder has become a link, its files are gone to git, and both paths could lead to one file.
            let found = from.symlink_metadata().ok().filter(|_| is_direct(&from));
            let Some(found) = found.filter(|it| it.is_file() || it.is_symlink()) else {
                continue;
            };
            let copy = || {
                let _ = fs::remove_dir_all(&to);
                fs::create_dir_all(to.parent().unwrap_or(&to))?;
                match found.is_symlink() {
                    true => std::os::unix::fs::symlink(fs::read_link(&from)?, &to),
                    false => fs::copy(&from, &to).map(drop),
                }
            };
            copy().map_err(Halt::at(&from))?;
        }
        // With a label, the next reset keeps what was built.
        tree.set_label("candidate")
    }
}

impl Bench<'_> {
    /// The role's folder holds the candidate.
    ///
    /// # Errors
    /// No answer holds, or the flow is halted.
    pub async fn write_script(&self, wish: &str, sides: &Sides) -> Result<Script> {
        let prompt = format!(
            "# What to show\n\n{wish}\n\nSee the change with `git diff {}` and `git status`.",
            sides.base
        );
        let name = format!("script {} {prompt}", crate::state(sides.checkout.dir()).await);
        let accept = |script: &Script, _: &[Record]| script.check(&self.role.dir, 1..=MOST_STEPS);
        let asking = (include_str!("prompts/director.md"), prompt.as_str());
        self.flow
            .step(&name, async |leash: Leash<'_>| Ok(self.ask((&name, leash), asking, accept).await?.0))
            .await
    }
}

impl Script {
    /// `dir` is where it was tried.
    pub(crate) fn check(
        &self,
        dir: &Path,
        lengths: RangeInclusive<usize>,
    ) -> std::result::Result<(), String> {
        if !lengths.contains(&self.steps.len()) {
            return Err(format!("a script has {} to {} steps.", lengths.start(), lengths.end()));
        }
        if json!(self).to_string().contains(&*dir.to_string_lossy()) {
            return Err("the script names this folder, and is played in another. Use relative paths.".into());
        }
        let idle = |step: &Step| {
            [&step.subject, &step.text].iter().any(|typed| one_line(typed).contains(&one_line(&step.expect)))
        };
        match self.steps.iter().position(idle) {
            Some(index) => Err(format!(
                "step {} must expect words that the program adds, and not only those that it is given.",
                index + 1
            )),
            None => Ok(()),
        }
    }

    pub fn captions(&self) -> impl ExactSizeIterator<Item = &str> {
        self.steps.iter().map(|step| step.caption.as_str())
    }

    pub fn calls(&self) -> Vec<Call> {
        let setup = self.setup.iter().map(|command| ("Execute", json!({"command": command})));
        let services =
            self.services.iter().map(|command| ("Execute", json!({"command": command, "service": true})));
        let steps = self.steps.iter().map(|Step { action, subject, text, keys, expect, .. }| {
            let (tool, action, name) = match action {
                Move::TerminalOpen => ("Terminal", "open", "command"),
                Move::TerminalType => ("Terminal", "type", "command"),
                Move::BrowserNavigate => ("Browser", "navigate", "url"),
                Move::BrowserClick => ("Browser", "click", "target"),
                Move::BrowserType => ("Browser", "type", "target"),
            };
            let text = Some(text).filter(|text| !text.is_empty());
            (tool, json!({"action": action, name: subject, "text": text, "keys": keys, "wait_for": expect, "timeout": STEP_SECONDS}))
        });
        let call = |((name, input), number): ((&str, _), u32)| Call {
            id: format!("demo-{number}"),
            name: name.into(),
            input: CallInput::Json(input),
        };
        setup.chain(services).chain(steps).zip(1..).map(call).collect()
    }

    /// `results` are those of [`Script::calls`].
    pub fn take(&self, results: &[(Outcome, String)], files: Vec<String>) -> Take {
        let (before, steps) = results.split_at(results.len().saturating_sub(self.steps.len()));
        let failed = self
            .setup
            .iter()
            .chain(&self.services)
            .zip(before)
            .filter(|(_, (outcome, _))| *outcome != Outcome::Ok);
        let failures = failed
            .map(|(command, (_, text))| format!("{command}: {}", drover_flow::tail(text, 300)))
            .collect();
        Take { shown: steps.iter().map(|(outcome, _)| *outcome == Outcome::Ok).collect(), failures, files }
    }
}

impl Demo {
    /// The candidate did all that the script says.
    pub fn holds(&self) -> bool {
        self.candidate.failures.is_empty() && !self.candidate.shown.contains(&false)
    }
}

impl fmt::Display for Demo {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { script, base, candidate, folder } = self;
        let rows = script.steps.iter().enumerate().map(|(index, step)| {
            let word = |take: &Take| {
                if take.shown.get(index) == Some(&true) { "shown" } else { "not shown" }.to_owned()
            };
            [format!("{}", index + 1), step.caption.clone(), step.expect.clone(), word(base), word(candidate)]
        });
        writeln!(out, "{}\n", table(["#", "Step", "Expects", "Base", "Candidate"], rows))?;
        for (side, take) in [("base", base), ("candidate", candidate)] {
            take.failures
                .iter()
                .try_for_each(|failure| writeln!(out, "On the {side}, this failed: {}", one_line(failure)))?;
        }
        if base.shown == candidate.shown {
            writeln!(out, "No step tells the two apart.")?;
        }
        write!(out, "In {}: {}", folder.display(), [&base.files[..], &candidate.files].concat().join(", "))
    }
}
