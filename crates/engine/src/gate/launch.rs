//! Sets a command's surroundings up, and afterwards tells the model where it met the sandbox's limits.

use std::path::Path;
use std::sync::Arc;

use drover_host::process::Env;
use drover_policy::{Allowance, Decision, Verdict};
use drover_protocol::{Answer, Autonomy, Effect, Question};
use drover_sandbox::{Access, Confinement, Violation};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::approve::nearest_folder;
use crate::authority::Visit;
use crate::{Gate, Output, SandboxState, lock, questions};

/// Keys that drover itself reads, beside the providers'.
const OTHER_KEYS: &[&str] = &[
    "BRAVE_API_KEY",
    "DROVER_EMBEDDINGS_API_KEY",
    "DROVER_RELAY_TOKEN",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_METRICS_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
    "OTEL_TELEMETRY_HEADERS",
];
const GO_ON: &str = "Go on without it. Unknown programs will ask";
const STAY_PUT: &str = "Run no commands";

/// Where and with what a command runs.
#[derive(Default)]
pub struct Launch {
    /// Absent when it runs outside the sandbox.
    pub confinement: Option<Confinement>,
    pub env: Env,
    pub(super) visit: Option<Arc<Visit>>,
    kept_in: Option<String>,
}

/// What a failure in the sandbox has left for the next command.
#[derive(Default)]
pub(super) struct Credit {
    pub(super) retry: bool,
    openings: Vec<Allowance>,
}

impl Launch {
    /// Keeps the sandbox's network open to the program, until it is dropped.
    pub(crate) fn lease(self) -> Box<dyn std::any::Any + Send + Sync> {
        Box::new(self.visit.map(|visit| (visit.over.clone().drop_guard(), visit)))
    }
}

impl Gate {
    pub(super) fn without_keys(&self) -> Env {
        let customs =
            self.options().settings.custom_models.iter().flat_map(|custom| custom.secret_variables());
        let built_in = drover_model::key_variables().chain(OTHER_KEYS.iter().copied()).map(str::to_owned);
        Env { set: Vec::new(), remove: built_in.chain(customs.map(str::to_owned)).collect() }
    }

    /// Outside the sandbox, and without the providers' keys.
    pub(crate) fn launch_keyless(&self) -> Launch {
        Launch { env: self.without_keys(), ..Launch::default() }
    }

    /// For the user's command that runs the agent's work. It is confined wherever the agent's own are.
    pub(crate) async fn launch_check(
        &self,
        line: &str,
        cancel: &CancellationToken,
    ) -> Result<Launch, String> {
        if !self.check_sandbox(cancel).await {
            return Err("was not run: there is no sandbox".into());
        }
        let mut launch =
            if self.authority().confines() { self.launch_confined().await? } else { self.launch_keyless() };
        let exports = lock(&self.root().traces().exports).clone();
        launch.env.set = [exports, self.options().secrets_for(line)].concat();
        Ok(launch)
    }

    /// Tries the sandbox and says once if it falls short. Returns whether commands may run.
    pub async fn check_sandbox(&self, cancel: &CancellationToken) -> bool {
        let authority = self.authority();
        let consent = async || match authority.sandbox().await {
            SandboxState::Off | SandboxState::Full => Ok(true),
            SandboxState::Weak { reason, remedy } => {
                self.warn_once(format!("the sandbox is weaker than usual. {reason} {remedy}"));
                Ok(true)
            }
            SandboxState::Absent { reason, remedy } => {
                let news = format!("the sandbox cannot start. {reason} {remedy}");
                if authority.permissions().sandbox.required {
                    self.warn_once(format!("{news} The settings require it, so no command will run."));
                    return Ok(false);
                }
                self.warn_once(format!("{news} Commands are not confined: what they read, write and reach is limited only as far as drover can tell from their text."));
                if !authority.is_attended() {
                    return Ok(true);
                }
                let options = vec![GO_ON.into(), STAY_PUT.into()];
                let question = Question::Choice {
                    question: format!("The sandbox cannot start. {reason} {remedy}"),
                    options,
                };
                match questions::ask(self.root(), question, cancel).await {
                    Answer::Approve | Answer::Always => Ok(true),
                    Answer::Text(choice) if [GO_ON, STAY_PUT].contains(&choice.as_str()) => {
                        Ok(choice == GO_ON)
                    }
                    // It was not answered, so it is put again before the next command.
                    _ => Err(()),
                }
            }
        };
        let may_run = authority.consent.get_or_try_init(consent).await == Ok(&true);
        self.share_temp();
        may_run
    }

    /// Makes the file tools see the same `/tmp` as commands do.
    pub(super) fn share_temp(&self) {
        self.workspace().set_confinement(self.confinement(&[]));
    }

    fn confinement(&self, openings: &[Allowance]) -> Option<Confinement> {
        let (authority, root) = (self.authority(), self.workspace().root());
        let confinement = || Confinement {
            sandbox: authority.sandbox.clone(),
            limits: authority.bounds(root).limits(root, openings),
        };
        authority.confines().then(confinement)
    }

    pub(super) fn launch(&self, command: &str, verdict: &Verdict) -> Launch {
        let mut openings = std::mem::take(&mut lock(&self.0.credit).openings);
        openings.extend(verdict.openings.iter().map(|opening| match opening {
            Allowance::Write(path) => Allowance::Write(nearest_folder(path).into()),
            other => other.clone(),
        }));
        // What only reads or edits cannot commit, so it is spared the guard and sees the user's own `PATH`.
        let guarding = if verdict.risk > Autonomy::Low { self.guarding() } else { Default::default() };
        let mut env = self.without_keys();
        openings.extend(guarding.channel.map(Allowance::Write));
        let exports = lock(&self.root().traces().exports).clone();
        env.set = [exports, self.options().secrets_for(command), guarding.variables].concat();
        let confinement = if verdict.unconfined { None } else { self.confinement(&openings) };
        let visit = confinement.is_some().then(|| self.authority().network.begin(self));
        Launch { confinement, env, visit, kept_in: verdict.kept_in.clone() }
    }

    /// For a program of the user's that the settings confine, such as a hook.
    ///
    /// # Errors
    /// The sandbox is off or cannot start, as a clause.
    pub async fn launch_confined(&self) -> Result<Launch, String> {
        self.authority().sandbox().await;
        let confinement =
            self.confinement(&[]).ok_or("was not run: the settings confine it, and there is no sandbox")?;
        let visit = Some(self.authority().network.begin(self));
        Ok(Launch { confinement: Some(confinement), env: self.without_keys(), visit, kept_in: None })
    }

    /// Adds to a command's result what the sandbox had to do with it.
    pub(super) async fn explain(
        &self,
        launch: &Launch,
        dir: &Path,
        output: &mut Output,
        cancel: &CancellationToken,
    ) {
        let (Some(confinement), Some(visit)) = (&launch.confinement, &launch.visit) else { return };
        let in_script = output.value.as_ref();
        let failed = output.failed || in_script.is_some_and(|value| value["exit_code"] != 0);
        let printed = in_script.and_then(|value| value["stderr"].as_str()).unwrap_or(&output.text).to_owned();
        let (mut notes, hosts) = (Vec::new(), visit.refusals());
        let mut denied = failed && !hosts.is_empty();
        notes.extend(
            (!hosts.is_empty()).then(|| format!("The sandbox blocked the network: {}.", hosts.join("; "))),
        );
        if failed && !cancel.is_cancelled() {
            lock(&self.0.credit).retry = true;
            if let Some(violation) = confinement.violation(&printed, dir) {
                let answer = self.plead(&violation, cancel).await;
                denied |= answer.is_err();
                notes.push(format!("{violation} {}", answer.unwrap_or_else(|refusal| refusal)));
            }
            if let Some(program) = &launch.kept_in {
                notes.push(format!(
                    "{program} needs to run outside the sandbox, which it does only as a command of its own."
                ));
            }
        } else if let Some(violation) = confinement.violation(&printed, dir) {
            // A pipe can hide a failure. But the text may also be an old log, so nobody is asked about it.
            notes.push(format!(
                "{violation} If that matters, run it so that its exit code shows the failure."
            ));
        }
        if notes.is_empty() {
            return;
        }
        let note = format!("\n[{}]", notes.join(" "));
        match output.value.as_mut().map(|value| &mut value["stderr"]) {
            Some(Value::String(stderr)) if !denied => stderr.push_str(&note),
            _ => (output.text, output.value) = (printed + &note, None),
        }
        (output.denied, output.failed) = (denied, output.failed || denied);
    }

    /// Asks the user to move the limit that a command has met. Either way, the result is for the model.
    async fn plead(&self, violation: &Violation, cancel: &CancellationToken) -> Result<String, String> {
        let path = violation.path.clone();
        let (effect, opening) = match violation.access {
            Access::Read => (Effect::Read { path }, violation.grant.clone().map(Allowance::Read)),
            Access::Write => (Effect::Write { path }, violation.grant.clone().map(Allowance::Write)),
        };
        let verdict = self.judge("Execute", &Value::Null, std::slice::from_ref(&effect), false);
        let (attended, has_exit) =
            (self.authority().is_attended(), self.authority().permissions().sandbox.has_exit);
        let opening = match opening {
            _ if verdict.decision == Decision::Deny => {
                return Err(format!("It is forbidden: {}.", verdict.rule));
            }
            Some(opening) if attended => opening,
            None if attended && has_exit => {
                return Err("If the task needs this, send the command once more with unconfined: true, and the user is asked.".into());
            }
            _ => return Err("Nobody is here to allow it. Do not work around this; tell the user.".into()),
        };
        let _floor = self.authority().floor.lock().await;
        let mut rule = "a command failed, as the sandbox refused it this".to_owned();
        if let Some(folder) = violation.grant.as_ref().filter(|grant| **grant != violation.path) {
            rule += &format!(". To allow it opens all of {} to the next command", folder.display());
        }
        let approval = self.approval("Execute", vec![effect], Autonomy::High, rule);
        match self.ask_leave(approval, self.widened(&opening).as_slice(), cancel).await {
            Answer::Approve | Answer::Always => {
                lock(&self.0.credit).openings.push(opening);
                Ok("The user has now allowed it, so run what failed again.".into())
            }
            Answer::Text(words) => Err(format!("The user does not allow it, and says: {words}")),
            Answer::Deny | Answer::Nobody => {
                Err("The user does not allow it. Do not work around this.".into())
            }
        }
    }
}
