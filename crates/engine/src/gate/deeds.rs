//! Notices the commits and pull requests that a call makes.

use drover_host::git::Reflog;
use drover_protocol::{Effect, Fact};

use crate::Output;

/// The words with which `gh` and `glab` open a pull request.
const COMMANDS: [[&str; 2]; 4] = [["pr", "create"], ["pr", "new"], ["mr", "create"], ["mr", "new"]];
/// What comes before its number in the address that they print.
const ADDRESSES: [&str; 2] = ["/pull", "/merge_requests"];
const MCP_TOOLS: [&str; 2] = ["create_pull_request", "create_merge_request"];

/// What is known before a call runs.
pub(super) enum Witness {
    Command { reflog: Reflog, proposes: bool },
    Other { proposes: bool },
}

impl Witness {
    pub(super) fn before(effects: &[Effect]) -> Self {
        match effects.first() {
            Some(Effect::Run { command, cwd }) => {
                let words: Vec<_> = command.split_whitespace().collect();
                let proposes = words.windows(2).any(|pair| COMMANDS.iter().any(|known| known == pair));
                Self::Command { reflog: Reflog::mark(cwd), proposes }
            }
            Some(Effect::Mcp { tool, .. }) => Self::Other { proposes: MCP_TOOLS.contains(&tool.as_str()) },
            _ => Self::Other { proposes: false },
        }
    }

    /// With `shared`, others may have used the repository meanwhile.
    pub(super) fn after(self, output: &Output, shared: bool) -> Vec<Fact> {
        let (commits, opened) = match self {
            Self::Other { proposes } => (Vec::new(), usize::from(proposes && !output.failed)),
            Self::Command { reflog, proposes } => {
                let value = output.value.as_ref();
                let printed = value.and_then(|value| value["stdout"].as_str()).unwrap_or(&output.text);
                // `gh` prints the address of one that exists already, too.
                let is_new = proposes && !printed.contains("already exists:");
                let opened = if is_new { printed.lines().filter(|line| is_address(line)).count() } else { 0 };
                (if shared { Vec::new() } else { reflog.commits() }, opened)
            }
        };
        let commits = commits.into_iter().map(|id| Fact::Committed { id });
        commits.chain(std::iter::repeat_n(Fact::OpenedPullRequest, opened)).collect()
    }
}

fn is_address(line: &str) -> bool {
    line.trim().rsplit_once('/').is_some_and(|(start, number)| {
        start.starts_with("http")
            && ADDRESSES.iter().any(|end| start.ends_with(end))
            && number.parse::<u64>().is_ok()
    })
}
