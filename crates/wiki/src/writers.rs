//! Brings a wiki up to date: a survey and a plan if need be, then an agent for each stale page, in dependency order.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use drover_flow::{Crew, Flow, Halt, Leash, Result, Role};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::audit::Anchors;
use crate::code::is_within;
use crate::meta::{self, Meta, Written};
use crate::plan::{Entry, Plan};
use crate::{FOLDER, LARGEST_PAGE, NUMBERS, Shelf, TOUR, Writing, digest, markdown, plain, some_of, survey};

/// How much a writer is shown of each page that it builds on.
const EXCERPT_BYTES: usize = 1_200;
const SHOWN_FAULTS: usize = 30;

/// What the wiki is written with.
pub struct Desk<'a> {
    pub crew: &'a Crew,
    pub flow: &'a Flow,
    pub role: Role,
    pub workers: usize,
    /// Takes a line of progress.
    pub tell: &'a dyn Fn(&str),
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Survey {
    /// What the project is and how it hangs together, in at most 300 words. Every writer reads it.
    summary: String,
    parts: Vec<Part>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Part {
    purpose: String,
    /// Its files and folders.
    paths: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Draft {
    /// The whole page.
    markdown: String,
}

impl Desk<'_> {
    /// One step, by an agent that only reads. `basis` is what its answer rests on besides the words.
    async fn ask<T: Serialize + DeserializeOwned + JsonSchema>(
        &self,
        (brief, prompt, basis): (&str, &str, &str),
        faults: impl Fn(&T) -> Vec<String>,
    ) -> Result<T> {
        let mut role = self.role.clone();
        role.options.append_system_prompt = Some(brief.into());
        role.keep_to_reading();
        let accept = async |answer: &T, _: &[_]| match &faults(answer)[..] {
            [] => Ok(()),
            faults => Err(Halt::Unanswered(faults[..faults.len().min(SHOWN_FAULTS)].join("; "))),
        };
        let work = async |leash: Leash<'_>| {
            let mut agent = self.crew.hire(role, leash).await?;
            let answer = agent.ask(prompt, accept).await;
            agent.dismiss().await;
            answer
        };
        self.flow.step(&digest(&[brief, prompt, basis].concat()), work).await
    }
}

impl Writing {
    /// Gives how many pages a model wrote, and how many there are. Each is saved as soon as it passes the audit.
    ///
    /// # Errors
    /// The flow is halted, or some page got no text that passes. The other pages are still written.
    pub async fn bring_up_to_date(&mut self, desk: &Desk<'_>, replans: bool) -> Result<(usize, usize)> {
        self.place(meta::FILE)?;
        // The wiki's own changes are not the code's.
        let status = ["--no-optional-locks", "status", "--porcelain", "--", ".", &format!(":!{FOLDER}")];
        self.meta.has_local_changes = !self.git.run(&status).await?.is_empty();
        (self.meta.commit_hash, self.meta.branch) =
            (self.git.commit("HEAD").await.ok(), self.git.branch().await);
        let faults = self.meta.plan.faults(&self.code);
        if replans || !faults.is_empty() {
            self.plan(desk, replans, &faults).await?;
        }
        self.count()?;

        let (plan, mut written, mut failed) = (self.meta.plan.clone(), BTreeSet::new(), Vec::new());
        // A page that is rewritten may drop a heading that an earlier one links to, which the second round mends.
        for wave in [plan.waves(), plan.waves()].concat() {
            let anchors = self.anchors();
            let wave = wave.into_iter().filter(|entry| !failed.contains(&entry.path));
            let due: Vec<_> =
                wave.map(|it| (it, self.reasons(it, &anchors))).filter(|(_, why)| !why.is_empty()).collect();
            if due.is_empty() {
                continue;
            }
            let mut record = self.meta.clone();
            let drafts = due
                .iter()
                .map(|(entry, reasons)| async { (*entry, self.draft(desk, entry, reasons, &anchors).await) });
            let mut drafts = stream::iter(drafts).buffer_unordered(desk.workers);
            while let Some((entry, draft)) = drafts.next().await {
                match draft.and_then(|text| self.put(&mut record, &entry.path, &text, self.basis(entry))) {
                    Ok(()) => {
                        (desk.tell)(&format!("Wrote {} (${:.2} so far)", entry.path, desk.flow.cost_usd()));
                        let kept =
                            self.peoples(&entry.path, self.text(&entry.path).unwrap_or_default()).len();
                        if kept > 0 {
                            (desk.tell)(&format!(
                                "  It keeps {kept} block(s) that people wrote. See that they are still true"
                            ));
                        }
                        written.insert(&entry.path);
                    }
                    Err(Halt::Unanswered(why)) => {
                        (desk.tell)(&format!("Gave up on {}: {why}", entry.path));
                        failed.push(entry.path.clone());
                    }
                    Err(halt) => return Err(halt),
                }
            }
            drop(drafts);
            (self.meta, self.shelf) = (record, Shelf::read(self.git.dir(), &|_| true));
        }
        let untracked = self.git.run(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
        let sources = Vec::from_iter(plan.pages.iter().flat_map(|page| &page.sources));
        let is_source =
            |path: &&str| self.code.files.contains_key(*path) && sources.iter().any(|it| is_within(path, it));
        let untracked = Vec::from_iter(untracked.split('\0').filter(is_source));
        if !untracked.is_empty() {
            let named = some_of(&untracked, 5);
            (desk.tell)(&format!(
                "warning: pages rest on files that git does not track, and are stale without them: {named}"
            ));
        }
        match failed.is_empty() {
            true => Ok((written.len(), self.shelf.pages.len())),
            false => Err(Halt::Unanswered(format!(
                "{} could not be written, and the rest is saved",
                some_of(&failed, 10)
            ))),
        }
    }

    async fn plan(&mut self, desk: &Desk<'_>, replans: bool, faults: &[String]) -> Result<()> {
        let (shape, mut parts) = (survey::describe(&self.code, &self.git).await, String::new());
        let is_first = self.meta.plan.pages.is_empty();
        if replans || is_first {
            (desk.tell)("Surveying the code…");
            let invented = |survey: &Survey| {
                let paths = survey.parts.iter().flat_map(|part| &part.paths);
                let gone =
                    paths.filter(|path| !self.code.has(path.trim_start_matches("./").trim_matches('/')));
                gone.map(|path| format!("{path} does not exist")).collect()
            };
            let survey: Survey = desk.ask((include_str!("survey.md"), &shape, ""), invented).await?;
            parts = survey
                .parts
                .iter()
                .map(|part| format!("- {}: {}\n", part.paths.join(", "), part.purpose))
                .collect();
            self.meta.summary = survey.summary;
        }
        (desk.tell)("Planning the pages…");
        let mut prompt = format!("# The survey\n\n{}\n\n{parts}\n{shape}", self.meta.summary);
        if !is_first {
            let (plan, faults) = (serde_json::json!(self.meta.plan), faults.join("; "));
            prompt += &format!(
                "\n# The plan so far\n\n{plan}\n\nEach entry that you change is written again, so keep those that are right word for word. {faults}"
            );
        }
        let check = |plan: &Plan| plan.clone().tidied().faults(&self.code);
        let basis = self.code.digest(".");
        self.meta.plan = desk.ask::<Plan>((include_str!("plan.md"), &prompt, &basis), check).await?.tidied();

        // A page that has left the plan goes, unless a person has words in it. Then it is all theirs.
        let is_planned = |path: &String| {
            [NUMBERS, TOUR].contains(&path.as_str())
                || self.meta.plan.pages.iter().any(|page| page.path == *path)
        };
        for path in Vec::from_iter(self.meta.written.keys().filter(|path| !is_planned(path)).cloned()) {
            if self.text(&path).is_some_and(|text| self.peoples(&path, text).is_empty()) {
                let file = self.place(&path)?;
                fs::remove_file(&file).map_err(Halt::at(&file))?;
            }
            self.meta.written.remove(&path);
        }
        let mut record = self.meta.clone();
        self.save(&mut record)?;
        (self.meta, self.shelf) = (record, Shelf::read(self.git.dir(), &|_| true));
        Ok(())
    }

    /// Writes the page of figures, unless a person has made it theirs.
    fn count(&mut self) -> Result<()> {
        let (page, mut record) = (survey::numbers_page(&self.code), self.meta.clone());
        if self.text(NUMBERS).is_none_or(|old| old != page && self.peoples(NUMBERS, old).is_empty()) {
            self.put(&mut record, NUMBERS, &page, Written::default())?;
            (self.meta, self.shelf) = (record, Shelf::read(self.git.dir(), &|_| true));
        }
        Ok(())
    }

    async fn draft(
        &self,
        desk: &Desk<'_>,
        entry: &Entry,
        reasons: &[String],
        anchors: &Anchors,
    ) -> Result<String> {
        let Entry { path, title, brief, sources, after } = entry;
        let contents: String =
            self.meta.plan.pages.iter().map(|page| format!("- {}: {}\n", page.path, page.title)).collect();
        let system = format!(
            "{}\n# The project\n\n{}\n\n# The wiki's pages\n\n{contents}",
            include_str!("write.md"),
            self.meta.summary
        );
        let mut prompt =
            format!("Write {path}, titled \"{title}\". {brief}\n\nSources: {}\n", sources.join(", "));
        for (earlier, text) in after.iter().filter_map(|it| Some((it, self.text(it)?))) {
            prompt += &format!(
                "\n<start-of page=\"{earlier}\">\n{}\n</start-of>\n",
                &text[..text.floor_char_boundary(EXCERPT_BYTES)]
            );
        }
        let old = self.text(path).unwrap_or_default();
        let theirs = self.peoples(path, old);
        if !old.is_empty() {
            prompt += &format!(
                "\n<page-as-it-stands>\n{old}</page-as-it-stands>\n\nIt is stale: {}.\n",
                reasons.join("; ")
            );
        }
        for (range, _) in &theirs {
            prompt += &format!(
                "\nA person wrote this. Keep it word for word, as a block of its own:\n{}\n",
                old[range.clone()].trim()
            );
        }
        let faults = |Draft { markdown: text }: &Draft| {
            if text.len() >= LARGEST_PAGE
                || markdown::headings(text).is_empty()
                || markdown::blocks(text).len() < 2
            {
                return vec![format!("a page has a title, then text, and under {LARGEST_PAGE} bytes")];
            }
            let mut kept = markdown::blocks(text);
            kept.retain(|(_, digest)| theirs.iter().any(|(_, own)| own == digest));
            let lost = theirs.iter().filter(|(_, digest)| !kept.iter().any(|(_, own)| own == digest));
            let lost = lost.map(|(range, _)| {
                format!("a person's words are missing or changed: {}", old[range.clone()].trim())
            });
            let mut faults =
                self.faults(path, text, anchors, |at| !kept.iter().any(|(range, _)| range.contains(&at)));
            if faults.iter().any(|fault| fault.contains('`')) {
                faults.push("a word that is not the repository's own may stay, without its backticks".into());
            }
            lost.chain(faults).collect()
        };
        let basis = serde_json::json!(self.basis(entry)).to_string();
        let draft: Draft = desk.ask((&system, &prompt, &basis), faults).await?;
        Ok(format!("{}\n", plain(draft.markdown.as_bytes()).trim()))
    }

    /// `record` is a copy to change, since writers still read the wiki as it was.
    pub(crate) fn put(&self, record: &mut Meta, path: &str, text: &str, mut written: Written) -> Result<()> {
        let (file, old) = (self.place(path)?, self.text(path));
        self.check_unchanged(path)?;
        let theirs = self.peoples(path, old.unwrap_or_default());
        let own = markdown::blocks(text).into_iter().map(|(_, digest)| digest);
        written.blocks =
            own.filter(|it| !theirs.iter().any(|(_, digest)| digest == it)).collect::<Vec<_>>().join(" ");
        // Were drover killed between the two files, no block of its own must pass for a person's.
        let between = record.written.entry(path.into()).or_default();
        between.blocks = format!("{} {}", between.blocks, written.blocks);
        self.save(record)?;
        replace(&file, text)?;
        record.written.insert(path.into(), written);
        self.save(record)
    }

    pub(crate) fn check_unchanged(&self, path: &str) -> Result<()> {
        match fs::read(self.place(path)?).ok().map(|now| plain(&now)).as_deref() == self.text(path) {
            true => Ok(()),
            false => Err(Halt::Unanswered(format!("{path} was changed meanwhile, or is too large"))),
        }
    }

    pub(crate) fn save(&self, record: &mut Meta) -> Result<()> {
        let mut order: Vec<_> = record.plan.pages.iter().map(|page| page.path.clone()).collect();
        let at = order.iter().take_while(|path| path.starts_with("overview/")).count();
        let tour = record.written.contains_key(TOUR).then_some(TOUR);
        order.splice(at..at, tour.into_iter().chain([NUMBERS]).map(String::from));
        let mut seen = BTreeSet::new();
        let sections = order.iter().filter_map(|path| Some(path.split_once('/')?.0));
        record.top_level_sections = sections.filter(|it| seen.insert(*it)).map(str::to_owned).collect();
        (record.page_count, record.page_order) = (order.len(), order.clone());
        (record.format, record.drover_version) = (meta::FORMAT, env!("CARGO_PKG_VERSION").into());
        record.generated_at = format!("{:.0}", jiff::Timestamp::now());
        replace(&self.place(meta::FILE)?, format!("{:#}\n", serde_json::json!(record)))
    }

    /// A repository could hold a link that leads a page's path to any file of the user's.
    pub(crate) fn place(&self, path: &str) -> Result<PathBuf> {
        let (root, file) = (self.git.dir(), self.git.dir().join(FOLDER).join(path));
        match file.ancestors().take_while(|it| *it != root).find(|it| it.is_symlink()) {
            Some(link) => Err(Halt::Broken(format!(
                "{} is a symbolic link, and the wiki is not written through one",
                link.display()
            ))),
            None => Ok(file),
        }
    }
}

pub(crate) fn replace(file: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let folder = file.parent().unwrap_or(file);
    let write = || {
        fs::create_dir_all(folder)?;
        let mut fresh =
            tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
        fresh.write_all(bytes.as_ref())?;
        Ok(fresh.persist(file).map(drop)?)
    };
    write().map_err(Halt::at(file))
}
