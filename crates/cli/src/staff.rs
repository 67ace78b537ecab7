//! Runs a flow that is plain async code from a command: its flags, its model, its journal and its budget.

use std::hash::{DefaultHasher, Hash, Hasher};

use drover_engine::Seat;
use drover_flow::{Crew, Flow, Halt, Role};
use drover_protocol::Effort;
use tokio_util::sync::CancellationToken;

use crate::args::{AuthorityFlags, EFFORTS, ModelFlags, SpecFlags, dollars, named};
use crate::exit::Failure;
use crate::flows;
use crate::place::Place;
use crate::seats::Seating;

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Model")]
pub(crate) struct Staff {
    /// PROVIDER/ID [default: the settings', a provider whose key is set, a local server]
    #[arg(short, long)]
    pub(crate) model: Option<String>,
    /// How hard the model reasons [default: the model's own]
    #[arg(short, long, value_name = "LEVEL", ignore_case = true, value_parser = named::<Effort>(EFFORTS))]
    pub(crate) reasoning_effort: Option<Effort>,
    /// Stop once the work has cost this much, with the runs that it resumes (exit 3)
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub(crate) max_budget_usd: Option<f64>,
}

/// What the work is done with.
pub(crate) struct Job<'a> {
    pub(crate) crew: &'a Crew,
    pub(crate) flow: &'a Flow,
    /// It has the model, and works in the repository's root.
    pub(crate) role: Role,
}

impl Staff {
    /// Warns if the budget cannot hold for it.
    pub(crate) async fn seat(&self, place: &Place) -> Result<Seat, Failure> {
        let (model, reasoning_effort) = (self.model.clone(), self.reasoning_effort);
        let (chosen, spec) =
            (&ModelFlags { model, reasoning_effort, ..Default::default() }, &SpecFlags::default());
        let seating =
            Seating { flags: chosen, spec, options: &place.options, addition: None, more_tools: Vec::new() };
        let seat = seating.choose(None).await?.main;
        if self.max_budget_usd.is_some() {
            crate::models::warn_if_unpriced(seat.client.model());
        }
        Ok(seat)
    }

    /// The journal stays until the work is done, so that the same command resumes it. Each subject has its own. Gives the cost too.
    pub(crate) async fn run<T>(
        &self,
        (name, subject): (&str, &str),
        (place, flags): (&Place, &AuthorityFlags),
        stop: &CancellationToken,
        work: impl AsyncFnOnce(Job<'_>) -> Result<T, Halt>,
    ) -> Result<(T, f64), Failure> {
        let seat = self.seat(place).await?;
        let (root, model) = (place.workspace.root(), seat.client.model());
        let mut role = Role {
            dir: root.into(),
            title: format!("{name} {}", crate::terminal::one_line(subject)).trim().into(),
            ..Role::default()
        };
        role.options.model = Some(self.model.clone().unwrap_or_else(|| model.name().into()));
        role.options.effort = seat.effort;

        let mut key = DefaultHasher::new();
        (root, subject).hash(&mut key);
        let folder = place.options.home.join("flows").join(format!("{name}-{:016x}", key.finish()));
        let flow = Flow::open(&folder, self.max_budget_usd, stop).await?;
        let (crew, daemon) = flows::crew(place, flags, name).await?;
        let outcome = work(Job { crew: &crew, flow: &flow, role }).await;
        daemon.shut_down().await;
        let done = outcome.map_err(resumable)?;
        let _ = std::fs::remove_dir_all(folder);
        Ok((done, flow.cost_usd()))
    }
}

/// Says how to go on.
pub(crate) fn resumable(halt: Halt) -> Failure {
    let more = if halt == Halt::Budget { ", with a larger --max-budget-usd," } else { "" };
    let Failure { exit, message } = halt.into();
    Failure {
        exit,
        message: format!("{}. The same command{more} takes the work up again", message.trim_end_matches('.')),
    }
}
