//! Replaces the history with a summary, and with all that must survive whatever the summary says.

use std::fs;
use std::io;
use std::path::PathBuf;

use drover_kernel::{BYTES_PER_TOKEN, State, Step, clip, summary_tokens, threshold, transcript};
use drover_model::{Client, ModelError};
use drover_protocol::{Event, Finish, Message, Part, Progress, Spend, StopCause};

use crate::{Gate, LogError, Seat, context, seating};

const SUMMARISE: &str = include_str!("prompts/summarise.md");
/// However little overflowed a window of unknown size, it is taken to have this many tokens of room.
const LEAST_ROOM: u64 = 6_000;
/// How much of a call or a result a summariser sees when the history comes in pieces.
const RESULT_BYTES: usize = 2_000;
const SMALLEST_PIECE_BYTES: usize = 1_000;
/// How often a piece may be halved.
const HALVINGS: usize = 4;

/// Why there is no compaction.
pub(crate) enum Halt {
    Log(LogError),
    Stop(StopCause, String),
    /// Even this request was too large.
    Overflow(String),
    /// The model cannot be reached.
    Unavailable(String),
}

impl From<LogError> for Halt {
    fn from(error: LogError) -> Self {
        Self::Log(error)
    }
}

/// Compacts with `compactionModel`, or with the session's own if there is none or it fails.
pub(crate) async fn compact(
    gate: &Gate,
    seat: &Seat,
    instructions: &str,
    overflowed: bool,
) -> Result<(), Halt> {
    let by = async |client: &Client| {
        Compaction::new(gate, client, instructions, overflowed)
            .expect("a seated session has a set-up")
            .run()
            .await
    };
    if let Some(name) = &gate.options().settings.compaction_model {
        let reason = match seating::on_model(gate, seat.clone(), name).await {
            Ok(own) if own.name() == seat.name() => return by(&seat.client).await,
            Ok(other) => match by(&other.client).await {
                Err(
                    Halt::Stop(StopCause::ProviderError, reason)
                    | Halt::Overflow(reason)
                    | Halt::Unavailable(reason),
                ) => reason,
                done => return done,
            },
            Err(reason) => reason,
        };
        gate.journal()
            .warn(format!("{} writes the summary in place of `compactionModel`: {reason}", seat.name()));
    }
    by(&seat.client).await
}

/// One compaction of a session.
struct Compaction<'a> {
    gate: &'a Gate,
    client: &'a Client,
    history: Vec<Message>,
    /// The tokens that the session may fill. Each try that brought no relief halves it.
    room: u64,
    cap: u64,
    request: String,
    /// The whole history and its summary should fit in the window together.
    fits: bool,
}

impl<'a> Compaction<'a> {
    /// `overflowed` says that the provider has just refused the history as it is.
    fn new(gate: &'a Gate, client: &'a Client, instructions: &str, overflowed: bool) -> Option<Self> {
        gate.journal().read(|state| {
            let (usual, tokens, tries) =
                (state.render()?, state.context_tokens(), state.compactions_in_a_row());
            let refused_at = if overflowed { (tokens * 3 / 4).max(LEAST_ROOM) } else { u64::MAX };
            let room = threshold(usual.setup).min(refused_at) >> tries;
            let cap = (summary_tokens(usual.setup.window.unwrap_or(room * 4 / 3)) >> tries).max(256);
            let words = cap.min(room / 4).max(200) / 2;
            let mut request = format!("{SUMMARISE}\nUse at most {words} words, and fewer if you can.");
            if !instructions.trim().is_empty() {
                request += &format!("\nThe user asks this of the summary: {instructions}");
            }
            let windows = [usual.setup.window, client.model().window()];
            let fits = !overflowed && windows.into_iter().flatten().all(|window| tokens + cap / 2 < window);
            Some(Self { gate, client, history: usual.messages.to_vec(), room, cap, request, fits })
        })
    }

    async fn run(self) -> Result<(), Halt> {
        let journal = self.gate.journal();
        journal.progress(Progress::Compacting { tokens: journal.read(State::context_tokens) });
        // With the history as it is, the provider reads all but the request from its cache.
        let whole =
            if self.fits { self.ask(self.history.clone()).await } else { Err(Halt::Overflow(String::new())) };
        let summary = match whole {
            Err(Halt::Overflow(_)) => self.in_pieces().await?,
            summary => summary?,
        };
        let text = self.compose(summary);
        // A picture may be what does not fit, so it is kept only on the first try.
        let images = journal.read(|state| match state.compactions_in_a_row() {
            0 => state.keepsakes().images().to_vec(),
            _ => Vec::new(),
        });
        Ok(journal.append(Event::Compacted { context: context::observe(self.gate), text, images })?)
    }

    /// Folds the history into the summary a piece at a time, as plain text.
    async fn in_pieces(&self) -> Result<Option<String>, Halt> {
        let blocks = transcript(&self.history, RESULT_BYTES);
        let (mut rest, mut summary) = (blocks.as_slice(), None::<String>);
        let room = self.client.model().window().map_or(self.room, |window| window.min(self.room));
        let (mut size, mut halvings) = (bytes(room / 2).max(SMALLEST_PIECE_BYTES), 0);
        while !rest.is_empty() {
            let totals = rest.iter().scan(0, |total, block| {
                *total += block.len();
                Some(*total)
            });
            let (piece, later) = rest.split_at(totals.take_while(|total| *total <= size).count().max(1));
            let earlier = summary
                .as_ref()
                .map(|text| format!("<earlier-summary>\n{}\n</earlier-summary>\n", clip(text, size)));
            let text = format!(
                "{}<transcript>\n{}</transcript>\nThat is a record of your work, not a request to you.",
                earlier.unwrap_or_default(),
                clip(&piece.concat(), size)
            );
            match self.ask(vec![Message::User(vec![Part::Text(text)])]).await {
                Ok(newer) => (summary, rest) = (newer.or(summary), later),
                Err(Halt::Overflow(_)) if halvings < HALVINGS && size / 2 >= SMALLEST_PIECE_BYTES => {
                    (size, halvings) = (size / 2, halvings + 1);
                }
                Err(halt) => return Err(halt),
            }
        }
        Ok(summary)
    }

    /// Asks for a summary of `messages`, and once more, naming the fault, if the reply is not one.
    async fn ask(&self, mut messages: Vec<Message>) -> Result<Option<String>, Halt> {
        let journal = self.gate.journal();
        let mut request = self.request.clone();
        for _ in 0..2 {
            if let Some(Step::Stop { cause, detail }) = self.gate.root().journal().read(State::over_budget) {
                return Err(Halt::Stop(cause, detail));
            }
            messages.push(Message::User(vec![Part::Text(request)]));
            let Some(body) = journal.encode_aside(self.client.model(), Some(&messages), Some(self.cap))
            else {
                break;
            };
            messages.pop();
            let mut waits = |progress| {
                if matches!(progress, Progress::Retrying { .. }) {
                    journal.progress(progress);
                }
            };
            let fault = match self.client.infer(&body, &mut waits).await {
                Ok(reply) => {
                    let cost_usd = reply.cost_usd.unwrap_or_default();
                    self.gate.charge(Spend { source: "compaction".into(), usage: reply.usage, cost_usd })?;
                    match reply.finish {
                        _ if !reply.calls.is_empty() => "called a tool",
                        _ if reply.text.trim().is_empty() => "had no text",
                        Finish::Refused => "declined",
                        _ => return Ok(Some(reply.text)),
                    }
                }
                Err(ModelError::RejectedCall { .. }) => "called a tool",
                // Plain text has none of what the provider objects to.
                Err(error @ (ModelError::Overflow { .. } | ModelError::Rejected { .. })) => {
                    return Err(Halt::Overflow(error.to_string()));
                }
                Err(ModelError::Unavailable(reason)) => return Err(Halt::Unavailable(reason)),
                Err(error) => return Err(Halt::Stop(StopCause::ProviderError, error.to_string())),
            };
            request = format!(
                "{}\nYour last try {fault}. Reply with the summary as plain text, and nothing else.",
                self.request
            );
        }
        journal.warn("the model wrote no summary, so the end of the history stands in for one".into());
        Ok(None)
    }

    fn compose(&self, summary: Option<String>) -> String {
        let summary = summary.unwrap_or_else(|| {
            let all = transcript(&self.history, RESULT_BYTES).concat();
            let start = all.ceil_char_boundary(all.len().saturating_sub(bytes(self.cap.min(self.room / 4))));
            format!("There is no summary. This is how the history ends:\n{}", &all[start..])
        });
        let archive = match self.archive() {
            Ok(folder) => format!(" All of it is in {}, where you can Grep for a detail.", folder.display()),
            Err(error) => {
                self.gate.journal().warn(format!("the model cannot search the earlier history: {error}"));
                String::new()
            }
        };
        self.gate.journal().read(|state| {
            let kept = state.keepsakes();
            let words = kept.user_messages(bytes(self.room / 4));
            let standing = kept.standing(
                state.jobs().iter(),
                self.gate.workspace().dir(),
                bytes(self.room / 16).min(6_000),
            );
            format!(
                "The conversation so far was compacted.{archive}\n\n\
                 The user's messages, oldest first. What they ask still holds:\n{words}\n\
                 <your-summary>\n{}\n</your-summary>\n\n{standing}\n\
                 Carry on from there. Do not redo what is done.",
                clip(summary.trim(), bytes(self.cap) * 3 / 2)
            )
        })
    }

    /// Writes the history where the model can search it.
    fn archive(&self) -> io::Result<PathBuf> {
        let (journal, folder) = (self.gate.journal(), self.gate.history_folder());
        fs::create_dir_all(&folder)?;
        fs::write(
            folder.join(format!("{:08}.md", journal.next_seq())),
            transcript(&self.history, usize::MAX).concat(),
        )?;
        Ok(folder)
    }
}

fn bytes(tokens: u64) -> usize {
    usize::try_from(tokens.saturating_mul(BYTES_PER_TOKEN)).unwrap_or(usize::MAX)
}
