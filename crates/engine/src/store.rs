//! Where sessions live: `sessions/<directory key>/<id>/`, each with a `log.jsonl`, its `blobs/`, and its
//! subagents' sessions in `agents/`.

use std::fs::{self, DirBuilder};
use std::io;
use std::ops::ControlFlow;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use drover_host::Workspace;
use drover_protocol::{Entry, Event, Fact, Header, OWNER};

use crate::blobs::Blobs;
use crate::journal::{Journal, LogError, new_header};
use crate::log::{self, Writer};

pub(crate) const LOG: &str = "log.jsonl";
const BLOBS: &str = "blobs";
/// Holds the path of the directory to which the session's project has moved.
const MOVED: &str = "moved-to";
/// Starts the tag that names the branch of the worktree in which a session works.
pub const WORKTREE_TAG: &str = "worktree:";
/// Marks a session that reads a stranger's code, and so is given no instruction files.
pub const UNINSTRUCTED_TAG: &str = "uninstructed";
pub(crate) const AGENTS: &str = "agents";

/// All of a user's sessions.
#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
    client: String,
    user: Option<String>,
}

/// A session on disk.
#[derive(Debug, Clone)]
pub struct Stored {
    pub id: String,
    pub updated: SystemTime,
    folder: PathBuf,
}

/// Whether what happens next is written down.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Saving {
    On,
    Off,
}

/// Why a session cannot be found, opened or removed.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("no session has the id {0}. `drover session list --all` shows them")]
    Unknown(String),
    #[error("several sessions' ids start with {0}. Give more of the id")]
    Ambiguous(String),
    #[error(
        "session {0} is open in another drover. If that is the daemon, join it with `drover attach {0}`. Otherwise wait, or branch off with `--fork {0}`"
    )]
    Busy(String),
    #[error("cannot use {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Log(#[from] LogError),
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |source| StoreError::Io { path: path.into(), source }
}

impl Store {
    pub fn new(drover_home: &Path) -> Self {
        Self { root: drover_home.join("sessions"), client: String::new(), user: None }
    }

    /// Names the client and the user in the header of each session that it starts or forks. No user is the owner.
    #[must_use]
    pub fn used_by(self, client: &str, user: Option<&str>) -> Self {
        Self { client: client.into(), user: user.filter(|user| *user != OWNER).map(Into::into), ..self }
    }

    fn header(&self, dir: &Path, tags: Vec<String>) -> Header {
        Header { client: self.client.clone(), user: self.user.clone(), ..new_header(dir, tags) }
    }

    /// The sessions of one directory, or of all, newest first.
    pub fn list(&self, dir: Option<&Path>) -> Vec<Stored> {
        let shelves = dir.map_or_else(|| children(&self.root).collect(), |dir| vec![self.shelf(dir)]);
        let mut found: Vec<_> =
            shelves.iter().flat_map(|shelf| children(shelf)).filter_map(Stored::at).collect();
        found.sort_by(|a, b| (b.updated, &b.id).cmp(&(a.updated, &a.id)));
        found
    }

    /// The session whose id is `id` or starts with it, wherever it was made. `ID/research-1` names a subagent's.
    ///
    /// # Errors
    /// There is none, or more than one.
    pub fn find(&self, id: &str) -> Result<Stored, StoreError> {
        if let Some((parent, agent)) = id.rsplit_once('/') {
            return Stored::agent(&self.find(parent)?.folder, agent)
                .ok_or_else(|| StoreError::Unknown(id.into()));
        }
        let wanted = id.to_ascii_lowercase();
        let named = |folder: &PathBuf| {
            !wanted.is_empty() && folder.file_name().is_some_and(|n| n.to_string_lossy().starts_with(&wanted))
        };
        let mut found =
            children(&self.root).flat_map(|shelf| children(&shelf)).filter(named).filter_map(Stored::at);
        match (found.next(), found.next()) {
            (Some(stored), None) => Ok(stored),
            (None, _) => Err(StoreError::Unknown(id.into())),
            _ => Err(StoreError::Ambiguous(id.into())),
        }
    }

    /// Starts a session in `dir`.
    ///
    /// # Errors
    /// Its folder cannot be written.
    pub fn create(&self, dir: &Path, tags: Vec<String>) -> Result<Journal, StoreError> {
        let header = self.header(dir, tags);
        create_in(self.shelf(dir).join(&header.id), header)
    }

    /// As [`Store::create`], but nothing is written until the user does something in it.
    pub fn draft(&self, dir: &Path) -> Journal {
        let header = self.header(dir, Vec::new());
        let folder = self.shelf(dir).join(&header.id);
        let blobs = Blobs::in_folder(folder.join(BLOBS));
        Journal::draft(header, folder, blobs)
    }

    /// As [`Store::create`], but nothing is ever written.
    pub fn unsaved(&self, dir: &Path) -> Journal {
        Journal::unsaved_as(self.header(dir, Vec::new()))
    }

    /// Opens a session to carry on in `workspace`, which learns what the model has seen.
    ///
    /// # Errors
    /// It is open elsewhere, unreadable, or from a newer drover.
    pub fn resume(
        &self,
        stored: &Stored,
        workspace: &Workspace,
        saving: Saving,
    ) -> Result<Journal, StoreError> {
        self.resume_showing(stored, workspace, saving, drop)
    }

    /// As [`Store::resume`], and gives `show` each entry of the conversation, so that the log is parsed once.
    ///
    /// # Errors
    /// It is open elsewhere, unreadable, or from a newer drover.
    pub fn resume_showing(
        &self,
        stored: &Stored,
        workspace: &Workspace,
        saving: Saving,
        show: impl FnMut(Entry),
    ) -> Result<Journal, StoreError> {
        let mut stored = stored.clone();
        let writer = (saving == Saving::On).then(|| stored.lock()).transpose()?;
        // A worktree that was removed comes back at the same place.
        let in_worktree =
            stored.header().is_some_and(|header| header.tags.iter().any(|tag| tag.starts_with(WORKTREE_TAG)));
        if saving == Saving::On && !in_worktree && stored.directory().is_some_and(|dir| !dir.exists()) {
            // The project has moved, so `--continue` should find the session in its new place.
            let shelf = self.shelf(workspace.dir());
            let folder = shelf.join(&stored.id);
            let note = workspace.dir().as_os_str().as_encoded_bytes();
            make_private(&shelf)
                .and_then(|()| fs::rename(&stored.folder, &folder))
                .and_then(|()| fs::write(folder.join(MOVED), note))
                .map_err(at(&folder))?;
            stored.folder = folder;
        }
        stored.fold(writer, workspace, show)
    }

    /// Copies a session's history into a new session in `dir`. The original may be running.
    ///
    /// # Errors
    /// The one cannot be read or the other cannot be written.
    pub fn fork(&self, original: &Stored, dir: &Path, tags: Vec<String>) -> Result<Stored, StoreError> {
        let mut header = Header { forked_from: Some(original.id.clone()), ..self.header(dir, tags) };
        header.cache_key = original.header().map_or(header.cache_key, |old| old.cache_key);
        let id = header.id.clone();
        let (folder, mut writer) = make_folder(self.shelf(dir).join(&id))?;
        let first =
            Entry { seq: 0, at: jiff::Timestamp::now().as_millisecond(), event: Event::Started(header) };
        let mut written = writer.append(&first);
        let read = original.read(|entry| {
            if written.is_ok() && !matches!(entry.event, Event::Started(_)) {
                written = writer.append(&entry);
            }
            ControlFlow::Continue(())
        });
        // The copy must not pass for whole when the original is not.
        let mut marks = 0..*read.as_ref().unwrap_or(&0);
        written = written.and_then(|()| marks.try_for_each(|_| writer.mark_damage()));
        let copied = written.and_then(|()| copy_folders(&original.folder, &folder));
        if let Err(error) = read.and(copied.map_err(at(&folder))) {
            // Half a copy must not become the session that `--continue` picks.
            let _ = fs::remove_dir_all(&folder);
            return Err(error);
        }
        Ok(Stored { id, updated: SystemTime::now(), folder })
    }

    /// One folder for each working directory, named by a hash so that no two directories share one.
    fn shelf(&self, dir: &Path) -> PathBuf {
        self.root.join(&blake3::hash(dir.as_os_str().as_encoded_bytes()).to_hex()[..24])
    }
}

impl Stored {
    /// The session in `folder`, if it has a log.
    pub fn at(folder: PathBuf) -> Option<Self> {
        let updated = fs::metadata(folder.join(LOG)).and_then(|log| log.modified()).ok()?;
        Some(Self { id: folder.file_name()?.to_str()?.to_owned(), updated, folder })
    }

    /// The session of a subagent of the session in `parent`.
    pub(crate) fn agent(parent: &Path, id: &str) -> Option<Self> {
        children(&parent.join(AGENTS))
            .find(|folder| folder.file_name().is_some_and(|name| name == id))
            .and_then(Self::at)
    }

    /// The sessions of its subagents.
    pub fn agents(&self) -> Vec<Self> {
        Self::agents_in(&self.folder)
    }

    /// Oldest first.
    pub(crate) fn agents_in(parent: &Path) -> Vec<Self> {
        let mut agents: Vec<_> = children(&parent.join(AGENTS)).filter_map(Self::at).collect();
        agents.sort_by_key(|agent| agent.updated);
        agents
    }

    /// Opens it where it is, to carry on in `workspace`.
    ///
    /// # Errors
    /// It is open elsewhere, unreadable, or from a newer drover.
    pub fn open(&self, workspace: &Workspace, saving: Saving) -> Result<Journal, StoreError> {
        self.fold((saving == Saving::On).then(|| self.lock()).transpose()?, workspace, drop)
    }

    fn fold(
        &self,
        writer: Option<Writer>,
        workspace: &Workspace,
        mut show: impl FnMut(Entry),
    ) -> Result<Journal, StoreError> {
        let (header, path) = (self.header(), self.log_path());
        let saved = writer.map(|writer| (self.folder.clone(), writer));
        let journal = Journal::new(self.id.clone(), saved, Blobs::in_folder(self.folder.join(BLOBS)));
        let same_place = header.as_ref().is_some_and(|header| Path::new(&header.cwd) == workspace.dir());
        let forked = header.as_ref().is_some_and(|header| header.forked_from.is_some());
        let damaged = log::replay(&path, |entry| {
            if let Event::CallEnded { facts, .. } | Event::JobEnded { facts, .. } = &entry.event {
                let holds = |fact: &&Fact| match fact {
                    // A fork has the facts of a session that may have worked somewhere else.
                    Fact::ShellMoved { cwd } => same_place && (!forked || cwd.starts_with(workspace.dir())),
                    _ => true,
                };
                facts.iter().filter(holds).for_each(|fact| workspace.restore(fact));
            }
            journal.replay(&entry);
            show(entry);
        });
        let damaged = damaged.map_err(at(&path))?;
        journal.note_damage(damaged);
        if header.is_none() {
            let id = self.id.clone();
            let header = Header { cache_key: id.clone(), id, ..new_header(workspace.dir(), Vec::new()) };
            journal.append(Event::Started(header))?;
        }
        Ok(journal)
    }

    /// As [`Stored::read`], without the entries that a rewind has cut out of the conversation.
    ///
    /// # Errors
    /// The log is unreadable, or from a newer drover.
    pub fn read_conversation(
        &self,
        mut visit: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<usize, StoreError> {
        let ancestry = log::ancestry(&self.log_path()).map_err(at(&self.folder))?;
        self.read(|entry| if ancestry.holds(entry.seq) { visit(entry) } else { ControlFlow::Continue(()) })
    }

    pub fn log_path(&self) -> PathBuf {
        self.folder.join(LOG)
    }

    pub fn picture_path(&self, image: &drover_protocol::Image) -> PathBuf {
        self.folder.join(BLOBS).join(&image.blob)
    }

    /// Gives `visit` each intact entry until it breaks off. Returns how many lines were damaged.
    ///
    /// # Errors
    /// The log is unreadable, or from a newer drover.
    pub fn read(&self, visit: impl FnMut(Entry) -> ControlFlow<()>) -> Result<usize, StoreError> {
        let path = self.log_path();
        log::read(&path, visit).map_err(at(&path))
    }

    /// Removes the session for good.
    ///
    /// # Errors
    /// It is open in a running drover, or cannot be removed.
    pub fn delete(self) -> Result<(), StoreError> {
        let _lock = self.lock()?;
        fs::remove_dir_all(&self.folder).map_err(at(&self.folder))
    }

    /// The directory that the session belongs to.
    pub fn directory(&self) -> Option<PathBuf> {
        fs::read_to_string(self.folder.join(MOVED))
            .ok()
            .or_else(|| Some(self.header()?.cwd))
            .map(PathBuf::from)
    }

    /// Absent when damage destroyed it.
    pub fn header(&self) -> Option<Header> {
        let mut found = None;
        let read = self.read(|entry| match entry.event {
            Event::Started(header) => {
                found = Some(header);
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        });
        read.ok().and(found)
    }

    fn lock(&self) -> Result<Writer, StoreError> {
        Writer::open(&self.log_path()).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => StoreError::Busy(self.id.clone()),
            _ => at(&self.folder)(error),
        })
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn make_folder(folder: PathBuf) -> Result<(PathBuf, Writer), StoreError> {
    let writer = start_log(&folder).map_err(at(&folder))?;
    Ok((folder, writer))
}

pub(crate) fn start_log(folder: &Path) -> io::Result<Writer> {
    make_private(folder)?;
    Writer::open(&folder.join(LOG))
}

pub(crate) fn create_in(folder: PathBuf, header: Header) -> Result<Journal, StoreError> {
    let blobs = Blobs::in_folder(folder.join(BLOBS));
    let journal = Journal::new(header.id.clone(), Some(make_folder(folder)?), blobs);
    journal.append(Event::Started(header))?;
    Ok(journal)
}

/// Copies the folders in `from`, with all that they hold.
fn copy_folders(from: &Path, to: &Path) -> io::Result<()> {
    for folder in children(from).filter(|path| path.is_dir()) {
        let copy = to.join(folder.file_name().unwrap_or_default());
        fs::create_dir(&copy)?;
        for file in children(&folder).filter(|path| path.is_file()) {
            fs::copy(&file, copy.join(file.file_name().unwrap_or_default()))?;
        }
        copy_folders(&folder, &copy)?;
    }
    Ok(())
}
