//! Chooses the model that works, and in spec mode the one that plans.

use std::sync::Arc;

use drover_engine::{Journal, Options, Seat, is_auto};
use drover_model::{Model, Profile};
use drover_protocol::{Effort, Setup};

use crate::args::{ModelFlags, SpecFlags};
use crate::exit::Failure;
use crate::models;

pub(crate) struct Seats {
    pub(crate) main: Seat,
    pub(crate) planner: Option<Seat>,
}

/// What the user has said about models. Flags come first, then what the session had, then the settings.
pub(crate) struct Seating<'a> {
    pub(crate) flags: &'a ModelFlags,
    pub(crate) spec: &'a SpecFlags,
    pub(crate) options: &'a Options,
    pub(crate) addition: Option<String>,
    pub(crate) more_tools: Vec<String>,
}

impl Seating<'_> {
    pub(crate) async fn choose(&self, resumed: Option<&Journal>) -> Result<Seats, Failure> {
        let (flags, settings) = (self.flags, &self.options.settings);
        let logged = resumed.and_then(Journal::setup);
        let after_spec =
            resumed.and_then(|journal| journal.read(|state| state.after_spec().map(str::to_owned)));
        // In spec mode, the log's set-up is the planner's.
        let (worked, planned) =
            if after_spec.is_some() { (None, logged.as_deref()) } else { (logged.as_deref(), None) };

        let name =
            [flags.model.as_ref(), after_spec.as_ref(), worked.map(chosen), settings.main.model.as_ref()];
        let name = name.into_iter().flatten().next().map(String::as_str);
        let effort = flags.reasoning_effort.or(worked.map_or(settings.main.effort, |setup| setup.effort));
        let routed =
            resumed.and_then(|journal| journal.read(|state| state.routed_model().map(str::to_owned)));
        // Never a stand-in, whose provider the user did not choose.
        let last = logged.as_deref().map(|setup| chosen(setup).as_str());
        let present = if last.is_some_and(is_auto) { routed.as_deref() } else { last };
        let main = self.seat(name, effort, logged.as_deref(), present).await?;
        if !(self.spec.use_spec || self.spec.spec_model.is_some() || after_spec.is_some()) {
            return Ok(Seats { main, planner: None });
        }
        Ok(Seats { planner: Some(self.planner(&main, planned, logged.as_deref()).await?), main })
    }

    /// `planned` is the set-up of a session that is in spec mode already, and `had` is any session's.
    pub(crate) async fn planner(
        &self,
        main: &Seat,
        planned: Option<&Setup>,
        had: Option<&Setup>,
    ) -> Result<Seat, Failure> {
        let (spec, settings) = (self.spec, &self.options.settings.spec);
        let name = [spec.spec_model.as_ref(), planned.map(chosen), settings.model.as_ref()];
        let own = if main.pool.is_empty() { main.chosen() } else { "heavy" };
        let name = name.into_iter().flatten().next().map_or(own, String::as_str);
        let usual = planned.map_or(settings.effort.or(main.effort), |setup| setup.effort);
        self.seat(Some(name), spec.spec_reasoning_effort.or(usual), had, Some(main.name())).await
    }

    /// A model keeps the profile that it `had`. Without a pool in the settings, `auto` and the tiers keep to the
    /// provider of `present`.
    pub(crate) async fn seat(
        &self,
        name: Option<&str>,
        effort: Option<Effort>,
        had: Option<&Setup>,
        present: Option<&str>,
    ) -> Result<Seat, Failure> {
        let models = models::choose(self.options, name, present, self.flags.context_window).await?;
        let pool: Arc<[Seat]> =
            models.into_iter().map(|model| self.on(model, effort, had)).collect::<Result<_, _>>()?;
        let worked = pool.iter().find(|seat| had.is_some_and(|setup| setup.model == seat.name()));
        let seat = worked.or(pool.last()).ok_or_else(|| Failure::usage("there is no model"))?;
        if !name.is_some_and(is_auto) {
            return Ok(seat.clone());
        }
        // The turn waits only briefly for the planner, which leaves no time to fetch its credentials.
        if let Some(planner) = &self.options.settings.router.planner
            && let Ok(model) = self.options.model_near(planner, pool[0].client.model())
        {
            self.options.client(model).warm_up();
        }
        Ok(seat.among(Arc::clone(&pool)))
    }

    fn on(&self, model: Model, effort: Option<Effort>, had: Option<&Setup>) -> Result<Seat, Failure> {
        let flags = self.flags;
        let kept = had.filter(|setup| {
            setup.model == model.name() && flags.context_window.is_none_or(|w| setup.window == Some(w))
        });
        let profile = match &flags.profile {
            Some(name) => models::profile(name)?,
            None => kept.and_then(|setup| Profile::named(&setup.profile)).unwrap_or(model.profile()),
        };
        let (addition, more_tools) = (self.addition.clone(), self.more_tools.clone());
        let client = self.options.client(model);
        client.warm_up();
        Ok(Seat { effort, addition, more_tools, ..Seat::new(client, profile) })
    }
}

fn chosen(setup: &Setup) -> &String {
    setup.stands_for.as_ref().unwrap_or(&setup.model)
}
