//! Every command and flag. `docs/cli.md` is generated from the help that these definitions give.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use drover_protocol::{Autonomy, Effort, SessionOptions};

pub(crate) const EFFORTS: &[&str] = &["off", "none", "minimal", "low", "medium", "high", "xhigh", "max"];

/// A coding agent for any model, on your own machine. With no command, it opens its terminal interface.
#[derive(Debug, Parser)]
#[command(name = "drover", version, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    #[command(flatten)]
    pub(crate) interactive: crate::interactive::Interactive,
    #[command(flatten)]
    pub(crate) logging: Logging,
    /// This is the far end of `exec --computer`.
    #[arg(long, global = true, hide = true)]
    pub(crate) tethered: bool,
}

impl Cli {
    /// Exits on a mistake. The interface's flags are one before a command, which would run without them.
    pub(crate) fn read() -> Self {
        let mut cli = Self::command();
        let matches = cli.get_matches_mut();
        let is_given = |arg: &&Arg| {
            let mut given = matches.ids().filter(|id| *id == arg.get_id());
            given.any(|id| matches.value_source(id.as_str()) == Some(ValueSource::CommandLine))
        };
        if let Some(name) = matches.subcommand_name()
            && let Some(arg) = cli.get_arguments().filter(|arg| !arg.is_global_set()).find(is_given)
        {
            let message = format!("`{arg}` must come after `{name}`, if that command takes it");
            Self::command().error(ErrorKind::ArgumentConflict, message).exit();
        }
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run a task to its end. The answer goes to stdout and progress to stderr
    Exec(Box<Exec>),
    /// Host sessions that go on when their clients leave
    #[command(subcommand)]
    Daemon(crate::daemon::Command),
    /// Open the terminal interface on one of the daemon's sessions
    Attach(crate::attach::Flags),
    /// Open the web console, and start the daemon if need be
    Web(crate::web::Flags),
    /// Be an editor's agent, by the Agent Client Protocol on stdin and stdout
    Acp(crate::acp::Flags),
    /// Set up other machines to work on, and reach them over ssh
    #[command(subcommand)]
    Computer(crate::computer::Command),
    /// Carry ssh to computers that have no inbound port
    Relay(crate::relay::Flags),
    /// Have many agents plan, build and check a large goal, on a branch of its own
    #[command(subcommand)]
    Mission(crate::mission::Command),
    /// See and run the agents that schedules and webhooks start
    #[command(subcommand)]
    Expert(crate::expert::Command),
    /// Measure models and settings on tasks from this repository's own history
    #[command(subcommand)]
    Eval(crate::eval::Command),
    /// Find what keeps going wrong across this project's sessions, and what might mend it
    Insights(crate::insights::Flags),
    /// Review uncommitted work, a commit, a branch or a pull request
    Review(Box<crate::review::Flags>),
    /// Have an agent try a claim on the real program. Exit 1 unless it is confirmed
    Verify(Box<crate::verify::Verify>),
    /// Have an agent test the real program, step by step. Exit 1 unless every step passes
    QaTest(Box<crate::verify::Test>),
    /// Record the same steps before and after your change
    Demo(Box<crate::verify::Show>),
    /// Write a wiki of the repository, or bring it up to date
    Wiki(crate::wiki::Flags),
    /// Score how well the repository supports work by agents
    Readiness(crate::readiness::Flags),
    /// Look at, rewind, compact and delete saved sessions
    #[command(subcommand)]
    Session(SessionCommand),
    /// Find code from a description, a symbol or a bug report
    Search(crate::search::Flags),
    /// See what your sessions have cost and done
    Stats(crate::stats::Flags),
    /// Run JavaScript that calls drover's tools, with no model
    #[command(subcommand)]
    Script(ScriptCommand),
    /// See the models, and which one drover would use
    #[command(subcommand)]
    Models(ModelsCommand),
    /// Measure what `--model auto` would save
    #[command(subcommand)]
    Router(crate::router::Command),
    /// See the tools that a model can call
    #[command(subcommand)]
    Tools(ToolsCommand),
    /// See the skills that the model can load
    #[command(subcommand)]
    Skills(crate::extensions::Command),
    /// See the prompts that you can send as /NAME
    #[command(subcommand)]
    Commands(crate::extensions::Command),
    /// See the kinds of subagent
    #[command(subcommand)]
    Agents(crate::extensions::Command),
    /// Install bundles of skills, commands, agents, hooks and MCP servers
    Plugin(crate::plugin::Flags),
    /// Add and list MCP servers, and log in to them
    #[command(subcommand)]
    Mcp(crate::mcp::Command),
    /// See what would run unasked, and trust a project's settings
    #[command(subcommand)]
    Policy(crate::policy::Command),
    /// Check the set-up: settings, model, sandbox and tools. Exit 1 if something is broken
    Doctor(crate::doctor::Flags),
    /// Keep providers' API keys
    #[command(subcommand)]
    Auth(crate::auth::Command),
    /// Keep values that commands need and the model must not see
    #[command(subcommand)]
    Secrets(crate::secrets::Command),
    /// Look for secrets in files and changes
    #[command(subcommand)]
    Shield(crate::shield::Command),
    /// Print the completions for a shell, or the man page
    Completions(crate::completions::Flags),
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Diagnostics")]
pub(crate) struct Logging {
    /// Append a diagnostic log to this file
    #[arg(long, global = true, value_name = "PATH")]
    pub(crate) log_file: Option<PathBuf>,
    /// How much to log; to stderr unless --log-file is given [default: info]
    #[arg(long, global = true, value_name = "LEVEL", ignore_case = true,
        value_parser = PossibleValuesParser::new(["error", "warn", "info", "debug", "trace"])
            .try_map(|name| name.parse::<tracing::Level>()))]
    pub(crate) log_level: Option<tracing::Level>,
}

#[derive(Debug, Args)]
pub(crate) struct Exec {
    /// The task. Text piped to stdin is added to it, or stands in for it
    #[arg(allow_hyphen_values = true, value_parser = task)]
    pub(crate) prompt: Option<String>,
    /// Read the task, or more of it, from a file; `-` waits for all of stdin
    #[arg(short, long, value_name = "PATH")]
    pub(crate) file: Option<PathBuf>,
    /// Attach a picture (repeatable)
    #[arg(long, value_name = "PATH")]
    pub(crate) image: Vec<PathBuf>,
    /// The form of stdout
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub(crate) output_format: Format,
    /// With stream-json, stdin carries prompts, answers and cancels, an object a line, until it closes
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub(crate) input_format: InputFormat,
    /// Make the answer JSON that satisfies this JSON Schema: a file, or the schema itself
    #[arg(long, value_name = "PATH|JSON")]
    pub(crate) output_schema: Option<String>,
    /// Stop after this many replies from the model (exit 3)
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) max_turns: Option<u32>,
    /// Make no further request once this run has cost this much (exit 3)
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub(crate) max_budget_usd: Option<f64>,
    #[command(flatten)]
    pub(crate) authority: AuthorityFlags,
    /// Ask for approvals, at the terminal or over stream-json, where they would be denied
    #[arg(long, help_heading = "Permissions")]
    pub(crate) ask: bool,
    #[command(flatten)]
    pub(crate) model: ModelFlags,
    #[command(flatten)]
    pub(crate) session: SessionFlags,
    #[command(flatten)]
    pub(crate) spec: SpecFlags,
    #[command(flatten)]
    pub(crate) tools: ToolFlags,
    /// Run on this computer. Paths in other flags are its own, and start at its home folder
    #[arg(long, value_name = "NAME")]
    pub(crate) computer: Option<String>,
    /// Bring the code index up to date before the first request
    #[arg(long)]
    pub(crate) wait_for_indexing: bool,
    /// List the tools that this run would have, and exit
    #[arg(long)]
    pub(crate) list_tools: bool,
    /// Work in a git worktree on this branch [default: <current>-wt]. It is removed afterwards if clean
    #[arg(short, long, value_name = "BRANCH", help_heading = "Worktree")]
    pub(crate) worktree: Option<Option<String>>,
    /// The folder that holds worktrees [default: the one that holds the repository]
    #[arg(long, value_name = "PATH", help_heading = "Worktree")]
    pub(crate) worktree_dir: Option<PathBuf>,
    /// Run the task as `drover mission start` would
    #[arg(long, help_heading = "Mission", conflicts_with_all = [
        "image", "input_format", "output_schema", "max_turns", "profile", "context_window", "append_system_prompt",
        "append_system_prompt_file", "SessionFlags", "SpecFlags", "ToolFlags", "list_tools", "worktree", "worktree_dir"])]
    pub(crate) mission: bool,
    #[command(flatten)]
    pub(crate) terms: drover_mission::Terms,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum InputFormat {
    Text,
    StreamJson,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Spec mode")]
pub(crate) struct SpecFlags {
    /// Stay read-only until a plan is approved and saved
    #[arg(long)]
    pub(crate) use_spec: bool,
    /// The model that plans [default: the one that works]
    #[arg(long, value_name = "MODEL")]
    pub(crate) spec_model: Option<String>,
    /// How hard it reasons
    #[arg(long, value_name = "LEVEL", ignore_case = true, value_parser = named::<Effort>(EFFORTS))]
    pub(crate) spec_reasoning_effort: Option<Effort>,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Tools")]
pub(crate) struct ToolFlags {
    /// Remove these tools, from scripts and subagents too (a list, with commas or spaces)
    #[arg(long, value_name = "NAMES", aliases = ["remove-tools", "remove-tool"])]
    pub(crate) disabled_tools: Vec<String>,
    /// Remove all tools but these
    #[arg(long, value_name = "NAMES", alias = "only-tools")]
    pub(crate) restrict_tools: Vec<String>,
    /// Declare these tools up front, beyond the profile's
    #[arg(long, value_name = "NAMES", alias = "add-tools")]
    pub(crate) additional_tools: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum ToolsCommand {
    /// List the tools, and how the model learns of each
    List(ToolsQuery),
    /// Print each tool's description and JSON Schema, one object a line
    Schemas(ToolsQuery),
}

#[derive(Debug, Args)]
pub(crate) struct ToolsQuery {
    /// As this model gets them
    #[arg(short, long)]
    pub(crate) model: Option<String>,
    /// As this profile gives them [default: the model's, or `default`]
    #[arg(long, value_name = "NAME")]
    pub(crate) profile: Option<String>,
    /// One JSON object a line
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) tools: ToolFlags,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
    #[value(alias = "debug")]
    StreamJson,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Permissions")]
pub(crate) struct AuthorityFlags {
    /// What may run: off only reads, low also edits, medium also builds, tests and commits, high is all
    #[arg(long, value_name = "LEVEL", ignore_case = true,
        value_parser = named::<Autonomy>(&["off", "low", "medium", "high"]))]
    pub(crate) auto: Option<Autonomy>,
    /// Ask nothing, and use no sandbox. Only for a machine that you can throw away
    #[arg(long, conflicts_with = "auto")]
    pub(crate) skip_permissions_unsafe: bool,
    /// Let commands and FetchUrl reach this host; `*.example.com` covers subdomains (repeatable)
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = domain)]
    pub(crate) allow_domain: Vec<String>,
    #[command(flatten)]
    pub(crate) place: PlaceFlags,
}

/// How the sessions that another program opens are run.
#[derive(Debug, Default, Args)]
pub(crate) struct AgentFlags {
    /// PROVIDER/ID [default: the session's, the settings', a provider whose key is set, a local server]
    #[arg(short, long)]
    pub(crate) model: Option<String>,
    /// How hard the model reasons [default: the model's own]
    #[arg(short, long, value_name = "LEVEL", ignore_case = true, value_parser = named::<Effort>(EFFORTS))]
    pub(crate) reasoning_effort: Option<Effort>,
    /// What runs unasked: off only reads, low also edits, medium also builds, tests and commits, high is all
    #[arg(long, value_name = "LEVEL", ignore_case = true,
        value_parser = named::<Autonomy>(&["off", "low", "medium", "high"]))]
    pub(crate) auto: Option<Autonomy>,
}

impl AgentFlags {
    pub(crate) fn options(&self) -> SessionOptions {
        let (model, effort, autonomy) = (self.model.clone(), self.reasoning_effort, self.auto);
        SessionOptions { model, effort, autonomy, ..SessionOptions::default() }
    }
}

#[derive(Debug, Default, Args)]
pub(crate) struct PlaceFlags {
    /// Work in this directory. Paths in other flags stay relative to the current one
    #[arg(long, value_name = "PATH")]
    pub(crate) cwd: Option<PathBuf>,
    /// Read these settings over the project's and your own
    #[arg(long, value_name = "PATH")]
    pub(crate) settings: Option<PathBuf>,
    /// Trust the project's settings for this run, with all that they run or allow
    #[arg(long)]
    pub(crate) trust: bool,
    /// Load the plugin in this folder, for this run (repeatable)
    #[arg(long, value_name = "PATH")]
    pub(crate) plugin_dir: Vec<PathBuf>,
    /// The MCP servers that a daemon's client has brought.
    #[arg(skip)]
    pub(crate) servers: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Model")]
pub(crate) struct ModelFlags {
    /// PROVIDER/ID, custom:NAME, auto, light, medium or heavy [default: the session's, the settings', a provider whose key is set, a local server]
    #[arg(short, long)]
    pub(crate) model: Option<String>,
    /// How hard the model reasons [default: the model's own]
    #[arg(short, long, value_name = "LEVEL", ignore_case = true,
        value_parser = named::<Effort>(EFFORTS))]
    pub(crate) reasoning_effort: Option<Effort>,
    /// The prompt and tools to give the model; `minimal` suits small ones [default: by model]
    #[arg(long, value_name = "NAME")]
    pub(crate) profile: Option<String>,
    /// The model's context window, when drover cannot find it out
    #[arg(long, value_name = "TOKENS", value_parser = clap::value_parser!(u64).range(1024..))]
    pub(crate) context_window: Option<u64>,
    /// Add this to the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) append_system_prompt: Option<String>,
    /// Add this file's text to the system prompt
    #[arg(long, value_name = "PATH")]
    pub(crate) append_system_prompt_file: Option<PathBuf>,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Session")]
pub(crate) struct SessionFlags {
    /// Carry on this directory's latest session
    #[arg(short, long = "continue", group = "earlier")]
    pub(crate) continue_latest: bool,
    /// Carry on this session; the start of its id is enough
    #[arg(short, long, value_name = "ID", group = "earlier")]
    pub(crate) session_id: Option<String>,
    /// Carry on in a copy of this session
    #[arg(long, value_name = "ID", group = "earlier")]
    pub(crate) fork: Option<String>,
    /// Keep no record of this run
    #[arg(long)]
    pub(crate) no_save: bool,
    /// Label a new or forked session (repeatable)
    #[arg(long, value_name = "NAME", alias = "log-group-id")]
    pub(crate) tag: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum SessionCommand {
    /// List this directory's sessions, newest first
    List {
        /// Those of every directory, and the agents of reviews, wikis and other flows
        #[arg(long)]
        all: bool,
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Search this directory's sessions, compacted parts included
    Search(crate::session::search::Flags),
    /// Print a session's transcript
    Show {
        /// The session's id, or its start
        id: String,
        /// The log's entries, one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Write a session as Markdown, as one self-contained HTML page, or as Harbor's ATIF
    Export {
        /// The session's id, or its start
        id: String,
        /// [default: html for a file that ends in .html, else markdown]
        #[arg(long, ignore_case = true)]
        format: Option<ExportFormat>,
        /// Write to this file, not to stdout
        #[arg(short, long, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// Break down what fills the model's context window
    Context {
        /// The session's id, or its start
        id: String,
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Replace a session's history with a summary now
    Compact {
        /// The session's id, or its start
        id: String,
        /// What the summary should dwell on
        instructions: Option<String>,
    },
    /// Go back to just before one of your prompts. It previews, and asks first
    Rewind(RewindFlags),
    /// Show how much disk drover uses, and free checkpoints, saved outputs and indexes. Conversations stay
    Prune {
        /// Keep this many megabytes of the newest checkpoints
        #[arg(long, value_name = "MB", default_value = "0")]
        keep_mb: u64,
        /// Only show the disk use
        #[arg(long)]
        dry_run: bool,
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Delete a session for good. Its checkpoints and saved outputs go with `prune`
    Delete {
        /// The session's id, or its start
        id: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum ExportFormat {
    #[value(alias = "md")]
    Markdown,
    Html,
    Atif,
}

#[derive(Debug, Args)]
pub(crate) struct RewindFlags {
    /// The session's id, or its start
    pub(crate) id: String,
    /// The prompt to go back before, as `session show` numbers them
    #[arg(long, value_name = "N", required_unless_present = "undo")]
    pub(crate) turn: Option<usize>,
    /// Undo the last rewind
    #[arg(long, conflicts_with_all = ["turn", "files", "files_only"])]
    pub(crate) undo: bool,
    /// Put the files back as well as the conversation
    #[arg(long)]
    pub(crate) files: bool,
    /// Put the files back, and leave the conversation
    #[arg(long, conflicts_with = "files")]
    pub(crate) files_only: bool,
    /// Put back files in conflict too. What they hold is saved, so --undo returns it
    #[arg(long)]
    pub(crate) force: bool,
    /// Do it without asking
    #[arg(short, long)]
    pub(crate) yes: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum ScriptCommand {
    /// Run a saved script. What it prints goes to stdout
    Run {
        /// The script
        file: PathBuf,
        /// Set `inputs.NAME` (repeatable)
        #[arg(long, value_name = "NAME=TEXT", value_parser = assignment)]
        input: Vec<(String, String)>,
        #[command(flatten)]
        authority: AuthorityFlags,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum ModelsCommand {
    /// List the current models and your local ones: window, prices, efforts, and whether each can be used now
    List {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Print the model that `exec` uses without --model, or exit 2 and say how to get one
    Default {
        /// One JSON object
        #[arg(long)]
        json: bool,
    },
    /// Try how a model uses tools, and propose a profile for it. Exit 1 if it fails a check with each
    Check(crate::models::check::Flags),
    /// Download an embedding model for code search from Hugging Face, or from HF_ENDPOINT
    Fetch {
        /// Such as sentence-transformers/all-MiniLM-L6-v2
        name: String,
    },
}

/// Parses one of `names` into the protocol type that is serialised under it.
pub(crate) fn named<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: serde::de::DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.to_ascii_lowercase().into()))
}

/// A task may be a list that starts with a dash, but a mistyped flag is no task.
fn task(text: &str) -> Result<String, &'static str> {
    let is_flag = text.len() > 1 && text.starts_with('-') && !text.contains(char::is_whitespace);
    if is_flag { Err("there is no such flag") } else { Ok(text.into()) }
}

fn domain(text: &str) -> Result<String, String> {
    drover_policy::DomainPattern::new(text).map(|_| text.into())
}

pub(crate) fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse().ok();
    amount.filter(|usd: &f64| usd.is_finite() && *usd > 0.0).ok_or("give an amount above 0, such as 2.50")
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=TEXT")?;
    Ok((name.into(), value.into()))
}
