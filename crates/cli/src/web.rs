//! `drover web`: starts the daemon if need be, and signs a browser in to its console.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use drover_protocol::{OWNER, Role};
use drover_server::Tokens;

use crate::exit::{Exit, Failure};
use crate::{browser, daemon, place, terminal};

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// Only print the link, which signs in whoever has it
    #[arg(long)]
    no_open: bool,
}

pub(crate) async fn run(flags: Flags) -> Result<Exit, Failure> {
    let (home, dir) = (place::home()?, place::directory(None)?);
    let url = daemon::status(&daemon::ensure("cli", &Default::default()).await?).await?.url;
    let url = url.ok_or_else(|| Failure::runtime("the daemon does not serve HTTP"))?;
    // Every user of the machine can read a program's arguments, so the browser gets a private file that leads to the link.
    let (tokens, page) = (Tokens::new(&home), drover_server::folder(&home).join("console.html"));
    let cannot = |error| Failure::runtime(format!("cannot write beside {}: {error}", page.display()));
    let last = fs::read_to_string(&page).unwrap_or_default();
    let token = match last.split(['=', '#']).find(|word| tokens.check(word).is_some()) {
        Some(token) => token.to_owned(),
        None => tokens.create(OWNER, Role::Manager, None).map_err(cannot)?,
    };
    let folder = String::from_iter(url::form_urlencoded::byte_serialize(dir.as_os_str().as_encoded_bytes()));
    let link = format!("{url}/?token={token}#/?folder={folder}");
    OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&page)
        .and_then(|mut file| {
            writeln!(file, r#"<!doctype html><meta http-equiv="refresh" content="0;url={link}">"#)
        })
        .map_err(cannot)?;
    if !flags.no_open {
        browser::open(&page);
        terminal::note("If no browser opens, use this link. Whoever has it can run commands as you.");
    }
    terminal::print_lines([link])
}
