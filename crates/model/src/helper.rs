//! Gets a key from the user's own command, and keeps it for a while.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::process::Command;

const PATIENCE: Duration = Duration::from_secs(60);

/// By command line, so that a thousand sessions run it once.
static KEPT: Mutex<BTreeMap<String, Arc<Kept>>> = Mutex::new(BTreeMap::new());

/// A shell command that prints a key.
#[derive(Clone)]
pub struct Helper {
    line: String,
    life: Duration,
    on_key: Arc<dyn Fn(&str) + Send + Sync>,
    kept: Arc<Kept>,
}

#[derive(Default)]
struct Kept {
    /// With the time at which it was fetched, unless it has been refused since.
    key: Mutex<Option<(String, Option<SystemTime>)>>,
    fetching: tokio::sync::Mutex<()>,
}

impl Helper {
    /// Runs nothing yet. `on_key` hears each new key before it is used.
    pub fn new(line: &str, life: Duration, on_key: impl Fn(&str) + Send + Sync + 'static) -> Self {
        let kept = Arc::clone(lock(&KEPT).entry(line.into()).or_default());
        Self { line: line.into(), life, on_key: Arc::new(on_key), kept }
    }

    /// Makes [`last_key`](Self::last_key) a fresh one.
    pub(crate) async fn key(&self) -> Result<(), String> {
        let _turn = self.kept.fetching.lock().await;
        let since = lock(&self.kept.key).as_ref().and_then(|(_, since)| *since);
        if since.is_some_and(|since| since.elapsed().is_ok_and(|age| age < self.life)) {
            return Ok(());
        }
        let mut command = Command::new("sh");
        command.args(["-c", &self.line]);
        let key = printed_by(command).await.and_then(token);
        let key = key.map_err(|reason| format!("The model's `apiKeyHelper` gave no key: {reason}"))?;
        (self.on_key)(&key);
        *lock(&self.kept.key) = Some((key, Some(SystemTime::now())));
        Ok(())
    }

    pub(crate) fn last_key(&self) -> Option<String> {
        lock(&self.kept.key).as_ref().map(|(key, _)| key.clone())
    }

    pub(crate) fn expire(&self) {
        lock(&self.kept.key).iter_mut().for_each(|(_, since)| *since = None);
    }
}

/// What a command that gives credentials prints, or why it failed.
pub(crate) async fn printed_by(mut command: Command) -> Result<String, String> {
    // Not in the workspace, whose files are the agent's to write.
    let run = command.current_dir("/").stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(PATIENCE, run)
        .await
        .map_err(|_| format!("it took over {PATIENCE:?}"))?
        .map_err(|error| format!("it cannot be run: {error}"))?;
    match String::from_utf8_lossy(output.stderr.trim_ascii()) {
        _ if output.status.success() => Ok(String::from_utf8_lossy(output.stdout.trim_ascii()).into()),
        said if said.is_empty() => Err(format!("it ended with {}", output.status)),
        said => Err(said.chars().take(1_000).collect()),
    }
}

pub(crate) fn token(printed: String) -> Result<String, String> {
    let is_token = !printed.is_empty() && printed.bytes().all(|byte| byte.is_ascii_graphic());
    if is_token { Ok(printed) } else { Err("it printed no token".into()) }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
