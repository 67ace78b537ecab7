//! A tour of a program, for its wiki: a script that is kept, and is played again without a model for as long as it holds.

use drover_flow::{Leash, Result};
use drover_protocol::Outcome;
use drover_tools::{Film, Frame};

use crate::demo::Script;
use crate::evidence::Record;
use crate::{Bench, one_line, recording, slides};

const MOST_STEPS: usize = 12;
/// How many scripts are asked for in one run.
const SCRIPTS: usize = 2;

/// Each file is a name and its bytes.
pub struct Tour {
    pub script: Script,
    /// One for each step.
    pub stills: Vec<(String, Vec<u8>)>,
    /// The stills as one moving picture, and then the asciicast if a terminal was used.
    pub recordings: Vec<(String, Vec<u8>)>,
}

impl Bench<'_> {
    /// Gives the tour, or why there is none. `play` lays the code out afresh, and `audit` gives a caption's faults.
    ///
    /// # Errors
    /// No answer holds, or the flow is halted.
    pub async fn tour(
        &self,
        mut kept: Option<Script>,
        play: impl AsyncFn(&Script) -> Result<(Film, Vec<(Outcome, String)>)>,
        audit: impl Fn(&str) -> Vec<String>,
    ) -> Result<std::result::Result<Tour, String>> {
        let accept = |script: &Script, _: &[Record]| {
            script.check(&self.role.dir, 0..=MOST_STEPS)?;
            let fault = script.captions().flat_map(&audit).next();
            fault.map_or(Ok(()), |fault| Err(format!("in a caption, {fault}.")))
        };
        kept.take_if(|script| accept(script, &[]).is_err());
        let (mut prompt, mut setback) = ("Write the tour.".to_owned(), String::new());
        for number in 0..SCRIPTS + usize::from(kept.is_some()) {
            let name = format!("tour {number}");
            let ask = async |leash: Leash<'_>| {
                (self.tell)("Trying the program, for a tour…");
                Ok(self.ask((&name, leash), (include_str!("prompts/guide.md"), &prompt), accept).await?.0)
            };
            let script = match kept.take() {
                Some(script) => script,
                None => self.flow.step(&name, ask).await?,
            };
            if script.captions().len() == 0 {
                return Ok(Err("the agent found nothing that it could run and show".into()));
            }
            let (film, results) = play(&script).await?;
            let Some(at) = results.iter().position(|(outcome, _)| *outcome != Outcome::Ok) else {
                return Ok(Ok(Tour::of(script, &film)));
            };
            setback = drover_flow::tail(&results[at].1, 1_000);
            prompt = format!(
                "Write the tour. This script does not play in a fresh checkout:\n\n{}\n\nCounting its setup and services, item {} gave:\n\n{setback}",
                serde_json::json!(script),
                at + 1
            );
        }
        Ok(Err(format!("no script played to its end. The last gave: {}", one_line(&setback))))
    }
}

impl Tour {
    fn of(script: Script, film: &Film) -> Self {
        let still = |(frame, number): (&Frame, u32)| match frame {
            Frame::Png(bytes) => (format!("{number:02}.png"), bytes.clone()),
            Frame::Screen(text) => (format!("{number:02}.svg"), slides::still(text).into()),
        };
        let mut recordings = vec![("tour.svg".into(), slides::show(&film.frames, script.captions()).into())];
        if !film.output.is_empty() {
            recordings.push(("tour.cast".into(), recording::asciicast(film, "A tour").into()));
        }
        Self { stills: film.frames.iter().zip(1..).map(still).collect(), recordings, script }
    }
}
