//! Stands in for drover in this crate's tests: as a supervisor, a process to kill, and a sandbox's owner.

mod confined;

use std::io::Write;
use std::time::Duration;

use drover_host::process::{Command, Ending, Interaction};
use drover_host::{Spill, Workspace};
use tokio_util::sync::CancellationToken;

/// Runs its argument as a command in the current directory, and copies the output. A second argument
/// gives it a terminal. With no argument, it takes requests for a sandbox.
fn main() -> Result<(), Box<dyn std::error::Error>> {
    drover_host::supervise_if_asked();
    let dir = std::env::current_dir()?;
    let workspace = Workspace::new(dir.clone(), Spill::new(dir.join("spill")));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let Some(text) = std::env::args().nth(1) else { return runtime.block_on(confined::serve(&workspace)) };
    let timeout = Duration::from_secs(60);
    let command = Command { timeout, ..Command::new(&text, &dir) };
    let copy = |_, bytes: &[u8]| drop(std::io::stdout().write_all(bytes));
    let (shell, cancel) = (workspace.shell(), CancellationToken::new());
    let finished = if std::env::args().nth(2).is_some() {
        let interaction = Interaction { terminal: true, input: tokio::sync::mpsc::unbounded_channel().1 };
        runtime.block_on(shell.run_interactive(command, interaction, &cancel, copy))
    } else {
        runtime.block_on(shell.run(command, &cancel, copy))
    };
    match finished?.ending {
        Ending::Exited(0) => Ok(()),
        other => Err(format!("{other:?}").into()),
    }
}
