//! `drover daemon token`: makes, lists and revokes tokens.

use drover_protocol::{OWNER, Role};
use drover_server::{Token, Tokens};
use serde_json::json;

use crate::exit::{Exit, Failure};
use crate::terminal;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Print a new token, which is not shown again. Whoever has it can run commands as you
    Create {
        /// Whose it is, such as an email address
        #[arg(long, value_name = "NAME", default_value = OWNER, value_parser = user)]
        user: String,
        /// A member sees their own sessions and figures, and a manager everyone's
        #[arg(long, default_value = "member", ignore_case = true, value_parser = crate::args::named::<Role>(&["member", "manager"]))]
        role: Role,
    },
    /// List the tokens, and the links to shared sessions
    List {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Revoke a token, and end its connections
    Revoke {
        /// As `list` shows it
        id: String,
    },
}

pub(crate) fn run(tokens: &Tokens, command: Command) -> Result<Exit, Failure> {
    let cannot = |error| Failure::runtime(format!("cannot change the tokens: {error}"));
    match command {
        Command::Create { user, role } => {
            terminal::print_lines([tokens.create(&user, role, None).map_err(cannot)?])
        }
        Command::List { json } => terminal::print_lines(tokens.list().iter().map(|token| line(token, json))),
        Command::Revoke { id } => {
            match tokens.revoke(|token| token.id().eq_ignore_ascii_case(&id)).map_err(cannot)? {
                0 => Err(Failure::usage("no token has that id. `token list` shows them")),
                _ => Ok(Exit::Done),
            }
        }
    }
}

fn line(token: &Token, json: bool) -> String {
    let (id, Token { user, role, session, created_at, .. }) = (token.id(), token);
    if json {
        return json!({"id": id, "user": user, "role": role, "session": session, "created_at": created_at})
            .to_string();
    }
    let day = jiff::Timestamp::from_millisecond(*created_at).unwrap_or_default().strftime("%F");
    let (role, session) = (format!("{role:?}").to_lowercase(), session.as_deref().unwrap_or_default());
    terminal::one_line(&format!("{id} {day} {role} {user} {session}"))
}

pub(crate) fn user(name: &str) -> Result<String, &'static str> {
    let is_plain =
        (1..=254).contains(&name.len()) && !name.contains(|c: char| c.is_control() || c.is_whitespace());
    if is_plain { Ok(name.into()) } else { Err("a name has no spaces, and at most 254 characters") }
}
