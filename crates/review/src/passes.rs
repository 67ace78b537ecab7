//! The two passes. Finders each read a part of the change, and then a new session tries to refute each candidate.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use drover_flow::{Activity, Crew, Flow, Halt, Leash, Result, Role};
use drover_protocol::{Call, Effort};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::change::is_inside;
use crate::diff::{self, File};
use crate::finding::Candidate;
use crate::memory::Memory;
use crate::report::{Account, Dropped, State, UNPAID};
use crate::{Change, Finding, Priority, Report, digest, one_line};

/// About 12,000 tokens, which leaves a finder room to read around them.
const PART_BYTES: usize = 48_000;
const PART_FILES: usize = 25;
const SIDE_BY_SIDE: usize = 4;
const MOST_TURNS: u32 = 60;
/// How many lines on each side of a candidate its refuter is shown.
const AROUND: usize = 40;
/// A shorter one must be a whole line.
const SHORTEST_QUOTE: usize = 8;

pub struct Review<'a> {
    pub change: &'a Change,
    pub memory: &'a Memory,
    pub security: bool,
    /// What the user wants looked at.
    pub focus: &'a str,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    /// For the reviewers' sessions.
    pub tags: Vec<String>,
    pub tell: &'a dyn Fn(String),
}

/// What both passes work with.
struct Bench<'a> {
    review: &'a Review<'a>,
    crew: &'a Crew,
    flow: &'a Flow,
    dir: &'a Path,
    /// In a mission it bounds every step, and these go one at a time.
    leash: Option<Leash<'a>>,
}

type Part<'a> = Vec<(&'a File, Range<usize>)>;

#[derive(Deserialize, JsonSchema)]
struct Reading {
    /// One for each file that you were shown.
    files: Vec<Note>,
    findings: Vec<Candidate>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Note {
    path: String,
    /// What you checked in it, in a sentence.
    checked: String,
}

#[derive(Serialize, Deserialize)]
struct Found {
    notes: Vec<Note>,
    findings: Vec<Finding>,
    invented: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Ruling {
    /// How you followed the code, in a few sentences.
    reason: String,
    /// The file that settles it.
    path: String,
    /// The line of that file that settles it, copied exactly.
    quote: String,
    /// The defect is real.
    stands: bool,
    /// How urgent it is, if it stands.
    priority: Priority,
}

impl Review<'_> {
    /// Covers all that the result rests on, so the same review is taken up where it stopped.
    pub fn key(&self) -> String {
        let Change { base, head, files, .. } = self.change;
        let (briefs, setup) = (
            self.brief(FINDER) + REFUTER + &self.memory.basis,
            format!("{base} {head:?} {:?} {:?}", self.model, self.effort),
        );
        let lines = files
            .iter()
            .flat_map(|file| file.lines.iter().map(|line| line.text.as_str()).chain([file.path.as_str()]));
        digest([briefs.as_str(), &setup].into_iter().chain(lines))
    }

    /// `dir` holds the files as the change leaves them. When the budget is spent, it gives what stands so far.
    ///
    /// # Errors
    /// It is interrupted, or the provider fails.
    pub async fn run(&self, crew: &Crew, flow: &Flow, dir: &Path) -> Result<Report> {
        let (parts, report) = (parts(&self.change.files), Report::of(self.change));
        (self.tell)(format!("Reading {} file(s) in {} part(s)", report.files.len(), parts.len()));
        self.read(Bench { review: self, crew, flow, dir, leash: None }, &parts, report).await
    }

    /// The paths in each part.
    pub fn outline(&self) -> Vec<Vec<&str>> {
        let parts = parts(&self.change.files).into_iter();
        parts.map(|part| part.into_iter().map(|(file, _)| file.path.as_str()).collect()).collect()
    }

    /// Both passes over one part of the outline, as a step of a mission.
    ///
    /// # Errors
    /// As for [`Review::run`], or the mission's budget is spent.
    pub async fn run_part(
        &self,
        (crew, flow, dir): (&Crew, &Flow, &Path),
        index: usize,
        leash: Leash<'_>,
    ) -> Result<Report> {
        let part = Vec::from_iter(parts(&self.change.files).into_iter().nth(index));
        let mut report = Report::of(self.change);
        report.files.retain(|it| part.iter().flatten().any(|(file, _)| file.path == it.path));
        self.read(Bench { review: self, crew, flow, dir, leash: Some(leash) }, &part, report).await
    }

    /// Joins what [`Review::run_part`] gave. A part that is missing was not paid for.
    pub fn gather(&self, parts: impl IntoIterator<Item = Report>, cost_usd: f64) -> Report {
        let (mut report, mut standing) = (Report { cost_usd, ..Report::of(self.change) }, Vec::new());
        let mut unread = HashMap::<&str, usize>::new();
        self.outline().concat().into_iter().for_each(|path| *unread.entry(path).or_default() += 1);
        for Report { findings, dropped, files, .. } in parts {
            for file in files {
                report.account(&file.path, file.state, &file.note);
                if let Some(count) = unread.get_mut(file.path.as_str()) {
                    *count = count.saturating_sub(1);
                }
            }
            report.dropped.extend(dropped);
            standing.extend(findings);
        }
        unread.retain(|_, count| *count > 0);
        unread.keys().for_each(|path| report.account(path, State::Failed, UNPAID));
        report.take(standing);
        report
    }

    async fn read(&self, bench: Bench<'_>, parts: &[Part<'_>], mut report: Report) -> Result<Report> {
        let mut candidates = bench.find_all(parts, &mut report).await?;
        candidates.sort_by_key(|finding| finding.priority);
        let mut distinct = Vec::<Finding>::new();
        for finding in candidates {
            let file = self.change.file(&finding.path);
            if file.is_some_and(|file| finding.is_among(&self.memory.dismissed, file)) {
                report.dropped.push(Dropped::of(&finding, "dismissed", crate::memory::FILE));
            } else if let Some(first) = distinct.iter().find(|first| finding.repeats(first)) {
                report.dropped.push(Dropped::of(&finding, "duplicate", &first.title));
            } else {
                distinct.push(finding);
            }
        }
        let standing = bench.refute_all(&distinct, &mut report).await?;
        report.take(standing);
        report.cost_usd = bench.flow.cost_usd();
        Ok(report)
    }

    fn brief(&self, job: &str) -> String {
        let lens = if self.security { include_str!("prompts/security.md") } else { "" };
        let scope = if self.change.is_audit { include_str!("prompts/audit.md") } else { "" };
        let focus = if self.focus.is_empty() {
            String::new()
        } else {
            format!("\n\n# The user asks\n\n{}", self.focus)
        };
        let parts = [job, include_str!("prompts/standard.md"), lens, scope];
        format!("{}{focus}", parts.join("\n").trim_end())
    }
}

const FINDER: &str = include_str!("prompts/finder.md");
const REFUTER: &str = include_str!("prompts/refuter.md");

impl Bench<'_> {
    async fn find_all(&self, parts: &[Part<'_>], report: &mut Report) -> Result<Vec<Finding>> {
        let done = Cell::new(0);
        let find = async |part: &Part<'_>| {
            let shown = part.iter().map(|(file, range)| diff::render(file, &file.lines[range.clone()]));
            let shown = Vec::from_iter(shown).join("\n");
            let name = format!("find {}", digest([shown.as_str()]));
            let found = self.flow.step(&name, async |leash| self.find(part, &shown, leash).await).await;
            if let Ok(Found { findings, .. }) = &found {
                self.count(&done, parts.len(), &format!("read, with {} candidate(s)", findings.len()));
            }
            found
        };
        let results: Vec<_> = stream::iter(parts).map(find).buffered(self.width()).collect().await;
        let mut candidates = Vec::new();
        for (part, found) in parts.iter().zip(results) {
            match found {
                Ok(Found { notes, findings, invented }) => {
                    notes.iter().for_each(|note| report.account(&note.path, State::Reviewed, &note.checked));
                    let invented = invented.into_iter().map(|reason| Dropped {
                        why: "invented".into(),
                        reason,
                        finding: None,
                    });
                    report.dropped.extend(invented);
                    candidates.extend(findings);
                }
                Err(halt) => {
                    let why = self.setback(halt)?;
                    part.iter().for_each(|(file, _)| report.account(&file.path, State::Failed, &why));
                }
            }
        }
        Ok(candidates)
    }

    async fn refute_all(&self, candidates: &[Finding], report: &mut Report) -> Result<Vec<Finding>> {
        let done = Cell::new(0);
        let refute = async |finding: &Finding| {
            let name = format!("refute {}", digest([serde_json::json!(finding).to_string().as_str()]));
            let ruling = self.flow.step(&name, async |leash| self.refute(finding, leash).await).await;
            if let Ok(Ruling { stands, .. }) = &ruling {
                let verdict = if *stands { "stands" } else { "is refuted" };
                self.count(&done, candidates.len(), &format!("{verdict}: {}", finding.title));
            }
            ruling
        };
        let rulings: Vec<_> = stream::iter(candidates).map(refute).buffered(self.width()).collect().await;
        let mut standing = Vec::new();
        for (finding, ruling) in candidates.iter().zip(rulings) {
            match ruling {
                Ok(Ruling { stands: true, priority, .. }) => {
                    standing.push(Finding { priority, ..finding.clone() })
                }
                Ok(Ruling { reason, .. }) => report.dropped.push(Dropped::of(finding, "refuted", &reason)),
                Err(halt) => {
                    let why = self.setback(halt)?;
                    report.account(&finding.path, State::Failed, &why);
                    report.dropped.push(Dropped::of(finding, "unchecked", &why));
                }
            }
        }
        Ok(standing)
    }

    async fn find(&self, part: &Part<'_>, shown: &str, leash: Leash<'_>) -> Result<Found> {
        let file = |path: &str| part.iter().map(|(file, _)| *file).find(|file| file.path == path);
        let was_told = Cell::new(false);
        let accept = async |reading: &Reading, _: &[Call]| {
            let is_noted =
                |path: &str| reading.files.iter().any(|it| it.path == path && !it.checked.trim().is_empty());
            let unread = part.iter().filter(|(file, _)| !is_noted(&file.path));
            let mut faults: Vec<_> =
                unread.map(|(file, _)| format!("`files` says nothing of {}", file.path)).collect();
            // One bad citation that is not mended must not cost the good ones.
            if !was_told.replace(true) {
                faults.extend(reading.findings.iter().filter_map(|it| it.place(file(&it.path)).err()));
            }
            if faults.is_empty() { Ok(()) } else { Err(Halt::Unanswered(faults.join("; ") + ".")) }
        };
        let Reading { files: mut notes, findings: said } = self.ask(FINDER, shown, leash, accept).await?;
        notes.retain(|note| file(&note.path).is_some());
        let (mut findings, mut invented) = (Vec::new(), Vec::new());
        for candidate in said {
            let file = file(&candidate.path);
            match candidate.place(file).or_else(|why| candidate.moved(file).ok_or(why)) {
                Ok(finding) => findings.push(finding),
                Err(why) => invented.push(one_line(&format!("{why}: {:.80}", candidate.title))),
            }
        }
        Ok(Found { notes, findings, invented })
    }

    async fn refute(&self, finding: &Finding, leash: Leash<'_>) -> Result<Ruling> {
        let change = self.review.change;
        let file =
            change.file(&finding.path).ok_or_else(|| Halt::broken("the journal is of another change"))?;
        let index = file.index(finding.side, finding.line).unwrap_or_default();
        let around = diff::render(
            file,
            &file.lines[index.saturating_sub(AROUND)..file.lines.len().min(index + AROUND)],
        );
        let prompt = format!(
            "# The claim\n\n{}: {}\n\n{}\n\n# The code\n\n{around}",
            finding.place(),
            finding.title,
            finding.body
        );
        let accept = async |Ruling { path, quote, .. }: &Ruling, _: &[Call]| {
            let (on_disk, wanted) = (self.dir.join(path), one_line(quote));
            let text =
                is_inside(self.dir, &on_disk).then(|| drover_config::read_text(&on_disk).ok()).flatten();
            let mut shown = change
                .file(path)
                .into_iter()
                .flat_map(|file| &file.lines)
                .map(|line| &line.text)
                .chain(&text);
            let holds = |text: &String| match wanted.len() {
                0 => false,
                1..SHORTEST_QUOTE => text.lines().any(|line| one_line(line) == wanted),
                _ => one_line(text).contains(&wanted),
            };
            match shown.any(holds) {
                true => Ok(()),
                false => Err(Halt::Unanswered(format!(
                    "the repository has no file {path} with a line that reads {quote:?}."
                ))),
            }
        };
        self.ask(REFUTER, &prompt, leash, accept).await
    }

    async fn ask<T: DeserializeOwned + JsonSchema>(
        &self,
        job: &str,
        prompt: &str,
        leash: Leash<'_>,
        accept: impl AsyncFn(&T, &[Call]) -> Result<()>,
    ) -> Result<T> {
        let tell = |activity: Activity| {
            self.leash.iter().for_each(|outer| (outer.tell)(activity.clone()));
            (leash.tell)(activity);
        };
        let bounds = self.leash.as_ref().unwrap_or(&leash).clone();
        let leash = Leash { session: leash.session.clone(), tell: &tell, ..bounds };
        if leash.stop.is_cancelled() {
            return Err(Halt::Interrupted);
        }
        let mut role = Role::new(self.dir, &(self.review.brief(job) + &self.review.memory.text));
        (role.options.model, role.options.effort) = (self.review.model.clone(), self.review.effort);
        (role.title, role.options.tags) = ("review".into(), self.review.tags.clone());
        role.keep_to_reading();
        let mut agent = self.crew.hire(role, leash).await?;
        agent.max_turns = Some(MOST_TURNS);
        let answer = agent.ask(&(self.review.change.about() + prompt), accept).await;
        agent.dismiss().await;
        answer
    }

    /// Why a step has failed, if the others still make a report. A mission pauses for money instead.
    fn setback(&self, halt: Halt) -> Result<String> {
        match halt {
            Halt::Unanswered(why) => Ok(why),
            Halt::Budget if self.leash.is_none() => Ok(UNPAID.into()),
            halt => Err(halt),
        }
    }

    fn width(&self) -> usize {
        if self.leash.is_some() { 1 } else { SIDE_BY_SIDE }
    }

    fn count(&self, done: &Cell<usize>, all: usize, news: &str) {
        done.set(done.get() + 1);
        (self.review.tell)(format!("{}/{all} {news} (${:.2})", done.get(), self.flow.cost_usd()));
    }
}

/// Every line is in exactly one part. A file is cut only when it fills a part alone.
fn parts(files: &[File]) -> Vec<Part<'_>> {
    let (mut parts, mut room) = (Vec::<Part>::new(), 0);
    for file in files {
        let mut start = 0;
        while start < file.lines.len() {
            let rest = &file.lines[start..];
            if rest.iter().map(diff::size).sum::<usize>() > room
                || parts.last().is_none_or(|it| it.len() == PART_FILES)
            {
                parts.push(Vec::new());
                room = PART_BYTES;
            }
            let count = rest
                .iter()
                .take_while(|line| room.checked_sub(diff::size(line)).map(|left| room = left).is_some())
                .count();
            if let Some(part) = parts.last_mut() {
                part.push((file, start..start + count));
            }
            start += count;
        }
    }
    parts
}

impl Report {
    fn take(&mut self, mut standing: Vec<Finding>) {
        standing.sort_by(|a, b| (a.priority, &a.path, a.line).cmp(&(b.priority, &b.path, b.line)));
        // Only now, or a false candidate could have displaced a true one.
        for finding in standing {
            let is_same = |first: &&Finding| first.id == finding.id && first.category == finding.category;
            match self.findings.iter().find(is_same) {
                Some(first) => self.dropped.push(Dropped::of(&finding, "duplicate", &first.title)),
                None => self.findings.push(finding),
            }
        }
    }

    /// A file in several parts has failed if one of them has.
    fn account(&mut self, path: &str, state: State, note: &str) {
        let is_unpaid = state == State::Failed && note == UNPAID;
        let open = |it: &&mut Account| it.path == path && (it.state != State::Failed || is_unpaid);
        if let Some(account) = self.files.iter_mut().find(open) {
            (account.state, account.note) = (state, one_line(note));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_in_one_part_of_bounded_size() {
        let sizes = [3, 0, 9_000, 1, 2_000].into_iter().chain([1; 60]);
        let files: Vec<_> =
            sizes.map(|lines| File::whole("a", &"some twenty letters\n".repeat(lines))).collect();
        let parts = parts(&files);
        let lines = |part: &Part| {
            part.iter().flat_map(|(file, range)| file.lines[range.clone()].to_vec()).collect::<Vec<_>>()
        };
        assert!(parts.iter().flat_map(lines).eq(files.iter().flat_map(|file| file.lines.clone())));
        assert!(parts.iter().all(
            |it| it.len() <= PART_FILES && lines(it).iter().map(diff::size).sum::<usize>() <= PART_BYTES
        ));
    }
}
