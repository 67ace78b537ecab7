//! Hosts a session for the interface or the daemon: carries out messages, and passes its updates on.

mod flow;
mod live;
mod opening;
mod reports;

use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_engine::{Reach, Stored};
use drover_protocol::{
    Answer, Autonomy, ClientMessage, Effort, Event, NewPrompt, Operation, Progress, Prompt, Query, Question,
    Report, Sandboxing, ServerMessage, Status, Update,
};
use drover_server::{Letter, Reply};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc::UnboundedReceiver;

pub(crate) use self::live::Outfit;
use self::live::{Live, Unready};
pub(crate) use self::reports::permissions;
use crate::args::AuthorityFlags;
use crate::exit::Failure;
use crate::place::Place;
use crate::{auth, mission, models};

pub(crate) struct Host {
    place: Rc<Place>,
    flags: AuthorityFlags,
    outfit: Outfit,
    /// The session to carry on, as soon as there is a model.
    earlier: Option<Stored>,
    live: Option<Live>,
    sandbox: Sandboxing,
    /// What the client was last told.
    status: Option<Status>,
    mode_changes: u64,
    /// Answers that are being worked out, while the session goes on.
    errands: FuturesUnordered<Errand>,
    /// Where the answer to the message in hand goes.
    reply: Option<Reply>,
    client: Client,
}

type Errand = LocalBoxFuture<'static, (Result<Report, Failure>, Option<Reply>)>;

/// Takes the host's messages.
pub(crate) struct Client(pub(crate) Box<dyn Fn(ServerMessage)>);

impl Client {
    fn send(&self, message: ServerMessage) {
        (self.0)(message);
    }
}

/// Why a message was not carried out.
enum Fault {
    /// The client is told, and goes on.
    Passing(Failure),
    /// No session is left to go on with.
    Final(Failure),
}

impl<T: Into<Failure>> From<T> for Fault {
    fn from(failure: T) -> Self {
        Self::Passing(failure.into())
    }
}

impl Host {
    pub(crate) fn new(
        place: Place,
        flags: AuthorityFlags,
        outfit: Outfit,
        earlier: Option<Stored>,
        client: Client,
    ) -> Self {
        let (live, sandbox, status, mode_changes, errands) = Default::default();
        Self {
            place: Rc::new(place),
            flags,
            outfit,
            earlier,
            live,
            sandbox,
            status,
            mode_changes,
            errands,
            reply: None,
            client,
        }
    }

    /// Opens the session at once, since nobody may be there to say whom to trust or which model to use.
    pub(crate) async fn start(&mut self) -> Result<(), Failure> {
        match self.try_to_begin().await {
            Ok(()) => {}
            Err(Unready::NoModel(failure) | Unready::Failed(failure)) => return Err(failure),
        }
        while let Some(update) = self.live.as_mut().and_then(|live| live.updates.try_recv().ok()) {
            self.relay(update);
        }
        Ok(())
    }

    /// Returns when the client has gone, with nothing left running.
    pub(crate) async fn serve(
        mut self,
        mut inbox: UnboundedReceiver<Letter>,
        ready: impl FnOnce(),
    ) -> Result<(), Failure> {
        match &self.place.options.settings.withheld {
            Some(withheld) => self.client.send(ServerMessage::TrustWanted { wants: withheld.described() }),
            None => {
                self.begin().await.map_err(|(Fault::Passing(failure) | Fault::Final(failure))| failure)?
            }
        }
        ready();
        loop {
            tokio::select! {
                letter = inbox.recv() => {
                    let Some(Letter { message, reply }) = letter else { return self.close().await };
                    self.reply = reply;
                    let outcome = match self.obey(message).await {
                        Ok(()) => Ok(None),
                        Err(Fault::Passing(failure)) => Err(failure),
                        Err(Fault::Final(failure)) => return Err(failure),
                    };
                    self.tell_status();
                    let reply = self.reply.take();
                    self.answer(outcome, reply);
                }
                update = next_update(self.live.as_mut()) => self.relay(update?),
                Some((report, reply)) = self.errands.next() => self.answer(report.map(Some), reply),
            }
        }
    }

    fn answer(&self, outcome: Result<Option<Report>, Failure>, reply: Option<Reply>) {
        match (outcome, reply) {
            (outcome, Some(reply)) => reply(outcome.map_err(|failure| failure.message)),
            (Ok(report), None) => {
                report.into_iter().for_each(|report| self.client.send(ServerMessage::Report(report)))
            }
            (Err(failure), None) => self.refuse(failure),
        }
    }

    /// Answers the message in hand when `work` is done.
    fn run_errand(&mut self, work: impl Future<Output = Result<Report, Failure>> + 'static) {
        let reply = self.reply.take();
        self.errands.push(work.map(|report| (report, reply)).boxed_local());
    }

    async fn obey(&mut self, message: ClientMessage) -> Result<(), Fault> {
        match message {
            ClientMessage::Operate(Operation::Prompt(Prompt { text, images, output_schema, limits })) => {
                if !images.is_empty() {
                    return Err(Failure::usage("send pictures in a `prompt` message").into());
                }
                self.prompt(NewPrompt { text, pictures: Vec::new(), output_schema, limits })?;
            }
            ClientMessage::Operate(operation) => self.live()?.operate(operation),
            ClientMessage::Prompt(prompt) => self.prompt(prompt)?,
            ClientMessage::Continue => self.live()?.session.carry_on(),
            ClientMessage::Shell { command } => self.live()?.session.run_command(command),
            ClientMessage::RunFlow { flow, text } => {
                let session = self.live()?.session.clone();
                session.run_drover(flow::command(
                    flow,
                    text.trim(),
                    &session.main_seat(),
                    &self.place,
                    &self.flags,
                )?);
            }
            ClientMessage::Aside { question } => {
                let session = self.live()?.session.clone();
                self.run_errand(async move {
                    let answer = session.aside(&question).await.map_err(Failure::runtime)?;
                    Ok(Report::Aside { question, answer })
                });
            }
            ClientMessage::StopJob { id } => {
                self.live()?.gate.jobs().get(&id).iter().for_each(|job| job.stop())
            }
            ClientMessage::Rename { title } => self.live()?.session.rename(title)?,
            ClientMessage::Open(opening) => self.switch(opening).await?,
            ClientMessage::Rewind { turn, conversation, files } => {
                self.rewind(turn, Reach { conversation, files }).await?;
            }
            ClientMessage::SetModel { model, effort } => self.set_model(model, effort).await?,
            ClientMessage::SetAutonomy(level) => {
                self.mode_changes += 1;
                self.place.authority.set_level(level);
            }
            ClientMessage::SetSpecMode(on) => {
                self.mode_changes += 1;
                self.set_spec_mode(on).await?;
            }
            ClientMessage::SignIn { provider, key } => match auth::sign_in(&provider, &key).await {
                Ok(model) => self.set_model(model, None).await?,
                Err(failure) if self.live.is_none() => self.want_model(failure),
                Err(failure) => return Err(failure.into()),
            },
            ClientMessage::ManageMcpServer { name, action } => {
                self.live()?.gate.manage_server(&name, action).map_err(Failure::usage)?;
            }
            ClientMessage::Trust(trusted) => self.trust(trusted).await?,
            ClientMessage::Plugin(request) => {
                self.run_errand(reports::change_plugins(request, self.place.options.clone()));
            }
            ClientMessage::Reload => self.reload().await?,
            ClientMessage::StartMission { goal } => {
                let seat = self.live()?.session.main_seat();
                let model =
                    self.outfit.model.model.clone().unwrap_or_else(|| seat.client.model().name().into());
                let usual = drover_mission::Casting { model: Some(model), effort: seat.effort };
                let wish = mission::Wish { goal, asks: true, usual, ..Default::default() };
                let stored =
                    mission::draw_up(wish, &self.place, &self.flags, |warning| self.warn(warning)).await?;
                stored.launch().await?;
                self.look_up(Query::Missions);
            }
            ClientMessage::OrderMission { id, order } => {
                mission::order(&id, order).await?;
                self.look_up(Query::Missions);
            }
            ClientMessage::Query(query) => self.look_up(query),
        }
        Ok(())
    }

    fn prompt(&self, NewPrompt { text, pictures, output_schema, limits }: NewPrompt) -> Result<(), Failure> {
        if text.trim().is_empty() && pictures.is_empty() {
            return Err(Failure::usage("the prompt has no text"));
        }
        if let Some(Err(reason)) = output_schema.as_ref().map(drover_kernel::check_schema) {
            return Err(Failure::usage(format!("the output schema is not a valid JSON Schema: {reason}")));
        }
        let (live, mut images) = (self.live()?, Vec::new());
        let model = live.session.next_seat().client.model().clone();
        for picture in pictures {
            let bytes = BASE64_STANDARD.decode(picture).map_err(Failure::usage)?;
            // The words are worth sending without it: a prompt may name a file just because it is broken.
            match drover_host::image::prepare(bytes) {
                _ if !model.accepts_images() => self.warn(format!("{} cannot see pictures", model.name())),
                Ok(picture) => images.push(live.gate.journal().store_picture(&picture)?),
                Err(error) => self.warn(format!("a picture is left out: {error}")),
            }
        }
        if self.outfit.toolbox.find(crate::search::TOOL).is_some() {
            crate::search::index_in_background(&self.place, &live.gate);
        }
        live.operate(Operation::Prompt(Prompt { text, images, output_schema, limits }));
        Ok(())
    }

    /// Later sessions of this run keep the choice.
    async fn set_model(&mut self, name: String, effort: Option<Effort>) -> Result<(), Fault> {
        if let Some(live) = &self.live {
            let (had, present) = (live.gate.journal().setup(), live.session.main_seat());
            let seating = self.outfit.seating(&self.place);
            live.session
                .set_main(seating.seat(Some(&name), effort, had.as_deref(), Some(present.name())).await?)?;
        }
        (self.outfit.model.model, self.outfit.model.reasoning_effort) = (Some(name), effort);
        self.begin().await
    }

    async fn set_spec_mode(&self, on: bool) -> Result<(), Failure> {
        let session = &self.live()?.session;
        if !on {
            return Ok(session.end_spec()?);
        }
        let (main, had) = (session.main_seat(), self.live()?.gate.journal().setup());
        let planner = self.outfit.seating(&self.place).planner(&main, None, had.as_deref()).await?;
        let is_other = (planner.chosen(), planner.effort) != (main.chosen(), main.effort);
        Ok(session.start_spec(is_other.then_some(planner))?)
    }

    fn look_up(&mut self, query: Query) {
        let session = self.live.as_ref().map(reports::Subject::of);
        self.run_errand(reports::answer(query, Rc::clone(&self.place), session));
    }

    fn relay(&mut self, update: Update) {
        let is_logged = matches!(update, Update::Entry(_));
        if let (Update::Entry(entry), Some(live), false) = (&update, &self.live, self.outfit.is_attended)
            && let Event::Asked { id, question } = &entry.event
        {
            // As in `exec`, leave to make changes stands for approving a plan.
            let approves =
                matches!(question, Question::Plan { .. }) && self.place.authority.level() > Autonomy::Off;
            let answer = if approves { Answer::Approve } else { Answer::Nobody };
            live.operate(Operation::Answer { id: id.clone(), answer });
        }
        self.client.send(ServerMessage::Update(update));
        if is_logged {
            self.tell_status();
        }
    }

    fn tell_status(&mut self) {
        let status = self.live.as_ref().map(|live| live.status(&self.place, self.sandbox, self.mode_changes));
        if let Some(status) = status.filter(|status| self.status.as_ref() != Some(status)) {
            self.client.send(ServerMessage::Status(self.status.insert(status).clone()));
        }
    }

    fn want_model(&self, failure: Failure) {
        let reason = if models::is_none_set_up(&failure) { String::new() } else { failure.message };
        self.client.send(ServerMessage::ModelWanted { reason });
    }

    fn warn(&self, message: String) {
        self.client.send(ServerMessage::Update(Update::Progress(Progress::Warning { message })));
    }

    fn refuse(&self, failure: Failure) {
        self.client.send(ServerMessage::Failed { message: failure.message });
    }

    fn live(&self) -> Result<&Live, Failure> {
        self.live.as_ref().ok_or_else(|| Failure::usage("no session is open yet"))
    }
}

/// Never comes while no session is open.
async fn next_update(live: Option<&mut Live>) -> Result<Update, Failure> {
    let Some(live) = live else { return std::future::pending().await };
    tokio::select! {
        biased;
        Some(update) = live.updates.recv() => Ok(update),
        served = &mut live.serving => {
            served.map_err(Failure::runtime)??;
            Err(Failure::runtime("the session has ended"))
        }
    }
}
