//! `drover mcp login`: sends the user's browser to a server's page for logins, and waits for it to come back.

use std::time::Duration;

use drover_config::mcp::Standing;
use drover_mcp::oauth::Login;
use drover_shield::Store;
use tokio::time::timeout;

use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::terminal;

const SERVER_PATIENCE: Duration = Duration::from_secs(120);
const USER_PATIENCE: Duration = Duration::from_secs(600);

pub(super) async fn run(name: &str, place: &Place) -> Result<Exit, Failure> {
    place.warn();
    let server = place
        .options
        .mcp_servers()
        .in_force()
        .find(|server| server.name == name)
        .ok_or_else(|| super::unknown(name))?;
    if let Standing::Blocked(reason) = &server.standing {
        return Err(Failure::usage(format!("{name} is blocked: {reason}")));
    }
    let login = Login::of(server, &Store::new(&place.options.home)).ok_or_else(|| {
        Failure::usage(format!(
            "{name} takes no login: it has a command, an Authorization header, or `\"oauth\": false`"
        ))
    })?;
    let failed = |reason: String| Failure::runtime(format!("cannot log in to {name}: {reason}"));
    let pending = timeout(SERVER_PATIENCE, login.begin())
        .await
        .map_err(|_| failed("it does not answer".into()))?
        .map_err(failed)?;
    terminal::note(&format!(
        "Log in on this page:\n{}\nIf the browser is on another machine, paste here the address that it ends on.",
        pending.url()
    ));
    crate::browser::open(pending.url());
    let finished = timeout(USER_PATIENCE, pending.finish(pasted())).await;
    finished.map_err(|_| failed("the browser did not come back in ten minutes".into()))?.map_err(failed)?;
    terminal::note(&format!("Logged in to {name}."));
    Ok(Exit::Done)
}

/// Never resolves if no address is typed.
async fn pasted() -> String {
    let (sender, line) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        let address = std::io::stdin().lines().map_while(Result::ok).find(|line| line.contains("://"));
        address.map(|address| sender.send(address.trim().to_owned()))
    });
    match line.await {
        Ok(address) => address,
        Err(_) => std::future::pending().await,
    }
}
