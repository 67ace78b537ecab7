//! Turns Ctrl-C and its kin into a request to stop.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::exit::{Exit, Failure};

/// A token that fires on the first signal. The second ends drover from the handler, even while it is blocked
/// on stdout. That is safe: every entry is already in the log, and children die with their parent.
pub(crate) fn watch() -> Result<CancellationToken, Failure> {
    let (seen, token) = (Arc::new(AtomicBool::new(false)), CancellationToken::new());
    for number in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(number, Exit::Interrupted as i32, Arc::clone(&seen))
            .map_err(Failure::runtime)?;
        flag::register(number, Arc::clone(&seen)).map_err(Failure::runtime)?;
        let (mut signals, asked) =
            (signal(SignalKind::from_raw(number)).map_err(Failure::runtime)?, token.clone());
        tokio::spawn(async move {
            signals.recv().await;
            asked.cancel();
        });
    }
    Ok(token)
}
