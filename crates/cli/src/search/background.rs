//! Builds a place's code index ahead of a session's need. Nothing waits for it but a search.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use drover_engine::{Gate, Journal};
use drover_host::git::is_too_wide;
use drover_index::Observer;
use drover_protocol::{Call, CallInput, Event, Progress, Update};
use drover_tools::retrieval::{Code, NOTICEABLE_FILES};

use super::{TOOL, readable};
use crate::place::Place;

/// The tools and programs with which a model looks for code.
const LOOKING_TOOLS: [&str; 2] = ["Grep", "Glob"];
const LOOKING_COMMANDS: [&str; 3] = ["rg ", "grep -r", "git grep "];

/// At most one build. It stops when this is dropped, so it never outlives the settings that allowed it.
/// Places in the same folder share the work through the index's own locks, as processes do.
#[derive(Default)]
pub(crate) struct Background(Arc<Build>);

#[derive(Default)]
struct Build {
    /// The session that is told of progress, which a build must not keep open. Absent while nothing runs.
    audience: Mutex<Option<Weak<Journal>>>,
    is_midway: AtomicBool,
    is_dropped: AtomicBool,
}

/// If a build is running, `gate`'s session hears of it from now on.
pub(crate) fn index_in_background(place: &Place, gate: &Gate) {
    let build = Arc::clone(&place.indexing.0);
    if gate.toolbox().find(TOOL).is_none()
        || build.audience().replace(Arc::downgrade(gate.journal())).is_some()
    {
        return;
    }
    let (options, workspace, may_read) =
        (Arc::clone(&place.options), Arc::clone(&place.workspace), readable(place));
    std::thread::spawn(move || {
        let code = Code { options: &options, folder: workspace.dir(), may_read: &may_read };
        // The first search meets the same fault, and reports it.
        if !is_too_wide(code.folder)
            && code.is_behind()
            && let Err(error) = code.index(&*build)
        {
            tracing::info!("{error}");
        }
        if build.is_midway.load(Ordering::Relaxed) {
            build.tell(0, 0);
        }
        build.audience().take();
    });
}

/// Whether the model is looking for code. A run that never does is spared the memory and the work of an index.
pub(crate) fn is_looking(update: &Update, gate: &Gate) -> bool {
    let looks = |call: &Call| {
        let searches = |command: &str| {
            let mut parts = command.split("&&").map(str::trim_start);
            parts.any(|part| LOOKING_COMMANDS.iter().any(|start| part.starts_with(start)))
        };
        match gate.toolbox().find(&call.name).map(|tool| tool.name()) {
            Some("Execute") => {
                let CallInput::Json(input) = &call.input else { return false };
                ["command", "cmd"].iter().filter_map(|key| input[key].as_str()).any(searches)
            }
            // A search builds the lexical index itself, and leaves the vectors.
            name => name.is_some_and(|name| name == TOOL || LOOKING_TOOLS.contains(&name)),
        }
    };
    let (Update::Entry(entry) | Update::Subagent { entry, .. }) = update else { return false };
    match &entry.event {
        Event::Replied { reply, .. } => reply.calls.iter().any(looks),
        Event::Called { call, .. } => looks(call),
        _ => false,
    }
}

impl Build {
    fn audience(&self) -> MutexGuard<'_, Option<Weak<Journal>>> {
        self.audience.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tell(&self, done: usize, total: usize) {
        self.is_midway.store(done < total, Ordering::Relaxed);
        let journal = self.audience().as_ref().and_then(Weak::upgrade);
        if let Some(journal) = journal {
            journal.progress(Progress::Indexing { done: done as u64, total: total as u64 });
        }
    }
}

impl Observer for Build {
    fn progress(&self, done: usize, total: usize) {
        if total >= NOTICEABLE_FILES && (done == 1 || done * 100 % total < 100) {
            self.tell(done, total);
        }
    }

    fn is_awaited(&self) -> bool {
        false
    }

    fn is_cancelled(&self) -> bool {
        self.is_dropped.load(Ordering::Relaxed)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.is_dropped.store(true, Ordering::Relaxed);
    }
}
