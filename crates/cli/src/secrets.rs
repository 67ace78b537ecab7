//! `drover secrets`: keeps values that commands need and the model must not see.

use std::io::{self, IsTerminal};

use drover_shield::{Kind, Storage, Store, StoreError};
use serde_json::json;

use crate::exit::{Exit, Failure};
use crate::{place, terminal};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Store a value, typed unseen or piped to stdin. A command that mentions NAME gets it as a variable
    Set {
        /// The environment variable, such as NPM_TOKEN
        name: String,
        /// Caught here so that the error does not repeat it.
        #[arg(hide = true)]
        value: Vec<String>,
    },
    /// List the names and where each is kept. Values are never shown
    List {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Forget a value
    Remove { name: String },
}

pub(crate) fn run(command: Command) -> Result<Exit, Failure> {
    let store = Store::new(&place::home()?);
    match command {
        Command::Set { name, value } => {
            if !value.is_empty() || name.contains('=') {
                return Err(Failure::usage(
                    "a value in an argument would stay in the shell's history. Give only the name, then type the value or pipe it in",
                ));
            }
            Store::check_name(Kind::Secret, &name)?;
            let storage = store.set(Kind::Secret, &name, &read_value(&format!("Value of {name}: "))?)?;
            terminal::note(&format!("Stored {name} in {}.", describe(&store, storage)));
            Ok(Exit::Done)
        }
        Command::List { json } => {
            terminal::print_lines(store.list(Kind::Secret)?.into_iter().map(|(name, storage)| match json {
                true => json!({"name": name, "storage": storage}).to_string(),
                false => format!("{name}\t{}", describe(&store, storage)),
            }))
        }
        Command::Remove { name } if store.remove(Kind::Secret, &name)? => Ok(Exit::Done),
        Command::Remove { name } => {
            Err(Failure::usage(format!("there is no secret named {name}. See `drover secrets list`")))
        }
    }
}

/// A line typed without echo, or all of a piped stdin less its last line ending.
pub(crate) fn read_value(prompt: &str) -> Result<String, Failure> {
    let read = match io::stdin().is_terminal() {
        true => rpassword::prompt_password(prompt),
        false => drover_config::read_text_from(io::stdin()),
    };
    let text = read.map_err(|error| Failure::usage(format!("cannot read the value: {error}")))?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

pub(crate) fn describe(store: &Store, storage: Storage) -> String {
    match storage {
        Storage::Keyring => "the OS keyring".into(),
        Storage::File => store.path().display().to_string(),
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Refused(_) => Self::usage(error),
            _ => Self::runtime(error),
        }
    }
}

/// Hides the keys of providers and forges that this process has, in what a model writes and drover may publish.
pub(crate) fn keys_mask() -> drover_shield::Mask {
    let names = drover_model::key_variables().chain(drover_review::forge::token_variables());
    let keys: Vec<_> = names.filter_map(|name| Some((name, std::env::var(name).ok()?))).collect();
    drover_shield::Mask::new(keys.iter().map(|(name, value)| (*name, value.as_str())))
}
