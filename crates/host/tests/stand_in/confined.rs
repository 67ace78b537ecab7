//! Owns a sandbox for a test, which cannot itself change its user or its environment.
//!
//! A request on stdin is a verb, a space and an argument. Requests and replies end in NUL.

use std::error::Error;
use std::io::{self, BufRead, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_host::Workspace;
use drover_host::process::{Command, Ending, Env, Interaction};
use drover_sandbox::{Confinement, Limits, Sandbox};
use tokio_util::sync::CancellationToken;

#[derive(Default)]
struct Hosts {
    allowed: Vec<String>,
    asked: Vec<String>,
}

pub(crate) async fn serve(workspace: &Workspace) -> Result<(), Box<dyn Error>> {
    let hosts = Arc::new(Mutex::new(Hosts::default()));
    let decider = Arc::clone(&hosts);
    let sandbox = Sandbox::new(workspace.root(), move |host, port| {
        let mut hosts = decider.lock().unwrap();
        hosts.asked.push(format!("{host}:{port}"));
        std::future::ready(hosts.allowed.contains(&host))
    });
    let home = std::env::home_dir().ok_or("set HOME")?.join(".drover");
    let (mut added, mut env) = (Limits::default(), Env::default());
    while let Some(request) = tokio::task::spawn_blocking(|| io::stdin().lock().split(0).next()).await? {
        let request = String::from_utf8(request?)?;
        let (verb, argument) = request.split_once(' ').unwrap_or((&request, ""));
        let mut limits = Limits::standard(workspace.root(), &home);
        limits.writable.extend(added.writable.clone());
        limits.deny_write.extend(added.deny_write.clone());
        limits.deny_read.extend(added.deny_read.clone());
        limits.allow_read.extend(added.allow_read.clone());
        let confinement = Confinement { sandbox: sandbox.clone(), limits };
        workspace.set_confinement(Some(confinement.clone()));

        let mut reply = String::new();
        match verb {
            "allow-write" => added.writable.push(argument.into()),
            "deny-write" => added.deny_write.push(argument.into()),
            "deny-read" => added.deny_read.push(argument.into()),
            "allow-read" => added.allow_read.push(argument.into()),
            "allow-host" => hosts.lock().unwrap().allowed.push(argument.into()),
            "withhold" => env.remove.push(argument.into()),
            "asked" => reply = std::mem::take(&mut hosts.lock().unwrap().asked).join(" "),
            "strength" => reply = format!("{:?}", sandbox.strength()),
            "resolve" => reply = workspace.resolve(argument).display().to_string(),
            "registries" => reply = format!("{:?}", drover_sandbox::registries(workspace.root()).await),
            _ => {
                let confinement = (verb != "outside").then_some(&confinement);
                let command = Command { confinement, env: &env, ..Command::new(argument, workspace.dir()) };
                reply = run(workspace, command, verb).await;
            }
        }
        write!(io::stdout(), "{reply}\0")?;
        io::stdout().flush()?;
    }
    workspace.shutdown().await;
    sandbox.shutdown();
    Ok(())
}

/// Once the command prints `ready`, the verb `cancel` cancels it, and `terminal` types Ctrl-C.
async fn run(workspace: &Workspace, command: Command<'_>, verb: &str) -> String {
    let command = Command { timeout: Duration::from_secs(120), ..command };
    let (cancel, mut output) = (CancellationToken::new(), String::new());
    let (keys, input) = tokio::sync::mpsc::unbounded_channel();
    let sink = |_, bytes: &[u8]| {
        let was_ready = output.contains("ready");
        output += &String::from_utf8_lossy(bytes);
        match verb {
            _ if was_ready || !output.contains("ready") => {}
            "cancel" => cancel.cancel(),
            _ => drop(keys.send(vec![3])),
        }
    };
    let shell = workspace.shell();
    let finished = match verb {
        "terminal" => {
            shell.run_interactive(command, Interaction { terminal: true, input }, &cancel, sink).await
        }
        _ => shell.run(command, &cancel, sink).await,
    };
    match finished.map(|finished| finished.ending) {
        Ok(Ending::Exited(0)) => output,
        Ok(ending) => {
            let violation =
                command.confinement.and_then(|confinement| confinement.violation(&output, command.dir));
            format!("{output}[{ending:?}] {}", violation.map(|found| found.to_string()).unwrap_or_default())
        }
        Err(error) => format!("[{error}]"),
    }
}
