//! The only way that a session changes: write the entry, fold it, tell the clients.

use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use drover_host::image::Picture;
use drover_kernel::State;
use drover_model::{Body, Model};
use drover_protocol::{Entry, Event, FORMAT, Header, Image, Message, Progress, Request, Setup, Update};
use drover_shield::Secrets;
use tokio::sync::Notify;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use crate::blobs::Blobs;
use crate::log::Writer;
use crate::store;

/// An open session log and its fold.
pub struct Journal {
    id: String,
    /// Absent when the session is not saved.
    folder: Option<PathBuf>,
    grown: Notify,
    secrets: OnceLock<Secrets>,
    inner: Mutex<Inner>,
}

/// Takes an update, and says whether it wants more.
type Follower = Box<dyn Fn(&Update) -> bool + Send>;

#[derive(Default)]
struct Inner {
    state: State,
    header: Option<Header>,
    next_seq: u64,
    writer: Option<Writer>,
    /// While the session is a draft: the entries that are written once there is something worth saving.
    held_back: Option<Vec<Entry>>,
    blobs: Blobs,
    followers: Vec<Follower>,
    damaged_lines: usize,
    /// A failure to write that happened in the background, and that the loop has yet to hear of.
    failure: Option<LogError>,
}

/// The log cannot be written. The session stops, since nothing may happen unrecorded.
#[derive(Debug, thiserror::Error)]
#[error("cannot write the session log: {0}. Free some space or fix the permissions, then resume the session")]
pub struct LogError(#[from] io::Error);

impl Journal {
    /// A new session that leaves nothing on disk.
    pub fn unsaved(cwd: &Path) -> Self {
        Self::unsaved_as(new_header(cwd, Vec::new()))
    }

    pub(crate) fn unsaved_as(header: Header) -> Self {
        let journal = Self::new(header.id.clone(), None, Blobs::default());
        journal.replay(&Entry { seq: 0, at: 0, event: Event::Started(header) });
        journal
    }

    /// A new session that is saved in `folder` from the first thing that the user does.
    pub(crate) fn draft(header: Header, folder: PathBuf, blobs: Blobs) -> Self {
        let journal = Self { folder: Some(folder), ..Self::new(header.id.clone(), None, blobs) };
        let first =
            Entry { seq: 0, at: jiff::Timestamp::now().as_millisecond(), event: Event::Started(header) };
        journal.replay(&first);
        journal.lock().held_back = Some(vec![first]);
        journal
    }

    /// Whether nothing of it is on disk yet.
    pub fn is_draft(&self) -> bool {
        self.lock().held_back.is_some()
    }

    /// Frees the log for another writer, once the session is over.
    pub fn release(&self) {
        self.lock().writer = None;
    }

    fn leave_draft(&self, inner: &mut Inner) -> Result<(), LogError> {
        if let (Some(entries), Some(folder)) = (&inner.held_back, &self.folder) {
            let mut writer = store::start_log(folder)?;
            entries.iter().try_for_each(|entry| writer.append(entry))?;
            (inner.writer, inner.held_back) = (Some(writer), None);
        }
        Ok(())
    }

    pub(crate) fn new(id: String, saved: Option<(PathBuf, Writer)>, blobs: Blobs) -> Self {
        let (folder, writer) = saved.unzip();
        Self {
            id,
            folder,
            grown: Notify::new(),
            secrets: OnceLock::new(),
            inner: Mutex::new(Inner { writer, blobs, ..Inner::default() }),
        }
    }

    /// Where the session is saved, if it is.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn header(&self) -> Option<Header> {
        self.lock().header.clone()
    }

    pub(crate) fn has_tag(&self, tag: &str) -> bool {
        self.lock().header.iter().flat_map(|header| &header.tags).any(|own| own == tag)
    }

    /// The model, prompt and tools that the session last used.
    pub fn setup(&self) -> Option<Arc<Setup>> {
        self.read(|state| state.setup().cloned())
    }

    /// Everything that happens from now on.
    pub fn follow(&self) -> UnboundedReceiver<Update> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.tap(move |update| sender.send(update.clone()).is_ok());
        receiver
    }

    /// Calls `follower` as each update happens, until it returns false. It must not use this journal.
    pub fn tap(&self, follower: impl Fn(&Update) -> bool + Send + 'static) {
        self.lock().followers.push(Box::new(follower));
    }

    pub(crate) fn drop_followers(&self) {
        self.lock().followers.clear();
    }

    /// Waits until the state is as `ready` wants it.
    pub(crate) async fn until(&self, ready: impl Fn(&State) -> bool) -> Result<(), LogError> {
        loop {
            let grown = self.grown.notified();
            self.lock().failure.take().map_or(Ok(()), Err)?;
            if self.read(&ready) {
                return Ok(());
            }
            grown.await;
        }
    }

    /// Tells whoever waits that the entry which they wait for could not be written.
    pub(crate) fn break_down(&self, error: LogError) {
        self.lock().failure = Some(error);
        self.grown.notify_waiters();
    }

    pub(crate) fn next_seq(&self) -> u64 {
        self.lock().next_seq
    }

    /// Stores a picture, so that a prompt or a result can refer to it.
    ///
    /// # Errors
    /// It cannot be written.
    pub fn store_picture(&self, picture: &Picture) -> Result<Image, LogError> {
        let mut inner = self.lock();
        self.leave_draft(&mut inner)?;
        let save = inner.writer.is_some();
        Ok(inner.blobs.put(picture, save)?)
    }

    /// A stored picture, in base64.
    pub fn picture(&self, image: &Image) -> Option<Arc<str>> {
        self.lock().blobs.base64(image)
    }

    /// Folds an entry that the file already holds.
    pub(crate) fn replay(&self, entry: &Entry) {
        let mut inner = self.lock();
        inner.fold(entry);
        inner.next_seq = inner.next_seq.max(entry.seq.saturating_add(1));
    }

    pub(crate) fn note_damage(&self, lines: usize) {
        self.lock().damaged_lines = lines;
    }

    pub(crate) fn damaged_lines(&self) -> usize {
        self.lock().damaged_lines
    }

    /// Masks these in every entry from now on, and so in every request.
    pub(crate) fn mask(&self, secrets: &Secrets) {
        self.secrets.get_or_init(|| secrets.clone());
    }

    pub(crate) fn append(&self, mut event: Event) -> Result<(), LogError> {
        if let Some(secrets) = self.secrets.get() {
            event = crate::secrets::mask_event(&secrets.now().mask, event)?;
        }
        let mut inner = self.lock();
        let entry = Entry { seq: inner.next_seq, at: jiff::Timestamp::now().as_millisecond(), event };
        let only_sets_up = matches!(
            entry.event,
            Event::Configured(_) | Event::SpecStarted { .. } | Event::SpecEnded | Event::Hooked { .. }
        );
        match &mut inner.held_back {
            Some(entries) if only_sets_up => entries.push(entry.clone()),
            _ => self.leave_draft(&mut inner)?,
        }
        if let Some(writer) = &mut inner.writer {
            writer.append(&entry)?;
        }
        inner.next_seq = inner.next_seq.saturating_add(1);
        inner.fold(&entry);
        if matches!(entry.event, Event::Compacted { .. }) && inner.writer.is_some() {
            inner.blobs.forget();
        }
        inner.tell(&Update::Entry(Arc::new(entry)));
        self.grown.notify_waiters();
        Ok(())
    }

    pub(crate) fn sync(&self) -> Result<(), LogError> {
        Ok(self.lock().writer.as_ref().map_or(Ok(()), Writer::sync)?)
    }

    pub fn progress(&self, progress: Progress) {
        self.tell(&Update::Progress(progress));
    }

    pub(crate) fn tell(&self, update: &Update) {
        self.lock().tell(update);
    }

    pub(crate) fn warn(&self, message: String) {
        tracing::warn!("{message}");
        self.progress(Progress::Warning { message });
    }

    /// Looks at the fold of the log so far.
    pub fn read<T>(&self, view: impl FnOnce(&State) -> T) -> T {
        view(&self.lock().state)
    }

    /// The next request's body, which is a function of the log alone.
    pub fn encode(&self, model: &Model) -> Option<Body> {
        self.encode_aside(model, None, None)
    }

    /// A body with the session's set-up, and other messages or a lower cap.
    pub(crate) fn encode_aside(
        &self,
        model: &Model,
        messages: Option<&[Message]>,
        cap: Option<u64>,
    ) -> Option<Body> {
        let Inner { state, blobs, .. } = &mut *self.lock();
        let (usual, blobs) = (state.render()?, RefCell::new(blobs));
        let request =
            Request { messages: messages.unwrap_or(usual.messages), max_output_tokens: cap, ..usual };
        Some(drover_model::encode(model, request, &|image| blobs.borrow_mut().base64(image)))
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        crate::lock(&self.inner)
    }
}

impl Inner {
    fn fold(&mut self, entry: &Entry) {
        if let Event::Started(header) = &entry.event {
            self.header = Some(header.clone());
        }
        self.state.apply(entry);
    }

    fn tell(&mut self, update: &Update) {
        self.followers.retain(|follower| follower(update));
    }
}

pub(crate) fn new_header(cwd: &Path, tags: Vec<String>) -> Header {
    let id = uuid::Uuid::new_v4().to_string();
    let cwd = cwd.to_string_lossy().into_owned();
    Header {
        format: FORMAT,
        cache_key: id.clone(),
        id,
        cwd,
        forked_from: None,
        tags,
        client: String::new(),
        user: None,
    }
}
