//! `drover auth`: keeps providers' keys, and finds them for whatever would read them from the environment.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use drover_model::{Model, key_variables_of, provider_names};
use drover_shield::{Kind, Storage, Store};
use serde_json::json;

use crate::exit::{Exit, Failure};
use crate::{place, secrets, terminal};

/// What the store has said for each provider, since a keyring is slow to ask and may prompt.
static KNOWN: Mutex<BTreeMap<&str, Result<Option<String>, String>>> = Mutex::new(BTreeMap::new());

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Store a provider's key, typed unseen or piped to stdin. A key in the environment comes first
    Set {
        /// Such as anthropic, openai or openrouter
        provider: String,
        /// Caught here so that the error does not repeat it.
        #[arg(hide = true)]
        key: Vec<String>,
    },
    /// List the providers that have a key, and where it comes from. Keys are never shown
    List {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Forget a provider's key
    Remove { provider: String },
}

pub(crate) fn run(command: Command) -> Result<Exit, Failure> {
    let store = Store::new(&place::home()?);
    match command {
        Command::Set { key, .. } if !key.is_empty() => Err(Failure::usage(
            "a key in an argument would stay in the shell's history. Give only the provider, then type the key or pipe it in",
        )),
        Command::Set { provider, .. } => {
            let provider = holder(&provider)?;
            let storage = keep(provider, &secrets::read_value(&format!("Key for {provider}: "))?)?;
            terminal::note(&format!("Stored the {provider} key in {}.", secrets::describe(&store, storage)));
            outranked(provider).inspect(|news| terminal::note(&format!("warning: {news}")));
            Ok(Exit::Done)
        }
        Command::List { json } => {
            let stored: BTreeMap<_, _> = store.list(Kind::ProviderKey)?.into_iter().collect();
            let row = |provider: &str| {
                let (variable, storage) = (in_environment(provider), stored.get(provider));
                let place = variable.map(|name| format!("${name}"));
                let place = place.or(storage.map(|storage| secrets::describe(&store, *storage)))?;
                Some(match json {
                    true => {
                        json!({"provider": provider, "variable": variable, "storage": storage}).to_string()
                    }
                    false => format!("{provider}\t{place}"),
                })
            };
            let holders = provider_names().into_iter().filter(|name| holder(name).is_ok_and(|h| h == *name));
            terminal::print_lines(holders.filter_map(row))
        }
        Command::Remove { provider } if store.remove(Kind::ProviderKey, holder(&provider)?)? => {
            Ok(Exit::Done)
        }
        Command::Remove { provider } => {
            Err(Failure::usage(format!("no key is stored for {provider}. See `drover auth list`")))
        }
    }
}

/// Stores the key unless the provider refuses it, and gives the provider's usual model.
pub(crate) async fn sign_in(provider: &str, key: &str) -> Result<String, Failure> {
    let (provider, key) = (holder(provider)?, tidy(key)?);
    let name = drover_model::usual_model(provider).ok_or_else(|| {
        Failure::usage(format!(
            "{provider} has no usual model. Use `drover auth set {provider}`, and name one"
        ))
    })?;
    let with_key = |variable: &str| match key_variables_of(provider).any(|own| own == variable) {
        true => Some(key.to_owned()),
        false => place::variable(variable),
    };
    if Model::resolve(&name, &with_key).map_err(Failure::usage)?.refuses_key().await {
        return Err(Failure::usage(format!("{provider} refuses that key, so it is not stored")));
    }
    keep(provider, key)?;
    outranked(provider).map_or(Ok(name), |news| Err(Failure::usage(news)))
}

/// The provider under whose name this one's key is kept. Providers that read one variable share one key.
fn holder(provider: &str) -> Result<&'static str, Failure> {
    let variable = key_variables_of(&provider.trim().to_ascii_lowercase()).next();
    // The word is not repeated, since it may be a key that was given in the wrong place.
    variable.and_then(reader_of).ok_or_else(|| {
        Failure::usage(format!("that is no provider. The providers are {}", provider_names().join(", ")))
    })
}

/// A key without the blanks and quotes that come along when it is copied.
fn tidy(key: &str) -> Result<&str, Failure> {
    let key = key.trim().trim_matches(['"', '\'']);
    let is_assignment = key.split_once('=').is_some_and(|(name, _)| name.ends_with("_KEY"));
    if key.is_empty() || is_assignment || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Failure::usage("that is not a key. Give the key alone, with no name and no spaces"));
    }
    Ok(key)
}

fn keep(provider: &'static str, key: &str) -> Result<Storage, Failure> {
    let key = tidy(key)?;
    let storage = Store::new(&place::home()?).set(Kind::ProviderKey, provider, key)?;
    known().insert(provider, Ok(Some(key.into())));
    Ok(storage)
}

/// Why the provider's stored key is not the one in use, if it is not.
fn outranked(provider: &str) -> Option<String> {
    in_environment(provider).map(|name| format!("{name} is set, and is used in place of the stored key"))
}

/// The stored key that stands in for `variable`. The environment comes first, under any of its names.
pub(crate) fn stored_key(variable: &str) -> Option<String> {
    let provider = reader_of(variable).filter(|provider| in_environment(provider).is_none())?;
    let look_up = || {
        let Ok(home) = place::home() else { return Ok(None) };
        Store::new(&home).get(Kind::ProviderKey, provider).map_err(|error| error.to_string())
    };
    known().entry(provider).or_insert_with(look_up).clone().ok()?
}

/// Why a stored key that was wanted could not be read.
pub(crate) fn trouble() -> Option<String> {
    known().values().find_map(|found| found.clone().err())
}

fn reader_of(variable: &str) -> Option<&'static str> {
    provider_names().into_iter().find(|provider| key_variables_of(provider).next() == Some(variable))
}

fn in_environment(provider: &str) -> Option<&'static str> {
    key_variables_of(provider).find(|name| std::env::var(name).is_ok_and(|key| !key.trim().is_empty()))
}

fn known() -> MutexGuard<'static, BTreeMap<&'static str, Result<Option<String>, String>>> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}
