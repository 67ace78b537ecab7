//! Runs the user's hooks, and gathers what they want. Their dialects end in `drover-config`.

use std::sync::Mutex;
use std::time::Duration;

use drover_config::Dialect;
use drover_config::hooks::{Backdrop, Cue, Handler, Hook, Moment, Ran, Reaction, Trigger};
use drover_host::process::{Command, Ending, Interaction, Stream, Streams};
use drover_model::Downloader;
use drover_protocol::{Event, NoticeKind, StopCause};
use futures_util::future::{join, join_all};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::{Gate, Launch, LogError, lock};

/// How many times in one turn hooks may put off its end.
const MOST_PUT_OFF: u32 = 8;
const LARGEST_OUTPUT: usize = 4 << 20;
/// How much of one hook's words the model reads. The rest is spilled.
const SHOWN_BYTES: usize = 10_000;
/// Where a `SessionStart` hook may write `export` lines for the session's commands.
const ENV_FILE_VARIABLES: [&str; 2] = ["DROVER_ENV_FILE", "CLAUDE_ENV_FILE"];

/// What hooks have left behind in a session. Only the root session's is used.
#[derive(Default)]
pub(crate) struct Traces {
    /// Why the turn must end.
    pub(crate) halt: Mutex<Option<String>>,
    pub(crate) exports: Mutex<Vec<(String, String)>>,
    /// What the hooks said at the session's start, until the model has been told.
    greeting: OnceCell<Mutex<Vec<String>>>,
}

impl Gate {
    pub(crate) fn has_hooks(&self, trigger: Trigger) -> bool {
        self.options().hooks().on(trigger).next().is_some()
    }

    pub(crate) async fn fire(&self, moment: Moment<'_>, cancel: &CancellationToken) -> Reaction {
        self.fire_if(moment, |hook| hook.condition.is_none(), cancel).await
    }

    /// Runs the hooks for this moment that are `wanted`. What they have for the user is passed on here.
    pub(crate) async fn fire_if(
        &self,
        moment: Moment<'_>,
        wanted: impl Fn(&Hook) -> bool,
        cancel: &CancellationToken,
    ) -> Reaction {
        let mut due: Vec<(&Hook, Cue)> = Vec::new();
        for hook in self.options().hooks().on(moment.trigger()) {
            for cue in hook.cues(moment, &self.backdrop()).into_iter().filter(|_| wanted(hook)) {
                if !due.iter().any(|(known, same)| known.handler == hook.handler && *same == cue) {
                    due.push((hook, cue));
                }
            }
        }
        if let Err(error) = due.iter().try_for_each(|(hook, _)| self.journal().append(record(hook))) {
            self.journal().break_down(error);
        }
        for (hook, cue) in due.extract_if(.., |(hook, _)| hook.detached) {
            let (gate, handler, timeout) = (self.clone(), hook.handler.clone(), hook.timeout);
            tokio::spawn(
                async move { gate.run_hook(&handler, timeout, &cue, &CancellationToken::new()).await },
            );
        }
        // Auggie runs its hooks one by one, and the others all at once.
        let (in_turn, together): (Vec<_>, Vec<_>) =
            due.iter().partition(|(hook, _)| hook.dialect == Dialect::Auggie);
        let one_by_one = async {
            let mut reactions = Vec::new();
            for (hook, cue) in in_turn {
                reactions.push(self.hear(hook, cue, moment, cancel).await);
            }
            reactions
        };
        let at_once = join_all(
            together.into_iter().map(|(hook, cue)| self.hear(hook, cue, moment, cancel)).collect::<Vec<_>>(),
        );
        let (first, second) = join(at_once, one_by_one).await;
        let mut reaction = Reaction::default();
        first.into_iter().chain(second).for_each(|one| reaction.merge(one));
        for text in reaction.objections.iter_mut().chain(&mut reaction.context) {
            *text = self.workspace().spill().fit(std::mem::take(text), SHOWN_BYTES);
        }
        for message in reaction.messages.drain(..).filter(|_| !cancel.is_cancelled()) {
            self.journal().warn(message[..message.floor_char_boundary(SHOWN_BYTES)].into());
        }
        if let Some(reason) = &reaction.halt {
            lock(&self.root().traces().halt).get_or_insert(format!("A hook stopped the turn. {reason}"));
        }
        reaction
    }

    /// Runs the hooks for the session's start, once.
    pub(crate) async fn greet(&self) -> &Mutex<Vec<String>> {
        let start = async || {
            let source = if self.journal().read(|state| state.has_history()) { "resume" } else { "startup" };
            Mutex::new(self.fire(Moment::Start { source }, &CancellationToken::new()).await.context)
        };
        self.traces().greeting.get_or_init(start).await
    }

    /// Puts the end of a turn to the hooks, which have put it off `times` already. Returns whether it goes on.
    pub(crate) async fn puts_off_stop(
        &self,
        times: u32,
        cancel: &CancellationToken,
    ) -> Result<bool, LogError> {
        let (journal, in_subagent) = (self.journal(), self.role().is_some());
        let trigger = if in_subagent { Trigger::SubagentStop } else { Trigger::Stop };
        if !self.has_hooks(trigger) {
            return Ok(false);
        }
        let (summary, prompt) = journal
            .read(|state| (state.summary(StopCause::Completed), state.keepsakes().last_words().to_owned()));
        if summary.replies == 0 {
            return Ok(false);
        }
        let moment = Moment::Stop { again: times > 0, prompt: &prompt, answer: &summary.answer, in_subagent };
        let reaction = self.fire(moment, cancel).await;
        if reaction.objections.is_empty() || reaction.halt.is_some() || cancel.is_cancelled() {
            reaction.halt.into_iter().for_each(|reason| journal.warn(reason));
            // The loop then ends it as interrupted.
            return Ok(cancel.is_cancelled());
        }
        if times == MOST_PUT_OFF {
            journal
                .warn(format!("{trigger:?} hooks have kept this turn going {times} times, so it ends now"));
            return Ok(false);
        }
        let text = quoted(trigger, &[reaction.objections, reaction.context].concat());
        journal.append(Event::Noticed { kind: NoticeKind::Hook, text }).map(|()| true)
    }

    /// Tells the hooks that the user is wanted. Nothing waits for them.
    pub(crate) fn call_user(&self, kind: &'static str, message: String) {
        if self.has_hooks(Trigger::Notification) {
            let gate = self.clone();
            tokio::spawn(async move {
                gate.fire(Moment::Notice { kind, message: &message }, &CancellationToken::new()).await
            });
        }
    }

    async fn hear(&self, hook: &Hook, cue: &Cue, moment: Moment<'_>, cancel: &CancellationToken) -> Reaction {
        hook.plugin.iter().for_each(|plugin| drop(std::fs::create_dir_all(&plugin.data)));
        let exports =
            (hook.trigger == Trigger::SessionStart).then(|| tempfile::NamedTempFile::new().ok()).flatten();
        let mut cue = cue.clone();
        if let Some(file) = &exports {
            let path = file.path().to_string_lossy();
            cue.variables.extend(ENV_FILE_VARIABLES.map(|name| (name.to_owned(), path.to_string())));
        }
        let ran = self.run_hook(&hook.handler, hook.timeout, &cue, cancel).await;
        if exports.as_ref().is_some_and(|file| file.as_file().metadata().is_ok_and(|file| file.len() > 0)) {
            self.take_exports(hook.timeout, &cue, cancel).await;
        }
        hook.reaction(moment, &cue, ran)
    }

    /// The file is bash, so bash reads it.
    async fn take_exports(&self, timeout: Duration, cue: &Cue, cancel: &CancellationToken) {
        let line = r#"env -0; printf '\0'; set -a; . "$DROVER_ENV_FILE" >&2; env -0"#;
        let Ran::Exited { stdout, .. } =
            self.run_hook(&Handler::Command(line.into()), timeout, cue, cancel).await
        else {
            return;
        };
        let (before, after) = stdout.split_once("\0\0").unwrap_or_default();
        let changed = after.split('\0').filter(|entry| !before.split('\0').any(|old| old == *entry));
        let exports = changed
            .filter_map(|entry| entry.split_once('='))
            .map(|(name, value)| (name.into(), value.into()));
        lock(&self.root().traces().exports).extend(exports);
    }

    async fn run_hook(
        &self,
        handler: &Handler,
        timeout: Duration,
        cue: &Cue,
        cancel: &CancellationToken,
    ) -> Ran {
        let late = || format!("gave no answer in {} s", timeout.as_secs_f64());
        let ran = match handler {
            Handler::Command(line) => {
                self.by_command(line, timeout, cue, cancel).await.map(|ran| ran.ok_or_else(late))
            }
            Handler::Http { url, headers, variables } => {
                let fill = |value: &String| {
                    variables.iter().fold(value.clone(), |value, name| {
                        let given = (self.options().env)(name).unwrap_or_default();
                        value.replace(&format!("${{{name}}}"), &given).replace(&format!("${name}"), &given)
                    })
                };
                let headers: Vec<_> =
                    headers.iter().map(|(name, value)| (name.clone(), fill(value))).collect();
                let posted = tokio::time::timeout(timeout, by_http(url, &headers, cue));
                match cancel.run_until_cancelled(posted).await {
                    Some(Ok(posted)) => posted.map(Ok),
                    Some(Err(_)) | None => Err(late()),
                }
            }
        };
        ran.flatten().unwrap_or_else(Ran::Failed)
    }

    /// Nothing when it is cut short. What it leaves running, such as a sound, lives until the session ends.
    async fn by_command(
        &self,
        line: &str,
        timeout: Duration,
        cue: &Cue,
        cancel: &CancellationToken,
    ) -> Result<Option<Ran>, String> {
        let confined = self.options().hooks().confined;
        let mut launch = if confined { self.launch_confined().await? } else { Launch::default() };
        launch.env.set.extend(cue.variables.iter().cloned());
        let (sender, input) = tokio::sync::mpsc::unbounded_channel();
        let _ = sender.send(format!("{}\n", cue.payload).into_bytes());
        drop(sender);
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let collect = |stream, bytes: &[u8]| {
            let output = if stream == Stream::Stdout { &mut stdout } else { &mut stderr };
            output.extend(bytes.iter().take(LARGEST_OUTPUT - output.len()));
        };
        // Never a subagent's worktree, where a hook's script is the agent's to change.
        let workspace = self.root().workspace();
        let (env, confinement, streams) = (&launch.env, launch.confinement.as_ref(), Streams::Separate);
        let command = Command { timeout, env, confinement, streams, ..Command::new(line, workspace.dir()) };
        let finished = workspace
            .shell()
            .run_interactive(command, Interaction { terminal: false, input }, cancel, collect)
            .await;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(match finished.map_err(|error| format!("could not be run. {error}"))?.ending {
            Ending::Exited(code) => Some(Ran::Exited { code, stdout: text(&stdout), stderr: text(&stderr) }),
            Ending::TimedOut | Ending::Interrupted => None,
        })
    }

    fn backdrop(&self) -> Backdrop {
        Backdrop {
            session_id: self.root().journal().id().into(),
            log: self.journal().folder().map(|folder| folder.join(crate::store::LOG)),
            cwd: self.workspace().dir().into(),
            project: self.options().settings.project.clone(),
            model: self.seat().map(|seat| seat.client.model().name().to_owned()).unwrap_or_default(),
            autonomy: self.autonomy(),
            in_spec_mode: self.root().in_spec_mode(),
            skips_permissions: self.authority().skips_permissions(),
            agent: self.role().map(|role| (role.id.clone(), role.agent.name.clone())),
            timestamp: jiff::Timestamp::now().to_string(),
        }
    }
}

fn record(hook: &Hook) -> Event {
    let command = match &hook.handler {
        Handler::Command(line) => line.clone(),
        // The rest of a webhook's address is often its key.
        Handler::Http { url, .. } => {
            url::Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
        }
    };
    Event::Hooked { event: format!("{:?}", hook.trigger), matcher: hook.matcher.text.clone(), command }
}

async fn by_http(url: &str, headers: &[(String, String)], cue: &Cue) -> Result<Ran, String> {
    let posted = Downloader::default().post(url, headers, cue.payload.to_string(), LARGEST_OUTPUT).await;
    let reply = posted.map_err(|reason| format!("failed. {reason}"))?;
    let stdout = String::from_utf8_lossy(&reply.body).into_owned();
    match reply.status {
        200..300 => Ok(Ran::Exited { code: 0, stdout, stderr: String::new() }),
        status => Err(format!("failed with HTTP {status}")),
    }
}

/// What hooks have to say, as the model reads it. Empty when they have nothing.
pub(crate) fn quoted(trigger: Trigger, words: &[String]) -> String {
    let blocks: Vec<_> = words
        .iter()
        .map(|words| format!("<user-hook event=\"{trigger:?}\">\n{words}\n</user-hook>"))
        .collect();
    blocks.join("\n")
}
