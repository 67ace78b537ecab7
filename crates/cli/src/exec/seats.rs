//! Chooses the model that works, and in spec mode the one that plans.

use drover_engine::{Journal, Options, Seat};
use drover_model::Profile;
use drover_protocol::{Effort, Setup};

use crate::args::Exec;
use crate::exit::Failure;
use crate::models;

pub(super) struct Seats {
    pub(super) main: Seat,
    pub(super) planner: Option<Seat>,
}

impl Seats {
    /// Flags come first, then what the session had, then the settings.
    pub(super) async fn choose(
        args: &Exec,
        options: &Options,
        resumed: Option<&Journal>,
        addition: Option<String>,
        more_tools: Vec<String>,
    ) -> Result<Self, Failure> {
        let (flags, settings) = (&args.model, &options.settings);
        let logged = resumed.and_then(Journal::setup);
        let after_spec =
            resumed.and_then(|journal| journal.read(|state| state.after_spec().map(str::to_owned)));
        // In spec mode, the log's set-up is the planner's.
        let (worked, planned) =
            if after_spec.is_some() { (None, logged.as_deref()) } else { (logged.as_deref(), None) };

        let seat = async |name: Option<&str>, effort: Option<Effort>, had: Option<&Setup>| {
            let model = models::choose(name, flags.context_window).await?;
            options.permit(&model).map_err(Failure::usage)?;
            let kept = had.filter(|setup| {
                setup.model == model.name() && flags.context_window.is_none_or(|w| setup.window == Some(w))
            });
            let profile = match &flags.profile {
                Some(name) => models::profile(name)?,
                None => kept.and_then(|setup| Profile::named(&setup.profile)).unwrap_or(model.profile()),
            };
            let (addition, more_tools) = (addition.clone(), more_tools.clone());
            Ok::<_, Failure>(Seat { client: options.client(model), profile, effort, addition, more_tools })
        };
        let name = [
            flags.model.as_ref(),
            after_spec.as_ref(),
            worked.map(|setup| &setup.model),
            settings.main.model.as_ref(),
        ];
        let effort = flags.reasoning_effort.or(worked.map_or(settings.main.effort, |setup| setup.effort));
        let main =
            seat(name.into_iter().flatten().next().map(String::as_str), effort, logged.as_deref()).await?;

        let spec = &args.spec;
        if !(spec.use_spec || spec.spec_model.is_some() || after_spec.is_some()) {
            return Ok(Self { main, planner: None });
        }
        let name =
            [spec.spec_model.as_ref(), planned.map(|setup| &setup.model), settings.spec.model.as_ref()];
        let name = name.into_iter().flatten().next().map_or(main.client.model().name(), String::as_str);
        let effort = spec
            .spec_reasoning_effort
            .or(planned.map_or(settings.spec.effort.or(main.effort), |setup| setup.effort));
        Ok(Self { planner: Some(seat(Some(name), effort, logged.as_deref()).await?), main })
    }
}
