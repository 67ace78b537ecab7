//! Which model has the turn: the user's, the planner, a command's, the router's choice or a stand-in.

use std::sync::{Arc, Mutex};

use drover_protocol::{Effort, Event, Setup};
use tokio_util::sync::CancellationToken;

use crate::failover::Detour;
use crate::routing::Routing;
use crate::{Gate, LogError, Seat, lock, seating, setup};

pub(crate) struct Lineup {
    gate: Gate,
    seats: Mutex<Seats>,
}

struct Seats {
    main: Seat,
    /// The model that plans while the session is in spec mode, if that is another.
    planner: Option<Seat>,
    /// The model that a slash command has asked for, until the turn ends.
    guest: Option<Seat>,
    detour: Option<Detour>,
}

impl Lineup {
    pub(crate) fn new(gate: Gate, main: Seat, planner: Option<Seat>) -> Self {
        Self { gate, seats: Mutex::new(Seats { main, planner, guest: None, detour: None }) }
    }

    pub(crate) fn main(&self) -> Seat {
        lock(&self.seats).main.clone()
    }

    pub(crate) fn set_main(&self, seat: Seat) {
        let mut seats = lock(&self.seats);
        (seats.main, seats.detour) = (seat, None);
    }

    pub(crate) fn set_planner(&self, planner: Option<Seat>) {
        lock(&self.seats).planner = planner;
    }

    /// The model that will be asked next.
    pub(crate) fn next(&self) -> Seat {
        let wanted = self.wanted();
        lock(&self.seats).detour.as_ref().map(|detour| detour.around(&wanted)).unwrap_or(wanted)
    }

    /// The model whose turn it is, whether or not it can be reached.
    fn wanted(&self) -> Seat {
        let (plans, seats) = (self.gate.in_spec_mode(), lock(&self.seats));
        seats.guest.as_ref().or(seats.planner.as_ref().filter(|_| plans)).unwrap_or(&seats.main).clone()
    }

    pub(crate) fn begin_turn(&self) {
        lock(&self.seats).detour.take_if(|detour| detour.is_over());
    }

    /// Gives the rest of the turn to the model that `owner` asks for.
    pub(crate) async fn invite(&self, owner: &str, model: Option<&str>, effort: Option<Effort>) {
        let guest = seating::as_wished(&self.gate, self.wanted(), owner, model, effort).await;
        lock(&self.seats).guest = Some(guest);
    }

    /// A resumed session takes its model from the log, so a guest's leaving is logged at once.
    pub(crate) fn end_turn(&self) -> Result<(), LogError> {
        let guest = lock(&self.seats).guest.take();
        guest.map_or(Ok(()), |_| self.sit().map(drop))
    }

    /// Gives the session to the model whose turn it is, and logs the set-up if that changes it.
    pub(crate) fn sit(&self) -> Result<Seat, LogError> {
        let seat = self.next();
        let is_seated = |seated: Seat| {
            (seated.name(), seated.chosen(), seated.effort) == (seat.name(), seat.chosen(), seat.effort)
        };
        let can_leave_spec =
            |setup: Arc<Setup>| setup.tools.iter().any(|tool| tool.name == setup::EXIT_SPEC_MODE);
        let stands = self.gate.seat().is_some_and(is_seated)
            && (!self.gate.in_spec_mode() || self.gate.journal().setup().is_some_and(can_leave_spec));
        self.gate.take_seat(seat.clone());
        if !stands && let Some(setup) = setup::revise(&self.gate, &seat) {
            self.gate.journal().append(Event::Configured(setup))?;
        }
        Ok(seat)
    }

    /// With `auto`, lets the router change the model whose turn it is.
    pub(crate) async fn route(&self) -> Result<(), LogError> {
        let pool = self.wanted().pool;
        if !pool.is_empty()
            && let Some(chosen) = Routing::new(&self.gate, &pool).choose().await?
        {
            let Seats { main, planner, guest, .. } = &mut *lock(&self.seats);
            let seats = [main].into_iter().chain(planner).chain(guest);
            for seat in seats.filter(|seat| Arc::ptr_eq(&seat.pool, &pool)) {
                *seat = Seat { effort: seat.effort, ..chosen.among(Arc::clone(&pool)) };
            }
        }
        Ok(())
    }

    pub(crate) async fn fails_check(&self, cancel: &CancellationToken) -> Result<bool, LogError> {
        let pool = self.wanted().pool;
        Ok(!pool.is_empty() && Routing::new(&self.gate, &pool).rejects(cancel).await?)
    }

    /// A stand-in is seldom used, so its key or its id may have gone stale. That must not block the next one.
    pub(crate) fn has_stand_in(&self) -> bool {
        self.next().name() != self.wanted().name()
    }

    /// Gives the turn to a stand-in, and says whether one was left.
    pub(crate) async fn fail_over(&self, reason: &str) -> Result<bool, LogError> {
        let earlier = lock(&self.seats).detour.take();
        let detour = Detour::find(&self.gate, &self.wanted(), earlier, reason).await?;
        let is_found = detour.is_some();
        lock(&self.seats).detour = detour;
        // Its window may be smaller, which the next step must know.
        self.sit().map(|_| is_found)
    }
}
