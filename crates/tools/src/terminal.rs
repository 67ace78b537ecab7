//! `Terminal`: a program on a pseudo-terminal, and the screen that it draws.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use drover_engine::{Action, Company, Grant, Input, JobPlan, Output, Prepared, Start, Style, Tool};
use drover_host::Workspace;
use drover_host::process::{Command, Ending, Interaction, SCREEN_SIZE, Streams};
use drover_protocol::{Effect, ToolSpec};
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use crate::arguments::{Arguments, Names};
use crate::declaration::{description, spec};
use crate::driving::{self, Driven, Film, Frame, Patience, lock};
use crate::job::label;
use crate::keys::Key;

const ACTION: Names = &["action"];
const COMMAND: Names = &["command", "cmd"];
/// Programs take keys that come at once for a paste, and Escape with a letter for Alt.
const BETWEEN_KEYS: Duration = Duration::from_millis(30);

pub(crate) struct Terminal;

struct Screen {
    parser: vt100::Parser<Answers>,
    exit_code: Option<i32>,
}

/// What the terminal owes a program that has asked it something.
#[derive(Default)]
struct Answers(String);

impl Default for Screen {
    fn default() -> Self {
        let [columns, rows] = SCREEN_SIZE.map(|count| NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN));
        Self {
            parser: vt100::Parser::new_with_callbacks(rows, columns, 0, Answers::default()),
            exit_code: None,
        }
    }
}

impl vt100::Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        mark: Option<u8>,
        _: Option<u8>,
        numbers: &[&[u16]],
        last: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (mark, last, numbers) {
            (None, 'n', [[6]]) => self.0 += &format!("\x1b[{};{}R", row + 1, column + 1),
            (None, 'c', _) => self.0 += "\x1b[?62c",
            _ => {}
        }
    }
}

impl Tool for Terminal {
    fn name(&self) -> &'static str {
        "Terminal"
    }

    fn is_rare(&self) -> bool {
        true
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let description = description(include_str!("descriptions/terminal.md"), style);
        let actions = driving::actions(&["open", "type", "read", "close"]);
        spec(self.name(), description, actions, driving::parameters(&["command"]))
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new(self.name(), ACTION, input);
        let verb = match arguments.required_text(ACTION)?.to_ascii_lowercase().as_str() {
            "open" => Verb::Open(arguments.required_text(COMMAND)?),
            "type" => Verb::Type {
                text: driving::typed(&arguments).unwrap_or_default(),
                keys: arguments
                    .list(&["keys", "key"])?
                    .iter()
                    .map(|name| Key::parse(name))
                    .collect::<Result<_, _>>()?,
                job: Driven::<Screen>::of(workspace).running().map(|it| it.job.id.clone()),
            },
            "read" => Verb::Read,
            "close" => Verb::Close,
            _ => return Err(arguments.wrong(ACTION, "open, type, read or close")),
        };
        Ok(Box::new(Request { verb, patience: Patience::parse(&arguments)? }))
    }
}

struct Request {
    verb: Verb,
    patience: Patience,
}

enum Verb {
    Open(String),
    /// `job` is the program that the gate has been asked about.
    Type {
        text: String,
        keys: Vec<Key>,
        job: Option<String>,
    },
    Read,
    Close,
}

impl Action for Request {
    fn effects(&self) -> Vec<Effect> {
        match &self.verb {
            Verb::Type { job: Some(job), .. } => vec![Effect::Type { job: job.clone() }],
            _ => Vec::new(),
        }
    }

    fn company(&self) -> Option<Company> {
        Some(Company::Alone)
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move { driving::attend(&grant, self.perform(&grant)).await })
    }
}

impl Request {
    async fn perform(&self, grant: &Grant) -> Result<Output, String> {
        let terminal = Driven::<Screen>::of(grant.workspace());
        match &self.verb {
            Verb::Close => return Ok(terminal.close().await),
            Verb::Read => {}
            Verb::Open(command) => {
                Film::hear(grant.workspace(), b"\x1bc");
                terminal.start(grant, "Terminal", command).await?;
            }
            Verb::Type { text, keys, job } => {
                let running = terminal.running().filter(|it| Some(&it.job.id) == job.as_ref());
                let running = running.ok_or("No program is running in the terminal. Open one.")?;
                let application = lock(&terminal.shown).parser.screen().application_cursor();
                let text = text.replace("\r\n", "\r").replace('\n', "\r").into_bytes();
                for bytes in [text].into_iter().chain(keys.iter().map(|key| key.bytes(application))) {
                    running.write(bytes);
                    tokio::time::sleep(BETWEEN_KEYS).await;
                }
            }
        }
        let (job, mut watch) = (terminal.job().ok_or("The terminal is not open.")?, self.patience.watch());
        loop {
            let (is_over, view) = (job.ending().is_some(), lock(&terminal.shown).parser.screen().contents());
            let view = Vec::from_iter(view.trim_end().lines().map(str::trim_end)).join("\n");
            // A blank screen is a program that has yet to start.
            let is_busy = view.is_empty() && matches!(self.verb, Verb::Open(_));
            if !watch.wants_more(view, is_busy, is_over).await {
                break;
            }
        }
        let screen = lock(&terminal.shown);
        let rows = screen.parser.screen().rows(0, SCREEN_SIZE[0]);
        Film::see(grant.workspace(), Frame::Screen(Vec::from_iter(rows).join("\n")));
        let (row, column) = screen.parser.screen().cursor_position();
        Ok(watch.report(&match (screen.exit_code, job.ending()) {
            (Some(code), Some(ending)) => format!("[Exit code {code}]{}", ending.output),
            (None, Some(ending)) => format!("[It has ended.] {}", ending.output),
            (_, None) => format!("[Running. The cursor is in row {}, column {}.]", row + 1, column + 1),
        }))
    }
}

/// The job behind `open`.
pub(crate) struct Program {
    pub(crate) command: String,
    pub(crate) dir: PathBuf,
}

impl Action for Program {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Run { command: self.command.clone(), cwd: self.dir.clone() }]
    }

    fn job(&self) -> Option<JobPlan> {
        Some(JobPlan { description: label("Terminal", &self.command), start: Start::Service })
    }

    fn run(self: Box<Self>, mut grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move {
            let (mut typed, (keyboard, input)) = (grant.take_input(), mpsc::unbounded_channel());
            let (terminal, mut env) = (Driven::<Screen>::of(grant.workspace()), grant.launch().env.clone());
            env.set.push(("TERM".into(), "xterm-256color".into()));
            let (confinement, streams) = (grant.launch().confinement.as_ref(), Streams::Screen);
            let command =
                Command { confinement, streams, env: &env, ..Command::new(&self.command, &self.dir) };
            let (mask, mut held) = (grant.options().secrets.now(), Vec::new());
            // Secrets are masked before the screen can wrap them.
            let mut draw = |bytes: &[u8]| {
                let (bytes, mut screen) = (mask.mask.chunk(&mut held, bytes), lock(&terminal.shown));
                Film::hear(grant.workspace(), &bytes);
                screen.parser.process(&bytes);
                let answer = std::mem::take(&mut screen.parser.callbacks_mut().0);
                if !answer.is_empty() {
                    let _ = keyboard.send(answer.into_bytes());
                }
            };
            let forward = async {
                while let Some(source) = &mut typed
                    && let Some(bytes) = source.recv().await
                {
                    let _ = keyboard.send(bytes);
                }
                std::future::pending().await
            };
            let (shell, interaction) = (grant.workspace().shell(), Interaction { terminal: true, input });
            let finished = tokio::select! {
                finished = shell.run_interactive(command, interaction, grant.cancel(), |_, bytes| draw(bytes)) => finished,
                never = forward => never,
            };
            lock(&terminal.shown).parser.process(&mask.mask.bytes(&held));
            match finished {
                Ok(finished) => {
                    if let Ending::Exited(code) = finished.ending {
                        lock(&terminal.shown).exit_code = Some(code);
                    }
                    Output { leftover: finished.leftover, ..Output::default() }
                }
                Err(error) => Output::error(error.to_string()),
            }
        })
    }
}
