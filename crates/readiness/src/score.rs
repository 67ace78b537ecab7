//! Takes each criterion to the repository, or to each of its apps, and makes a report of the verdicts.

use std::path::Path;

use drover_flow::{Git, Halt, Result};
use rayon::prelude::*;

use crate::apps::{self, App};
use crate::checks::{Finding, History};
use crate::criteria::{self, CRITERIA, Criterion, Probe, Referee};
use crate::files::{Entry, Files};
use crate::report::{AppNote, Report, SKIPPED, Score, UNASSESSED};

/// How many files of one kind are read, for one criterion and one app.
const MOST_READ: usize = 1_000;

pub(crate) struct Repository {
    pub(crate) files: Files,
    pub(crate) apps: Vec<App>,
    pub(crate) history: History,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Verdict {
    Pass(String),
    Fail(String),
    Skip(String),
    /// Its referee has yet to decide.
    Open(String),
}

/// A scoring, which a model or a forge may still add to.
pub struct Assessment {
    pub(crate) repository: Repository,
    /// For each criterion: one verdict, or one for each app.
    pub(crate) verdicts: Vec<Vec<Verdict>>,
    pub(crate) heading: Report,
}

impl Assessment {
    /// Scores the files in `root` as they are on disk. It runs nothing of theirs.
    ///
    /// # Errors
    /// `root` is no git repository.
    pub async fn of(root: &Path) -> Result<Self> {
        if !root.join(".git").exists() {
            return Err(Halt::Broken(format!("{} is not a git repository. Run `git init`", root.display())));
        }
        let (git, root) = (Git::new(root), root.to_owned());
        let listing = git.run(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).await?;
        let survey = move || {
            let files = Files::new(&root, &listing);
            (apps::find(&files), files)
        };
        let (apps, files) = tokio::task::spawn_blocking(survey).await.map_err(Halt::broken)?;
        let (history, heading) = (History::read(&git, &apps).await, Report::heading(&git).await?);
        let score = move || {
            let repository = Repository { files, apps, history };
            let verdicts = CRITERIA.par_iter().map(|criterion| repository.verdicts(criterion)).collect();
            Self { repository, verdicts, heading }
        };
        tokio::task::spawn_blocking(score).await.map_err(Halt::broken)
    }

    pub fn report(&self) -> Report {
        let apps = &self.repository.apps;
        let note = |app: &App| (app.name().into(), AppNote { description: app.description() });
        let scores =
            CRITERIA.iter().zip(&self.verdicts).map(|(it, verdicts)| (it.id.into(), sum(verdicts, apps)));
        let mut report = Report {
            apps: apps.iter().map(note).collect(),
            report: scores.collect(),
            ..self.heading.clone()
        };
        report.level = report.level_reached();
        report
    }

    /// The verdicts that wait for `referee`, each with its app's name.
    pub(crate) fn open(&mut self, referee: Referee) -> Vec<(&'static Criterion, &str, &mut Verdict)> {
        let mut open = Vec::new();
        for (criterion, verdicts) in CRITERIA.iter().zip(&mut self.verdicts) {
            for (app, verdict) in self.repository.apps.iter().zip(verdicts) {
                if criterion.referee == Some(referee) && matches!(verdict, Verdict::Open(_)) {
                    open.push((criterion, if criterion.is_per_app { app.name() } else { "." }, verdict));
                }
            }
        }
        open
    }
}

impl Repository {
    fn verdicts(&self, criterion: &Criterion) -> Vec<Verdict> {
        match criterion.is_per_app {
            true => self.apps.iter().map(|app| self.verdict(criterion, Some(app))).collect(),
            false => vec![self.verdict(criterion, None)],
        }
    }

    fn verdict(&self, criterion: &Criterion, app: Option<&App>) -> Verdict {
        if let Some(fact) = criterion.needs.map(criteria::fact).filter(|fact| self.find(fact, app).is_err()) {
            return Verdict::Skip(format!("there is no sign of {}", fact.wants));
        }
        match (self.find(criterion, app), criterion.referee) {
            (Ok(evidence), _) => Verdict::Pass(evidence),
            (Err(_), Some(Referee::Model)) => {
                Verdict::Open("it takes judgement, which --judge asks a model for".into())
            }
            (Err(_), Some(Referee::Forge)) => {
                Verdict::Open("only the forge knows, which --forge asks".into())
            }
            (Err(evidence), None) => Verdict::Fail(evidence),
        }
    }

    fn find(&self, criterion: &Criterion, app: Option<&App>) -> Finding {
        let apps = app.map_or(&self.apps[..], std::slice::from_ref);
        let (mut against, mut searched) = (String::new(), Vec::new());
        for way in &criterion.ways {
            let speaks = |app: &App| app.language.is_some_and(|it| way.languages.contains(&it));
            if !way.languages.is_empty() && !apps.iter().any(speaks) {
                continue;
            }
            let is_seen = |entry: &&Entry| {
                app.is_none_or(|app| app.sees(entry))
                    && entry.language.is_none_or(|it| {
                        let is_own = way.languages.is_empty() || way.languages.contains(&it);
                        is_own && app.is_none_or(|app| app.language == Some(it))
                    })
            };
            let hold = |probe: &Probe| match probe {
                Probe::File(globs) => {
                    let found = self.files.matching(globs).into_iter().find(is_seen);
                    found.map(|entry| format!("there is {}", entry.path)).ok_or_else(String::new)
                }
                Probe::Text(globs, pattern) => {
                    let read = self.files.matching(globs).into_iter().filter(is_seen).take(MOST_READ);
                    let mut read = read.inspect(|entry| searched.push(&*entry.path));
                    read.find_map(|entry| self.files.quote(entry, pattern)).ok_or_else(String::new)
                }
                Probe::Has(id) => self.find(criteria::fact(id), app),
                Probe::Lacks(id) => match self.find(criteria::fact(id), app) {
                    Ok(evidence) => Err(format!("{evidence}, and there is no sign of {}", criterion.wants)),
                    Err(_) => Ok(format!("there is no {}", criteria::fact(id).wants)),
                },
                Probe::Code(check) => check(self),
                Probe::Given(reason) => Ok((*reason).into()),
            };
            match way.probes.iter().map(hold).collect::<std::result::Result<Vec<_>, _>>() {
                Ok(evidence) => return Ok(evidence.join(", and ")),
                Err(evidence) if !evidence.is_empty() => against = evidence,
                Err(_) => {}
            }
        }
        searched.sort_by_key(|path| (path.matches('/').count(), path.starts_with('.'), *path));
        searched.dedup();
        Err(match searched[..] {
            _ if !against.is_empty() => against,
            [] => format!("no file shows {}", criterion.wants),
            [only] => format!("{only} does not show {}", criterion.wants),
            [first, ..] => {
                format!("none of {} files, such as {first}, shows {}", searched.len(), criterion.wants)
            }
        })
    }
}

/// An app that is skipped or unassessed counts on neither side.
fn sum(verdicts: &[Verdict], apps: &[App]) -> Score {
    let count = |is: fn(&Verdict) -> bool| verdicts.iter().filter(|it| is(it)).count() as u32;
    let (passed, failed) =
        (count(|it| matches!(it, Verdict::Pass(_))), count(|it| matches!(it, Verdict::Fail(_))));
    let mut each: Vec<_> = apps
        .iter()
        .zip(verdicts)
        .map(|(app, verdict)| match verdict {
            Verdict::Fail(why) => (0, "fails", app, why),
            Verdict::Pass(why) => (1, "passes", app, why),
            Verdict::Open(why) => (2, "is unassessed", app, why),
            Verdict::Skip(why) => (3, "is skipped", app, why),
        })
        .collect();
    each.sort_by_key(|(rank, ..)| *rank);
    let (rank, _, _, why) = each[0];
    if passed + failed == 0 {
        let rationale = format!("{}{why}.", if rank == 2 { UNASSESSED } else { SKIPPED });
        return Score { numerator: None, denominator: verdicts.len() as u32, rationale };
    }
    let rationale = match each.len() {
        1 => format!("{}: {why}.", if passed == 1 { "Passes" } else { "Fails" }),
        _ => {
            // Apps that do not pass mostly fail alike, so the first speaks for them.
            let groups = each.chunk_by(|one, other| one.0 == other.0 && (one.0 != 1 || one.3 == other.3));
            let said = groups.map(|group| {
                let (_, verb, app, why) = group[0];
                let others: Vec<_> =
                    group[1..].iter().map(|(_, _, app, _)| format!("`{}`", app.name())).collect();
                let also = if others.is_empty() {
                    String::new()
                } else {
                    format!(" Likewise {}.", others.join(", "))
                };
                format!("`{}` {verb}: {why}.{also}", app.name())
            });
            said.collect::<Vec<_>>().join(" ")
        }
    };
    Score { numerator: Some(passed), denominator: passed + failed, rationale }
}
