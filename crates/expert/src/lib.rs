//! Experts: which events start one, and the history of those events.

mod delivery;
mod history;
mod triggers;

use std::path::Path;

pub use delivery::{Delivery, Refusal, mark};
use drover_config::Problem;
use drover_config::experts::{self, Expert};
pub use history::{Ending, History, Run, Standing};
pub use triggers::next_time;

/// The user's experts, and the files that do not load.
pub fn load(drover_home: &Path) -> (Vec<Expert>, Vec<Problem>) {
    let (mut all, mut problems) = (Vec::<Expert>::new(), Vec::new());
    for loaded in experts::load(drover_home, std::env::home_dir().as_deref()) {
        let fault = |expert: &Expert| {
            let is_taken = all.iter().any(|other| other.agent.name == expert.agent.name);
            let taken = is_taken.then(|| format!("another expert is called {}", expert.agent.name));
            taken.or_else(|| triggers::schedules(expert).find_map(Result::err))
        };
        match loaded.map(|expert| (fault(&expert), expert)) {
            Ok((None, expert)) => all.push(expert),
            Ok((Some(reason), expert)) => {
                problems.push(Problem { path: expert.agent.origin.path, line: None, reason })
            }
            Err(problem) => problems.push(problem),
        }
    }
    (all, problems)
}
