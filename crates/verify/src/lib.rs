//! Has an agent use the real program. Its session's log is the only evidence, and all that it cites is looked up there.

pub mod demo;
mod evidence;
mod inquiry;
mod recording;
mod slides;
pub mod tour;

use std::path::Path;

use drover_engine::Store;
use drover_flow::{Crew, Flow, Git, Halt, Leash, Result, Role};
use drover_protocol::Call;
pub use inquiry::{Trial, Verdict, Verification};
pub use recording::record;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use self::evidence::Record;

/// No tool edits a file: the program is to be tried as it is.
const TOOLS: [&str; 8] = ["Read", "Grep", "Glob", "LS", "Execute", "Job", "Terminal", "Browser"];
const MOST_TURNS: u32 = 200;

pub struct Bench<'a> {
    pub crew: &'a Crew,
    pub flow: &'a Flow,
    /// The model, and the folder that it works in.
    pub role: Role,
    pub store: &'a Store,
    /// Where the evidence goes.
    pub folder: &'a Path,
    pub tell: fn(&str),
}

impl Bench<'_> {
    /// `accept` gets all that the session has been shown so far.
    async fn ask<T: DeserializeOwned + JsonSchema>(
        &self,
        (step, leash): (&str, Leash<'_>),
        (job, prompt): (&str, &str),
        accept: impl Fn(&T, &[Record]) -> std::result::Result<(), String>,
    ) -> Result<(T, Vec<Record>)> {
        let mut role = self.role.clone();
        role.options.append_system_prompt = Some(format!("{job}\n{}", include_str!("prompts/driving.md")));
        role.options.restrict_tools = Some(TOOLS.map(String::from).into());
        let tell = |activity: drover_flow::Activity| {
            if !activity.doing.is_empty() {
                (self.tell)(&format!("{} (${:.2})", activity.doing, activity.cost_usd));
            }
            (leash.tell)(activity);
        };
        let mut agent = self.crew.hire(role, Leash { tell: &tell, ..leash.clone() }).await?;
        agent.max_turns = Some(MOST_TURNS);
        let records = || evidence::read(self.store, &self.flow.session(step).unwrap_or_default());
        let answer = agent
            .ask(prompt, async |answer: &T, _: &[Call]| accept(answer, &records()?).map_err(Halt::Unanswered))
            .await;
        agent.dismiss().await;
        Ok((answer?, records()?))
    }
}

/// Stands for the tracked files as they are. Outside a repository it is always the same.
async fn state(dir: &Path) -> String {
    let git = Git::new(dir);
    let diff = git
        .run(&["--no-optional-locks", "diff", "--no-ext-diff", "--no-textconv", "--full-index", "HEAD"])
        .await;
    blake3::hash(format!("{:?} {:?}", git.commit("HEAD").await.ok(), diff.ok()).as_bytes())
        .to_hex()
        .to_string()
}

fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ")
}

/// A Markdown table.
fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = [heading.map(String::from), ["---"; N].map(String::from)].into_iter().chain(rows);
    let row = |cells: [String; N]| {
        format!("| {} |", cells.map(|cell| one_line(&cell).replace('|', "\\|")).join(" | "))
    };
    Vec::from_iter(rows.map(row)).join("\n")
}

fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    use std::os::unix::fs::DirBuilderExt;
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path));
    made.and_then(|()| std::fs::write(path, bytes)).map_err(Halt::at(path))
}
