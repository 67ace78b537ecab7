//! Turns Ctrl-C and its kin into a request to stop.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::exit::{Exit, Failure};

/// A token that fires on the first signal. The second ends drover at once, which is safe: every entry is
/// already in the log, and children die with their parent.
pub(crate) fn watch() -> Result<CancellationToken, Failure> {
    let listen = |kind| signal(kind).map_err(Failure::runtime);
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let asked = CancellationToken::new();
    let token = asked.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if asked.is_cancelled() {
                std::process::exit(Exit::Interrupted as i32);
            }
            asked.cancel();
        }
    });
    Ok(token)
}
