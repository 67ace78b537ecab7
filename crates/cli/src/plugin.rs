//! `drover plugin`: the commands that add marketplaces and install plugins from them.

mod fetch;
pub(crate) mod shop;

use std::path::PathBuf;

use drover_config::plugins::Location;
use serde_json::json;

use self::shop::{Scope, Shop};
use crate::args::PlaceFlags;
use crate::exit::{Exit, Failure};
use crate::{place, terminal};

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    #[command(subcommand)]
    command: Command,
    /// The project
    #[arg(long, global = true, value_name = "PATH")]
    cwd: Option<PathBuf>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Copy a plugin from a marketplace and switch it on. It stays at that commit until you update it
    Install {
        /// NAME@MARKETPLACE; the name is enough if one marketplace has it
        plugin: String,
        /// Whose settings switch it on: yours, the project's, or yours for this project
        #[arg(short, long, default_value = "user", ignore_case = true)]
        scope: Scope,
        /// Do not ask about the hooks and servers that it runs
        #[arg(short, long)]
        yes: bool,
    },
    /// Fetch a plugin's marketplace again, and take what it now has
    Update {
        /// [default: all that are installed]
        plugin: Option<String>,
        /// Do not ask about new hooks and servers
        #[arg(short, long)]
        yes: bool,
    },
    /// Switch a plugin off, and delete it unless another scope or project has it on
    Uninstall {
        plugin: String,
        /// [default: all three]
        #[arg(short, long, ignore_case = true)]
        scope: Option<Scope>,
    },
    /// List the plugins that are installed or switched on
    List {
        /// Also those that the marketplaces offer
        #[arg(long)]
        available: bool,
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Manage the catalogues that plugins come from
    #[command(subcommand)]
    Marketplace(MarketplaceCommand),
}

#[derive(Debug, clap::Subcommand)]
enum MarketplaceCommand {
    /// Add a marketplace. Nothing of it runs
    Add {
        /// A folder, a git URL or OWNER/REPO on GitHub. The last two may end in #BRANCH, #TAG or #COMMIT
        #[arg(value_parser = Location::typed)]
        source: Location,
    },
    /// List the marketplaces
    List {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Fetch a marketplace again. Its installed plugins stay as they are
    Update {
        /// [default: all]
        name: Option<String>,
    },
    /// Forget a marketplace. Its installed plugins stay
    Remove { name: String },
}

pub(crate) fn run(Flags { command, cwd }: Flags) -> Result<Exit, Failure> {
    let settings = place::settings(&place::directory(cwd.as_deref())?, &PlaceFlags::default())?;
    let mut shop = Shop::open(&settings)?;
    let consent = |yes: bool| {
        move |id: &str, runs: &[String]| {
            terminal::print_lines(
                [format!("{id} runs these, with your rights:")]
                    .into_iter()
                    .chain(runs.iter().map(|run| format!("  {run}"))),
            )?;
            let agrees = |line: String| matches!(line.to_lowercase().as_str(), "y" | "yes");
            match yes || !terminal::is_attended() || terminal::ask("Go ahead? [y/N] ").is_some_and(agrees) {
                true => Ok(()),
                false => Err(Failure::runtime(format!("{id} is left as it was"))),
            }
        }
    };
    match command {
        Command::Install { plugin, scope, yes } => {
            terminal::print_lines([shop.install(&plugin, scope, &mut consent(yes))?])
        }
        Command::Update { plugin, yes } => {
            let ids = plugin.map_or(shop.ledger.plugins.keys().cloned().collect(), |id| vec![id]);
            each(&ids, "No plugin is installed.", |id| shop.update(id, &mut consent(yes)))
        }
        Command::Uninstall { plugin, scope } => terminal::print_lines([shop.uninstall(&plugin, scope)?]),
        Command::List { available, json } => {
            let rows = shop.stock(available).into_iter();
            terminal::print_lines(rows.map(|row| match json {
                true => json!(row).to_string(),
                false => {
                    format!("{}  ({})  {}", row.id, row.standing(), terminal::one_line(&row.description))
                }
            }))
        }
        Command::Marketplace(command) => marketplace(command, &mut shop),
    }
}

fn marketplace(command: MarketplaceCommand, shop: &mut Shop) -> Result<Exit, Failure> {
    match command {
        MarketplaceCommand::Add { source } => terminal::print_lines([shop.add(source, None)?]),
        MarketplaceCommand::Update { name } => {
            let names = name.map_or(shop.ledger.marketplaces.keys().cloned().collect(), |name| vec![name]);
            each(&names, "No marketplace has been added.", |name| shop.refresh(name))
        }
        MarketplaceCommand::Remove { name } => terminal::print_lines([shop.forget(&name)?]),
        MarketplaceCommand::List { json } => terminal::print_lines(shop.ledger.marketplaces.iter().map(|(name, fetched)| {
            let offers = shop.catalogue(name).map(|catalogue| catalogue.offers).unwrap_or_default();
            let plugins: Vec<_> = offers.into_iter().map(|offer| offer.name).collect();
            match json {
                true => json!({"name": name, "source": fetched.source.to_string(), "commit": fetched.commit, "plugins": plugins}).to_string(),
                false => format!("{name}  {}  {} plugin(s)", fetched.source, plugins.len()),
            }
        })),
    }
}

/// One that fails does not hold up the rest.
fn each(
    names: &[String],
    none: &str,
    mut deed: impl FnMut(&str) -> Result<String, Failure>,
) -> Result<Exit, Failure> {
    let mut exit = terminal::print_lines(names.is_empty().then_some(none))?;
    for name in names {
        if let Err(failure) = deed(name).and_then(|news| terminal::print_lines([news])) {
            terminal::note(&format!("error: {}", failure.message));
            exit = failure.exit;
        }
    }
    Ok(exit)
}
