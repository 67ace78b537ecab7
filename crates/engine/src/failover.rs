//! Finds a stand-in for a model that cannot be reached, and remembers it for a while.

use std::time::{Duration, Instant};

use drover_kernel::router::fits;
use drover_model::Model;
use drover_protocol::{Event, Failover};

use crate::{Gate, LogError, Seat, seating};

/// How long new turns keep to the stand-in. Trying the model again may cost minutes of retries, and the cache.
const RESPITE: Duration = Duration::from_secs(10 * 60);

/// A model that has failed, and the one that works for it.
#[derive(Clone)]
pub(crate) struct Detour {
    /// The model that was wanted, then each stand-in that failed too.
    failed: Vec<String>,
    stand_in: Seat,
    since: Instant,
}

impl Detour {
    /// Logs and gives the next stand-in for `wanted`, if one is left. `earlier` is the detour that has just failed.
    pub(crate) async fn find(
        gate: &Gate,
        wanted: &Seat,
        earlier: Option<Self>,
        reason: &str,
    ) -> Result<Option<Self>, LogError> {
        let (mut failed, from) = match earlier.filter(|detour| detour.is_for(wanted)) {
            Some(Self { failed, stand_in, .. }) => (failed, stand_in.name().to_owned()),
            None => (Vec::new(), wanted.name().to_owned()),
        };
        failed.push(from.clone());
        let mut stand_ins =
            Vec::from_iter(gate.options().stand_ins(wanted.client.model(), rest_of_pool(wanted)));
        // One that is too small would compact the history for good, so it is the last resort.
        let fits =
            |model: &Model| gate.journal().read(|state| fits(state, model.window(), model.accepts_images()));
        stand_ins.sort_by_key(|model| model.as_ref().is_ok_and(|model| !fits(model)));
        for model in stand_ins {
            match model {
                Ok(model) if failed.iter().any(|name| name == model.name()) => {}
                Ok(model) => {
                    let stand_in = seating::on(gate, wanted.clone(), model).await;
                    let (to, reason) =
                        (stand_in.name().into(), reason.lines().next().unwrap_or_default().into());
                    gate.journal().append(Event::FailedOver(Failover { from, to, reason }))?;
                    return Ok(Some(Self { failed, stand_in, since: Instant::now() }));
                }
                Err(reason) => gate.warn_once(format!("one of `fallbackModels` is passed over: {reason}")),
            }
        }
        Ok(None)
    }

    /// `wanted`, or its stand-in.
    pub(crate) fn around(&self, wanted: &Seat) -> Seat {
        if !self.is_for(wanted) {
            return wanted.clone();
        }
        let Seat { client, profile, .. } = self.stand_in.clone();
        Seat { client, profile, stands_for: Some(wanted.chosen().into()), ..wanted.clone() }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.since.elapsed() > RESPITE
    }

    fn is_for(&self, wanted: &Seat) -> bool {
        self.failed.first().is_some_and(|name| name == wanted.name())
    }
}

/// With `auto`, the router's other models: the stronger ones, and then the weaker, the nearest first.
fn rest_of_pool(wanted: &Seat) -> impl Iterator<Item = Model> {
    let place = wanted.pool.iter().position(|seat| seat.name() == wanted.name()).unwrap_or_default();
    let (weaker, stronger) = wanted.pool.split_at(place);
    stronger.iter().skip(1).chain(weaker.iter().rev()).map(|seat| seat.client.model().clone())
}
