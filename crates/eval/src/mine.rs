//! Turns commits into tasks. Tests are run to see which a commit makes pass, and a model only words the request.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use drover_flow::{Crew, Flow, Git, Halt, Leash, Result, Role, is_test_file};
use drover_protocol::Call;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::checkout::{Checkout, changed, diff};
use crate::suite::FORMAT;
use crate::{Suite, Task, digest, head, refuse};

/// A larger commit is more than one task.
const MOST_FILES: usize = 20;
const LONGEST_DIFF: usize = 60_000;
/// A shorter line of the fix, such as `return None`, gives nothing away.
const TELLING_LINE: usize = 24;
const MOST_NAMES: usize = 40;
/// How many test files that the commit left alone must go on passing.
const MOST_BYSTANDERS: usize = 8;
/// After this many commits in a row that cannot be built or tested, the commands are wrong, or wrong for history so old.
const MOST_FAILURES: usize = 10;
const CODE: &str = "c cc cpp cs ex exs go java js jsx kt mjs php py rb rs scala sh swift ts tsx";

pub struct Miner<'a> {
    pub suite: &'a Suite,
    pub repository: Git,
    /// Holds the throw-away checkouts.
    pub shelf: PathBuf,
    pub crew: &'a Crew,
    pub flow: &'a Flow,
    pub model: Option<String>,
    pub setup: Vec<String>,
    /// `{}` stands for a test file. Without it, the command runs them all.
    pub test: String,
}

enum Find {
    Task(Box<Task>),
    /// Why the commit makes none.
    Nothing(String),
    /// The same, where the machine may be to blame, so the commit is tried again next time.
    Failure(String),
}

#[derive(Deserialize, JsonSchema)]
struct Wording {
    request: String,
}

/// The files that a commit adds or changes.
struct Change {
    parent: String,
    commit: String,
    tests: Vec<String>,
    sources: Vec<String>,
}

impl Miner<'_> {
    /// Looks through `commits` for `wanted` new tasks, and says how many it found. A task that the user has deleted stays so.
    ///
    /// # Errors
    /// The work is halted. What it has found is kept.
    pub async fn mine(&self, commits: &[&str], wanted: usize, tell: &dyn Fn(String)) -> Result<usize> {
        let (known, mut found, mut failures) = (self.suite.tasks()?, 0, 0);
        for commit in commits.iter().filter(|commit| known.iter().all(|task| task.commit != **commit)) {
            if found == wanted {
                break;
            }
            if failures == MOST_FAILURES {
                tell(format!(
                    "The last {failures} could not be tested. Check --setup and --test, or give a range of older commits."
                ));
                break;
            }
            let Some(change) = self.change(commit).await? else { continue };
            let step = format!("{commit} {}", digest(&(&self.setup, &self.test)));
            let examined = self.flow.step(&step, async |leash| {
                let find = self.examine(&change, leash).await?;
                match &find {
                    Find::Task(task) => {
                        self.suite.add(task)?;
                        found += 1;
                        tell(format!(
                            "{commit:.10}  a task: {}",
                            task.request.lines().next().unwrap_or_default()
                        ));
                    }
                    Find::Nothing(reason) => tell(format!("{commit:.10}  {reason}")),
                    Find::Failure(reason) => {
                        tell(format!("{commit:.10}  {reason}"));
                        return refuse(reason);
                    }
                }
                Ok(())
            });
            failures = match examined.await {
                Err(Halt::Unanswered(_)) => failures + 1,
                examined => examined.map(|()| 0)?,
            };
        }
        Ok(found)
    }

    /// Absent unless the commit changes both tests and something else.
    async fn change(&self, commit: &str) -> Result<Option<Change>> {
        let Ok(parent) = self.repository.commit(&format!("{commit}^")).await else { return Ok(None) };
        let mut tests = changed(&self.repository, &parent, commit, "AM").await?;
        let mut sources = changed(&self.repository, &parent, commit, "AMD").await?;
        tests.retain(|path| is_test_file(path));
        sources.retain(|path| !is_test_file(path));
        let fits = !tests.is_empty() && !sources.is_empty() && tests.len() + sources.len() <= MOST_FILES;
        Ok(fits.then(|| Change { parent, commit: commit.into(), tests, sources }))
    }

    async fn examine(&self, change: &Change, leash: Leash<'_>) -> Result<Find> {
        let Change { parent, commit, tests, .. } = change;
        // Each side has a checkout of its own, so that nothing which one has built is left for the other.
        let set_up = async |start: &str| {
            let checkout = Checkout::new(&self.repository, start, &self.shelf, self.crew, &leash).await?;
            Ok::<_, Halt>(match checkout.run_all(&self.setup).await? {
                Some(failed) => {
                    Err(Find::Failure(format!("its setup fails: {}", last_words(&failed.output))))
                }
                None => Ok(checkout),
            })
        };
        let after = match set_up(commit).await? {
            Ok(checkout) => checkout,
            Err(failure) => return Ok(failure),
        };
        let (mut passing, mut complaint) = (Vec::new(), None);
        for command in self.commands(tests) {
            // Twice, to leave out what is flaky.
            match after.run_all([&command, &command]).await? {
                Some(failed) => complaint = Some(last_words(&failed.output)),
                None => passing.push(command),
            }
        }
        if passing.is_empty() {
            return Ok(match complaint {
                Some(complaint) => Find::Failure(format!("its own tests do not pass: {complaint}")),
                None => Find::Nothing("none of its tests is code".into()),
            });
        }
        let before = match set_up(parent).await? {
            Ok(checkout) => checkout,
            Err(failure) => return Ok(failure),
        };
        before.take(commit, tests).await?;
        let (mut fail_to_pass, mut pass_to_pass) = (Vec::new(), Vec::new());
        for command in passing {
            (if before.run(&command).await?.passed { &mut pass_to_pass } else { &mut fail_to_pass })
                .push(command);
        }
        if fail_to_pass.is_empty() {
            return Ok(Find::Nothing("its tests pass without it".into()));
        }
        for command in self.commands(&self.bystanders(change).await?) {
            if before.run(&command).await?.passed && after.run(&command).await?.passed {
                pass_to_pass.push(command);
            }
        }
        drop((before, after));
        let request = match self.word(change, leash).await {
            Err(Halt::Unanswered(reason)) => return Ok(Find::Nothing(format!("no request holds: {reason}"))),
            request => request?,
        };
        let (id, parent, commit) = (format!("{commit:.10}"), parent.clone(), commit.clone());
        let (setup, test_files) = (self.setup.clone(), tests.clone());
        Ok(Find::Task(
            Task {
                format: FORMAT,
                id,
                parent,
                commit,
                request,
                setup,
                test_files,
                fail_to_pass,
                pass_to_pass,
            }
            .into(),
        ))
    }

    /// Other test files, to show whether a change breaks what worked. Those that name a changed file come first.
    async fn bystanders(&self, Change { commit, tests, sources, .. }: &Change) -> Result<Vec<String>> {
        if !self.test.contains("{}") {
            return Ok(Vec::new());
        }
        let git = &self.repository;
        let all = git.run(&["ls-tree", "-r", "-z", "--name-only", commit]).await?;
        let mut others: Vec<String> = all
            .split_terminator('\0')
            .filter(|path| is_test_file(path) && is_code(path))
            .map(Into::into)
            .collect();
        others.retain(|path| !tests.contains(path));
        let stems = sources.iter().flat_map(|path| ["-e", stem(path)]);
        let search: Vec<_> = ["grep", "-lzwF"].into_iter().chain(stems).chain([&**commit]).collect();
        // It fails when nothing matches.
        let naming = git.run(&search).await.unwrap_or_default();
        let naming: BTreeSet<_> =
            naming.split('\0').filter_map(|found| Some(found.split_once(':')?.1)).collect();
        others.sort_by_cached_key(|path| (!naming.contains(&**path), digest(&(commit, path))));
        others.truncate(MOST_BYSTANDERS);
        Ok(others)
    }

    fn commands(&self, tests: &[String]) -> BTreeSet<String> {
        let quoted = |path: &str| format!("'{}'", path.replace('\'', r"'\''"));
        let runnable = tests.iter().filter(|path| !self.test.contains("{}") || is_code(path));
        runnable.map(|path| self.test.replace("{}", &quoted(&format!("./{path}")))).collect()
    }

    async fn word(
        &self,
        Change { parent, commit, tests, sources }: &Change,
        leash: Leash<'_>,
    ) -> Result<String> {
        let git = &self.repository;
        let (fix, tested) =
            (diff(git, parent, commit, sources).await?, diff(git, parent, commit, tests).await?);
        let mut names = Vec::new();
        for name in words(&fix).intersection(&words(&tested)).take(MOST_NAMES) {
            if !git
                .holds(&["grep", "--quiet", "--word-regexp", "--fixed-strings", "-e", name, parent])
                .await?
            {
                names.push(*name);
            }
        }
        // A test cannot import a new module unless the agent gives it the same name.
        let new = changed(git, parent, commit, "A").await?;
        let is_used = |name: &&str| {
            added(&tested).any(|line| line.split(|c| !is_word(c) && c != '-').any(|word| word == *name))
        };
        let modules = new
            .iter()
            .filter(|path| sources.contains(path) && is_code(path))
            .map(|path| stem(path))
            .filter(is_used);
        let names = Vec::from_iter(names.into_iter().chain(modules).collect::<BTreeSet<_>>());
        let prompt = format!(
            "# The commit's message\n\n{}\n\n# Its tests\n\n{}\n\n# The change itself\n\n{}\n\n# New words that the tests rest on\n\n{}",
            git.run(&["log", "-1", "--format=%B", commit]).await?,
            head(&tested, LONGEST_DIFF),
            head(&fix, LONGEST_DIFF),
            if names.is_empty() { "None.".into() } else { names.join(", ") },
        );
        let accept = async |Wording { request }: &Wording, _: &[Call]| {
            let (said, shown) = (squeeze(request), squeeze(&tested));
            let gives_away = |line: &&str| {
                let line = squeeze(line);
                line.len() >= TELLING_LINE && said.contains(&line) && !shown.contains(&line)
            };
            let missing: Vec<_> = names.iter().copied().filter(|name| !request.contains(name)).collect();
            match added(&fix).find(gives_away) {
                Some(line) => refuse(format!(
                    "it quotes the change: `{}`. Say what must happen, and not how.",
                    line.trim()
                )),
                None if request.contains(&commit[..7]) => refuse("it names the commit."),
                None if !missing.is_empty() => {
                    refuse(format!("nobody could guess these, so name them: {}.", missing.join(", ")))
                }
                None if request.trim().is_empty() => refuse("it is empty."),
                None => Ok(()),
            }
        };
        // In the repository, the session would be the one that `--continue` takes up.
        let empty = tempfile::tempdir().map_err(Halt::broken)?;
        let mut role = Role::new(empty.path(), include_str!("request.md"));
        (role.options.model, role.options.restrict_tools) = (self.model.clone(), Some(Vec::new()));
        role.title = format!("Eval: a request for {commit:.10}");
        let mut agent = self.crew.hire(role, leash).await?;
        let wording = agent.ask(&prompt, accept).await;
        agent.dismiss().await;
        Ok(wording?.request.trim().into())
    }
}

fn is_code(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, end)| CODE.split(' ').any(|known| known == end))
}

fn stem(path: &str) -> &str {
    Path::new(path).file_stem().and_then(|stem| stem.to_str()).unwrap_or(path)
}

fn added(diff: &str) -> impl Iterator<Item = &str> {
    diff.lines().filter(|line| !line.starts_with("+++ ")).filter_map(|line| line.strip_prefix('+'))
}

/// The words on added lines that look like names in code, and not like prose.
fn words(diff: &str) -> BTreeSet<&str> {
    let pieces = added(diff).flat_map(|line| line.split_inclusive(|c| !is_word(c)));
    let names = pieces.filter_map(|piece| {
        let word = piece.trim_end_matches(|c| !is_word(c));
        let is_code =
            piece.ends_with('(') || word.contains('_') || word.chars().skip(1).any(char::is_uppercase);
        (is_code && word.len() > 2 && !word.starts_with(char::is_numeric)).then_some(word)
    });
    names.collect()
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn squeeze(text: &str) -> String {
    text.split_whitespace().collect()
}

fn last_words(output: &str) -> String {
    let mut lines =
        output.lines().rev().filter(|line| !line.trim().is_empty() && !line.starts_with("[Exit code"));
    head(lines.next().unwrap_or("it printed nothing"), 200)
}
