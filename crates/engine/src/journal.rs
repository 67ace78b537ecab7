//! The only way that a session changes: write the entry, fold it, tell the clients.

use std::cell::RefCell;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use drover_host::image::Picture;
use drover_kernel::State;
use drover_model::{Body, Model};
use drover_protocol::{Entry, Event, FORMAT, Header, Image, Progress, Setup, Update};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::blobs::Blobs;
use crate::log::Writer;

/// An open session log and its fold.
#[derive(Debug)]
pub struct Journal {
    id: String,
    inner: Mutex<Inner>,
}

#[derive(Debug, Default)]
struct Inner {
    state: State,
    next_seq: u64,
    /// Absent when the session is not saved.
    writer: Option<Writer>,
    blobs: Blobs,
    followers: Vec<UnboundedSender<Update>>,
    damaged_lines: usize,
}

/// The log cannot be written. The session stops, since nothing may happen unrecorded.
#[derive(Debug, thiserror::Error)]
#[error("cannot write the session log: {0}. Free some space or fix the permissions, then resume the session")]
pub struct LogError(#[from] io::Error);

impl Journal {
    /// A new session that leaves nothing on disk.
    ///
    /// # Errors
    /// None in practice: there is no file to fail.
    pub fn unsaved(cwd: &std::path::Path) -> Result<Self, LogError> {
        let header = new_header(cwd, Vec::new());
        let journal = Self::new(header.id.clone(), None, Blobs::default());
        journal.append(Event::Started(header))?;
        Ok(journal)
    }

    pub(crate) fn new(id: String, writer: Option<Writer>, blobs: Blobs) -> Self {
        Self { id, inner: Mutex::new(Inner { writer, blobs, ..Inner::default() }) }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The model, prompt and tools that the session last used.
    pub fn setup(&self) -> Option<Arc<Setup>> {
        self.read(|state| state.setup().cloned())
    }

    /// Everything that happens from now on.
    pub fn follow(&self) -> UnboundedReceiver<Update> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.lock().followers.push(sender);
        receiver
    }

    /// Stores a picture, so that a prompt or a result can refer to it.
    ///
    /// # Errors
    /// It cannot be written.
    pub fn store_picture(&self, picture: &Picture) -> Result<Image, LogError> {
        let mut inner = self.lock();
        let save = inner.writer.is_some();
        Ok(inner.blobs.put(picture, save)?)
    }

    /// Folds an entry that the file already holds.
    pub(crate) fn replay(&self, entry: &Entry) {
        let mut inner = self.lock();
        inner.state.apply(entry);
        inner.next_seq = inner.next_seq.max(entry.seq.saturating_add(1));
    }

    pub(crate) fn note_damage(&self, lines: usize) {
        self.lock().damaged_lines = lines;
    }

    pub(crate) fn damaged_lines(&self) -> usize {
        self.lock().damaged_lines
    }

    pub(crate) fn append(&self, event: Event) -> Result<(), LogError> {
        let mut inner = self.lock();
        let entry = Entry { seq: inner.next_seq, at: jiff::Timestamp::now().as_millisecond(), event };
        if let Some(writer) = &mut inner.writer {
            writer.append(&entry)?;
        }
        inner.next_seq = inner.next_seq.saturating_add(1);
        inner.state.apply(&entry);
        inner.tell(&Update::Entry(Arc::new(entry)));
        Ok(())
    }

    pub(crate) fn sync(&self) -> Result<(), LogError> {
        Ok(self.lock().writer.as_ref().map_or(Ok(()), Writer::sync)?)
    }

    pub(crate) fn progress(&self, progress: Progress) {
        self.lock().tell(&Update::Progress(progress));
    }

    pub(crate) fn warn(&self, message: String) {
        tracing::warn!("{message}");
        self.progress(Progress::Warning { message });
    }

    pub(crate) fn read<T>(&self, view: impl FnOnce(&State) -> T) -> T {
        view(&self.lock().state)
    }

    /// The next request's body, which is a function of the log alone.
    pub fn encode(&self, model: &Model) -> Option<Body> {
        let Inner { state, blobs, .. } = &mut *self.lock();
        let blobs = RefCell::new(blobs);
        Some(drover_model::encode(model, state.render()?, &|image| blobs.borrow_mut().base64(image)))
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inner {
    fn tell(&mut self, update: &Update) {
        self.followers.retain(|follower| follower.send(update.clone()).is_ok());
    }
}

pub(crate) fn new_header(cwd: &std::path::Path, tags: Vec<String>) -> Header {
    let id = uuid::Uuid::new_v4().to_string();
    let cwd = cwd.to_string_lossy().into_owned();
    Header { format: FORMAT, cache_key: id.clone(), id, cwd, forked_from: None, tags }
}
