//! How a host opens a session, changes it for another, and closes it.

use std::rc::Rc;
use std::sync::OnceLock;

use drover_engine::{Reach, SandboxState, Saving, Store, Stored};
use drover_protocol::{Autonomy, Opening, Sandboxing, ServerMessage};

use super::live::{Ready, Unready};
use super::{Fault, Host, reports};
use crate::args::SessionFlags;
use crate::exec;
use crate::exit::Failure;
use crate::place::Place;

impl Host {
    pub(super) async fn trust(&mut self, trusted: bool) -> Result<(), Fault> {
        if let Some(withheld) = self.place.options.settings.withheld.as_ref().filter(|_| trusted) {
            if let Err(error) = withheld.grant(&self.place.options.home) {
                self.refuse(Failure::runtime(format!("cannot save the trust: {error}")));
            }
            if self.live.is_some() {
                return self.reload().await;
            }
            self.place = Rc::new(Place::chosen(&self.flags, Saving::On).map_err(Fault::Final)?);
        }
        self.begin().await
    }

    /// Opens the first session, or asks for the model that it lacks.
    pub(super) async fn begin(&mut self) -> Result<(), Fault> {
        if self.live.is_some() {
            return Ok(());
        }
        match self.try_to_begin().await {
            Ok(()) => {}
            Err(Unready::NoModel(failure)) => self.want_model(failure),
            Err(Unready::Failed(failure)) => return Err(Fault::Final(failure)),
        }
        Ok(())
    }

    pub(super) async fn try_to_begin(&mut self) -> Result<(), Unready> {
        let place = Rc::clone(&self.place);
        let (sandbox, ready) =
            tokio::join!(sandboxing(&place), Ready::new(self.earlier.as_ref(), &place, &self.outfit));
        self.sandbox = sandbox;
        let authority = &place.authority;
        if self.outfit.is_attended {
            if self.flags.auto.is_none() && !self.flags.skip_permissions_unsafe {
                let usual = if sandbox == Sandboxing::None { Autonomy::Low } else { Autonomy::Medium };
                authority.set_level(authority.preferred_level().unwrap_or(usual));
            }
            authority.attend();
        }
        self.outfit.editor.iter().for_each(|editor| authority.work_with(editor.clone()));
        self.open(ready?).map_err(Unready::Failed)?;
        place.notices().into_iter().for_each(|message| self.warn(message));
        Ok(())
    }

    /// The open session stays open unless the other one is in order.
    pub(super) async fn switch(&mut self, opening: Opening) -> Result<(), Fault> {
        let (store, open) = (
            Store::new(&self.place.options.home).used_by(crate::interactive::CLIENT, None),
            self.live()?.gate.journal(),
        );
        let saved = match opening {
            Opening::New => None,
            Opening::Fork if open.read(|state| state.in_turn()) => {
                return Err(Failure::usage("a session is forked between turns. Wait, or interrupt it").into());
            }
            Opening::Fork => {
                Some(store.fork(&self.saved("fork")?, self.place.workspace.dir(), Vec::new())?)
            }
            Opening::Resume { id } => {
                let flags = SessionFlags { session_id: Some(id), ..SessionFlags::default() };
                exec::earlier_session(&flags, &store, &self.place)?
            }
        };
        if saved.as_ref().is_some_and(|saved| saved.id == open.id()) {
            return Err(Failure::usage("that is the session that is open").into());
        }
        let ready = self.ready(saved.as_ref()).await?;
        self.close().await.and_then(|()| self.open(ready)).map_err(Fault::Final)
    }

    /// Settings that are broken leave the session as it is. What newly needs trust is asked about.
    pub(super) async fn reload(&mut self) -> Result<(), Fault> {
        let live = self.live()?;
        if live.gate.journal().read(|state| state.in_turn() || !state.jobs().is_empty()) {
            return Err(Failure::usage(
                "the change takes effect with /reload, once no turn or job is running",
            )
            .into());
        }
        let (stored, place) = (live.stored(), Place::chosen(&self.flags, Saving::On)?);
        let level = self.place.authority.level();
        let is_new = place.options.settings.withheld != self.place.options.settings.withheld;
        self.close().await.map_err(Fault::Final)?;
        (self.place, self.earlier) = (Rc::new(place), stored);
        self.outfit.spec.use_spec = self.status.as_ref().is_some_and(|status| status.spec_mode);
        self.begin().await?;
        self.place.authority.set_level(level);
        if let Some(withheld) = self.place.options.settings.withheld.as_ref().filter(|_| is_new) {
            self.client.send(ServerMessage::TrustWanted { wants: withheld.described() });
        }
        Ok(())
    }

    pub(super) async fn rewind(&mut self, turn: usize, reach: Reach) -> Result<(), Fault> {
        let stored = self.saved("rewind")?;
        self.close().await.map_err(Fault::Final)?;
        let report = reports::rewind(&self.place, stored.clone(), turn, reach).await;
        let ready = self.ready(Some(&stored)).await;
        ready.and_then(|ready| self.open(ready)).map_err(Fault::Final)?;
        let (report, reply) = (report?, self.reply.take());
        self.answer(Ok(report), reply);
        Ok(())
    }

    /// Flags start only the first session in spec mode.
    async fn ready(&self, saved: Option<&Stored>) -> Result<Ready, Failure> {
        let ready = Ready::new(saved, &self.place, &self.outfit).await;
        ready
            .map(Ready::in_logged_mode)
            .map_err(|(Unready::NoModel(failure) | Unready::Failed(failure))| failure)
    }

    fn open(&mut self, ready: Ready) -> Result<(), Failure> {
        let (live, entries) = ready.open(&self.place, &self.outfit)?;
        self.client.send(ServerMessage::Opened { entries });
        self.live = Some(live);
        self.tell_status();
        Ok(())
    }

    pub(super) async fn close(&mut self) -> Result<(), Failure> {
        // What is being worked out is about this session, and might write to its log.
        self.errands.clear();
        let Some(live) = self.live.take() else { return Ok(()) };
        live.close().await?.into_iter().for_each(|update| self.client.send(ServerMessage::Update(update)));
        Ok(())
    }

    fn saved(&self, deed: &str) -> Result<Stored, Failure> {
        self.live()?.stored().ok_or_else(|| Failure::usage(format!("there is nothing to {deed} yet")))
    }
}

/// The machine is tried once. A later session's sandbox starts with its first command.
async fn sandboxing(place: &Place) -> Sandboxing {
    static TRIED: OnceLock<Sandboxing> = OnceLock::new();
    if let Some(known) = TRIED.get().filter(|_| place.authority.permissions().sandbox.enabled) {
        return *known;
    }
    let found = match place.authority.sandbox().await {
        SandboxState::Full => Sandboxing::Full,
        SandboxState::Weak { .. } => Sandboxing::Weak,
        SandboxState::Absent { .. } => Sandboxing::None,
        SandboxState::Off => return Sandboxing::None,
    };
    *TRIED.get_or_init(|| found)
}
