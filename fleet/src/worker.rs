//! A worker: has this machine's drover take each step, and keeps Temporal told that it lives.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use drover_mission::{Event, Outcome, Task};
use futures::FutureExt;
use serde_json::json;
use temporalio_client::Client;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::watch;

use crate::workflow::Mission;

/// Temporal's answer to a heartbeat is also how a worker learns that its step is cancelled.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// How often a step reports its spend and asks for the user's notes. Each report stays in Temporal's history.
const EXCHANGE: Duration = Duration::from_secs(10);
const WORKFLOW_SLOTS: usize = 20;

#[derive(clap::Args)]
pub struct Flags {
    /// What may run here: high, or medium inside the sandbox. No mission can raise it
    #[arg(long, value_name = "LEVEL", value_parser = ["medium", "high"])]
    auto: String,
    /// Let commands reach this host (repeatable)
    #[arg(long, value_name = "HOST")]
    allow_domain: Vec<String>,
    /// Trust the settings in each mission's first commit
    #[arg(long)]
    trust: bool,
    /// How many steps it takes at once
    #[arg(long, value_name = "N", default_value = "2", value_parser = clap::value_parser!(u16).range(1..))]
    slots: u16,
    /// Holds a checkout for each mission. No two workers may share it
    #[arg(long, value_name = "PATH", default_value = "drover-fleet")]
    folder: PathBuf,
}

pub struct Steps(Flags);

pub async fn serve(client: Client, queue: &str, flags: Flags) -> Result<()> {
    let runtime = Runtime::from_current_tokio(Default::default())?;
    let tuner = TunerHolder::builder()
        .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_SLOTS))
        .activity_task_slot_supplier(FixedSizeSlotSupplier::new(flags.slots.into()))
        .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
        .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
    let options = WorkerOptions::new(queue)
        .tuner(tuner.build())
        .max_heartbeat_throttle_interval(HEARTBEAT)
        .register_workflow::<Mission>()?
        .register_activities(Steps(Flags { folder: std::path::absolute(&flags.folder)?, ..flags }));
    let mut worker = Worker::new(&runtime, client, options.build())?;
    crate::note(&format!("Taking steps from the queue {queue}."));
    Ok(worker.run().await?)
}

#[activities]
impl Steps {
    #[activity(name = "drover-step")]
    pub async fn perform(
        self: Arc<Self>,
        ctx: ActivityContext,
        task: Task,
    ) -> Result<Outcome, ActivityError> {
        crate::note(&format!("{}: {}", task.charter.id, task.step));
        let (sender, latest) = watch::channel(None);
        let heartbeats = async {
            loop {
                let session = match &*latest.borrow() {
                    Some(Event::Active { activity, .. }) => Some(activity.session.clone()),
                    _ => None,
                };
                ctx.record_heartbeat(session).await?;
                tokio::time::sleep(HEARTBEAT).await;
            }
        };
        tokio::select! {
            outcome = self.relay(&ctx, task, &sender) => Ok(outcome?),
            failure = heartbeats => failure,
        }
    }
}

impl Steps {
    /// The child ends its step when its stdin closes, so it never outlives this process for long.
    async fn relay(
        &self,
        ctx: &ActivityContext,
        mut task: Task,
        latest: &watch::Sender<Option<Event>>,
    ) -> Result<Outcome> {
        let Flags { auto, allow_domain, trust, folder, .. } = &self.0;
        ensure!(task.charter.id.chars().all(|c| c.is_ascii_alphanumeric()), "that is no mission's id");
        let mission = ctx.workflow_handle::<Mission>().context("a step belongs to a mission")?;
        let notes = async || mission.query(Mission::notes, (), Default::default()).await.ok();
        // If the last attempt was on this machine, its session goes on.
        task.session = ctx.heartbeat_details().deserialize::<Option<String>>()?.flatten().or(task.session);
        let program = std::env::var_os("DROVER_BIN").unwrap_or_else(|| "drover".into());
        let mut child = tokio::process::Command::new(&program)
            .args(["mission", "perform", "--auto", auto, "--folder"])
            .arg(folder.join(&task.charter.id))
            .args(allow_domain.iter().map(|host| format!("--allow-domain={host}")))
            .args(trust.then_some("--trust"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot run {}", program.display()))?;
        let (Some(mut stdin), Some(stdout), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            bail!("drover has no pipes");
        };
        let mut unsent = latest.subscribe();
        let exchange = async {
            stdin
                .write_all(format!("{}\n", json!((task, notes().await.unwrap_or_default()))).as_bytes())
                .await?;
            loop {
                tokio::time::sleep(EXCHANGE).await;
                let news = unsent.has_changed()?.then(|| unsent.borrow_and_update().clone()).flatten();
                if let Some(event) = news {
                    let _ = mission.signal(Mission::hear, event, Default::default()).await;
                }
                if let Some(notes) = notes().await {
                    stdin.write_all(format!("{}\n", json!(notes)).as_bytes()).await?;
                }
            }
        };
        let listen = async {
            let mut lines = BufReader::new(stdout).lines();
            while let Some(line) = lines.next_line().await? {
                match serde_json::from_str(&line)? {
                    Event::Ended { outcome, .. } => return anyhow::Ok(Some(outcome)),
                    event => _ = latest.send_replace(Some(event)),
                }
            }
            Ok(None)
        };
        let mut listen = std::pin::pin!(async {
            let mut complaint = String::new();
            let (outcome, _) = tokio::join!(listen, stderr.read_to_string(&mut complaint));
            outcome?.ok_or_else(|| anyhow!("drover failed: {}", complaint.trim()))
        });
        let early = tokio::select! {
            outcome = &mut listen => Some(outcome),
            Err(_) = exchange.map(|ended: Result<()>| ended) => None,
            () = ctx.cancelled() => None,
        };
        drop(stdin);
        let outcome = match early {
            Some(outcome) => outcome,
            None => listen.await,
        };
        let last = latest.borrow().clone();
        if let Some(event) = last {
            mission.signal(Mission::hear, event, Default::default()).await?;
        }
        outcome
    }
}
