//! The daemon's part in experts: notes each schedule that comes due, and runs what is waiting.

use std::collections::HashMap;
use std::time::Duration;

use drover_config::experts::{Environment, Expert};
use drover_expert::{Ending, History, Run, Standing};
use drover_server::Daemon;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::run::Errand;
use crate::exit::Failure;
use crate::{place, terminal};

/// How often the experts' files are read for new schedules.
const RESCAN: Duration = Duration::from_secs(10);
const MOST_AT_ONCE: usize = 8;

/// Returns once `stop` has fired and every run has been interrupted. The next daemon takes those up.
pub(crate) async fn watch(daemon: &Daemon, stop: &CancellationToken) {
    while !stop.is_cancelled() {
        if let Err(failure) = serve(daemon, stop).await {
            terminal::note(&format!("warning: experts cannot run: {}", failure.message));
        }
        stop.run_until_cancelled(tokio::time::timeout(RESCAN, daemon.event())).await;
    }
}

async fn serve(daemon: &Daemon, stop: &CancellationToken) -> Result<(), Failure> {
    let home = place::home()?;
    if !drover_config::experts::folder(&home).exists() {
        return Ok(());
    }
    let (mut history, mut since) = (History::open(&home)?, Timestamp::now());
    let (mut running, mut lanes) = (FuturesUnordered::new(), HashMap::new());
    while !(stop.is_cancelled() && running.is_empty()) {
        let ((experts, _), now) = (drover_expert::load(&home), Timestamp::now());
        history.catch_up()?;
        // Times that were missed while the machine slept count as one.
        for expert in &experts {
            let due = drover_expert::next_time(expert, since).filter(|time| *time <= now);
            due.map_or(Ok(()), |time| history.tick(&expert.agent.name, time))?;
        }
        for run in history.queue().filter(|_| !stop.is_cancelled()) {
            // Its events wait while its file is missing or broken.
            let Some(expert) = experts.iter().find(|expert| expert.agent.name == run.expert).cloned() else {
                continue;
            };
            let lane = lane(run, &expert);
            if lanes.len() < MOST_AT_ONCE
                && !lanes.contains_key(&run.id)
                && lanes.values().all(|own| *own != lane)
            {
                lanes.insert(run.id.clone(), lane);
                running.push(perform(expert, run.clone(), stop));
            }
        }
        let next = experts.iter().filter_map(|expert| drover_expert::next_time(expert, now)).min();
        let pause = next.map_or(RESCAN, |time| now.duration_until(time).unsigned_abs().min(RESCAN));
        since = now;
        tokio::select! {
            Some((run, ending)) = running.next() => {
                lanes.remove(&run.id);
                if ending.state != Standing::Interrupted {
                    history.end(&run, ending)?;
                }
            }
            () = daemon.event() => {}
            () = tokio::time::sleep(pause) => {}
            () = stop.cancelled(), if !stop.is_cancelled() => {}
        }
    }
    Ok(())
}

async fn perform(expert: Expert, run: Run, stop: &CancellationToken) -> (Run, Ending) {
    let ending = Errand::default().perform(&expert, &run, stop).await;
    (run, ending)
}

/// Runs in one lane take turns: those in one folder, and those of one expert about one thing.
fn lane(run: &Run, Expert { environment, directory, .. }: &Expert) -> String {
    match environment {
        Environment::Local | Environment::Computer(_) => format!("{environment:?} {}", directory.display()),
        _ => format!("{} {:?}", run.expert, run.subject),
    }
}
