//! Words a flow's slash command as the drover command that it stands for, with the session's model and authority.

use drover_engine::Seat;
use drover_protocol::FlowName;

use crate::args::AuthorityFlags;
use crate::exit::Failure;
use crate::place::Place;

/// What of the session a command takes. Each has those before it too.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Needs {
    Nothing,
    Place,
    Model,
    Authority,
}

/// Each word is quoted, since this command is given the providers' keys.
pub(super) fn command(
    flow: FlowName,
    text: &str,
    seat: &Seat,
    place: &Place,
    flags: &AuthorityFlags,
) -> Result<String, Failure> {
    let program = std::env::current_exe().map_err(Failure::runtime)?;
    let name = serde_json::json!(flow).as_str().unwrap_or_default().replace('_', "-");
    let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
    let (subcommand, needs) = match (flow, first) {
        (FlowName::Review, "dismiss" | "install") => (Some(first), Needs::Nothing),
        (FlowName::Wiki, "check" | "push") => (Some(first), Needs::Place),
        (FlowName::Readiness, "fix") => (Some(first), Needs::Authority),
        // To name a model would have it judge.
        (FlowName::Readiness, _) if !text.contains("--judge") => (None, Needs::Place),
        (FlowName::Review | FlowName::Readiness, _) => (None, Needs::Model),
        _ => (None, Needs::Authority),
    };
    let split = |text| shlex::split(text).ok_or_else(|| Failure::usage("a quote is not closed"));
    let typed = match flow {
        _ if subcommand.is_some() => split(rest)?,
        _ if text.is_empty() || text.starts_with('-') => split(text)?,
        FlowName::Review => vec!["--focus".into(), text.into()],
        _ => vec![text.into()],
    };
    let mut words = vec![program.to_string_lossy().into_owned(), name];
    words.extend(subcommand.map(String::from));
    let mut pass_on = |names: &[&str], value: Option<String>| {
        let is_typed = typed.iter().any(|word| names.contains(&word.split('=').next().unwrap_or_default()));
        let value = value.filter(|_| !is_typed);
        words.extend(
            value.map(
                |value| if value.is_empty() { names[0].into() } else { format!("{}={value}", names[0]) },
            ),
        );
    };
    let path = |path: &std::path::Path| Some(std::path::absolute(path).ok()?.to_string_lossy().into_owned());
    if needs >= Needs::Model {
        pass_on(&["--model", "-m"], Some(seat.chosen().into()));
        pass_on(&["--reasoning-effort", "-r"], serde_json::json!(seat.effort).as_str().map(String::from));
    }
    if needs >= Needs::Place {
        pass_on(&["--cwd"], path(place.workspace.dir()));
        pass_on(&["--settings"], flags.place.settings.as_deref().and_then(path));
        pass_on(&["--trust"], flags.place.trust.then(String::new));
    }
    if needs == Needs::Authority {
        pass_on(&["--auto"], Some(place.authority.level().name().into()));
        pass_on(
            &["--allow-domain"],
            Some(flags.allow_domain.join(",")).filter(|domains| !domains.is_empty()),
        );
    }
    shlex::try_join(words.iter().chain(&typed).map(String::as_str)).map_err(Failure::usage)
}
