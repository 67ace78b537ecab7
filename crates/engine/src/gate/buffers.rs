//! Heeds an editor's unsaved changes: a read shows them, and they are saved before the file is changed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_policy::{Decision, Verdict};
use drover_protocol::{Effect, Outcome};
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::{Ended, NOT_STARTED};
use crate::{Gate, LogError, lock};

/// How long an editor may take to notice that a file has changed.
const LAG: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(100);
const LARGEST: u64 = 8 << 20;
const BOM: &str = "\u{feff}";

type Read = dyn Fn(&Path) -> BoxFuture<'static, Option<String>> + Send + Sync;
type Save = dyn Fn(&Path, String) -> BoxFuture<'static, Result<(), String>> + Send + Sync;

/// The user's editor. Clones are the same one.
#[derive(Clone)]
pub struct Editor {
    read: Arc<Read>,
    save: Arc<Save>,
    /// What files have held. A buffer that holds one of these is behind the disk, and not ahead of it.
    past: Arc<Mutex<HashSet<(PathBuf, blake3::Hash)>>>,
}

/// A buffer's text as the editor has it, and as it would be on disk.
struct Unsaved {
    text: String,
    as_saved: String,
}

impl Editor {
    pub fn new(
        read: impl Fn(&Path) -> BoxFuture<'static, Option<String>> + Send + Sync + 'static,
        save: impl Fn(&Path, String) -> BoxFuture<'static, Result<(), String>> + Send + Sync + 'static,
    ) -> Self {
        Self { read: Arc::new(read), save: Arc::new(save), past: Arc::default() }
    }

    async fn unsaved(&self, path: &Path) -> Option<Unsaved> {
        let plain = |text: &str| text.trim_start_matches(BOM).replace("\r\n", "\n");
        let version = |text: &str| (path.to_owned(), blake3::hash(plain(text).as_bytes()));
        loop {
            let file = std::fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= LARGEST)?;
            let disk = std::fs::read_to_string(path).ok()?;
            lock(&self.past).insert(version(&disk));
            let text = (self.read)(path).await.filter(|text| !lock(&self.past).contains(&version(text)))?;
            if !file.modified().ok()?.elapsed().is_ok_and(|age| age < LAG) {
                let lines =
                    if disk.contains("\r\n") { plain(&text).replace('\n', "\r\n") } else { plain(&text) };
                let as_saved = if disk.starts_with(BOM) { format!("{BOM}{lines}") } else { lines };
                return Some(Unsaved { text, as_saved });
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

impl Gate {
    /// Gives the call's end, if it must not go on.
    pub(super) async fn heed_buffers(
        &self,
        tool: &str,
        effects: &[Effect],
        verdict: &Verdict,
        cancel: &CancellationToken,
    ) -> Result<Option<Box<Ended>>, LogError> {
        let may_run = matches!(verdict.decision, Decision::Allow | Decision::Ask);
        let Some(editor) = self.authority().editor.get().filter(|_| may_run) else { return Ok(None) };
        for effect in effects {
            let (path, is_written) = match effect {
                Effect::Read { path } if tool == "Read" => (path, false),
                Effect::Write { path } => (path, true),
                _ => continue,
            };
            let Some(mut unsaved) = cancel.run_until_cancelled(editor.unsaved(path)).await else {
                return Ok(Some(Ended::unrun(Outcome::Interrupted, NOT_STARTED)));
            };
            let due = unsaved.take_if(|_| is_written);
            self.workspace().overlay(path, unsaved.map(|unsaved| unsaved.as_saved));
            let Some(Unsaved { text, .. }) = due else { continue };
            let undo = self.undo();
            let mark =
                if let Some(undo) = undo { undo.begin(std::slice::from_ref(effect)).await? } else { None };
            let saved = cancel.run_until_cancelled((editor.save)(path, text)).await;
            // The change is the user's, so a rewind does not take it back unasked.
            if let Some((undo, mark)) = undo.zip(mark) {
                undo.end(mark, true).await?;
            }
            match saved {
                Some(Ok(())) => {}
                None => return Ok(Some(Ended::unrun(Outcome::Interrupted, NOT_STARTED))),
                Some(Err(reason)) => {
                    let name = self.workspace().show(path);
                    let text = format!(
                        "Not run: {name} has unsaved changes in the user's editor, which cannot save them: {reason}. \
                         Ask the user to save it."
                    );
                    return Ok(Some(Ended::unrun(Outcome::Failed, text)));
                }
            }
        }
        Ok(None)
    }
}
