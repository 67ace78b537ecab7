//! The interface's loop: draw, sleep until something happens, and hand it to the [`App`].

use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_current_process_group};

use crate::app::{App, Errand};
use crate::terminal::input::{ASK_BACKGROUND, Decoder, Input};
use crate::terminal::screen::{Frame, Screen};
use crate::terminal::{desktop, modes};
use crate::text::Ink;
use crate::{Mailbox, Options};

/// A stream is drawn no more often than this. A key is drawn at once.
const FRAME: Duration = Duration::from_millis(16);
/// How long a stop may take to reach this thread. With no job control it never does.
const STOP_PATIENCE: Duration = Duration::from_millis(250);
/// How long a terminal at the end of a slow link may take to answer a question.
const ANSWER_PATIENCE: Duration = Duration::from_millis(400);

/// Why the interface ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The user quit, or the server went away.
    Closed,
    /// A signal came, or the terminal went away.
    Signalled,
}

/// Runs on this thread until it is over, and leaves the terminal as it found it.
///
/// # Errors
/// The terminal cannot be set up or written to.
pub fn run(options: Options, mailbox: &Mailbox) -> io::Result<Ending> {
    let _guard = modes::Guard::new()?;
    // The Linux console would print the question.
    let mut asked = std::env::var("TERM").is_ok_and(|term| term != "linux").then(Instant::now);
    if asked.is_some() {
        modes::write(ASK_BACKGROUND)?;
    }
    let mut app = App::new(options);
    let (mut screen, mut decoder) = (Screen::new(app.theme()), Decoder::default());
    let ending = loop {
        if mailbox.continued() {
            modes::enter()?;
            screen.start_afresh();
        }
        draw(&mut app, &mut screen)?;
        let drawn = Instant::now();

        let mut has_input = mailbox.wait(app.next_change());
        while !has_input && drawn.elapsed() < FRAME {
            has_input = mailbox.wait(Some(FRAME.saturating_sub(drawn.elapsed())));
        }
        let is_deserted = mailbox.is_deserted();
        mailbox.messages().for_each(|message| app.receive(message));
        let inputs = if has_input { decoder.read() } else { Some(Vec::new()) };
        let Some(inputs) = inputs.filter(|_| !mailbox.told_to_end()) else { break Ending::Signalled };
        asked.take_if(|_| inputs.iter().any(is_background));
        inputs.into_iter().for_each(|input| app.handle(input));

        match app.errand.take() {
            Some(Errand::Quit) => break Ending::Closed,
            _ if is_deserted => break Ending::Closed,
            Some(Errand::Wipe) => screen.wipe()?,
            Some(errand) => step_aside(&errand, &mut app, &mut screen, mailbox)?,
            None => {}
        }
    };
    // After a hang-up there is nowhere to draw.
    let _ = screen.draw(&app.farewell(), Frame::default());
    // An answer that came after the exit would be typed into the shell.
    while let Some(left) = asked.and_then(|asked| ANSWER_PATIENCE.checked_sub(asked.elapsed())) {
        asked.take_if(|_| {
            mailbox.wait(Some(left)) && decoder.read().is_none_or(|inputs| inputs.iter().any(is_background))
        });
    }
    Ok(ending)
}

fn is_background(input: &Input) -> bool {
    matches!(input, Input::Background(_))
}

fn draw(app: &mut App, screen: &mut Screen) -> io::Result<()> {
    (app.width, app.height) = screen.measure();
    screen.set_theme(app.theme());
    app.settle();
    match app.page() {
        Some(page) => screen.draw_page(page),
        None => screen.draw(&app.printed(), app.frame()),
    }
}

/// Gives the terminal to the shell or to an editor, and takes it back.
fn step_aside(errand: &Errand, app: &mut App, screen: &mut Screen, mailbox: &Mailbox) -> io::Result<()> {
    screen.draw(&[], Frame::default())?;
    modes::leave();
    let done = match errand {
        Errand::EditDraft => {
            let draft = app.composer.unfolded(app.composer.editor.text());
            desktop::edit_text(&draft).map(|edited| app.composer.editor.set(&edited))
        }
        Errand::EditFile { path, reload } => {
            let before = std::fs::read(path).ok();
            let edited = desktop::edit_file(path);
            if *reload && std::fs::read(path).ok() != before {
                app.reload();
            }
            edited
        }
        _ => suspend(mailbox),
    };
    if let Err(error) = done {
        app.conversation.note(Ink::Bad, error.to_string());
    }
    // A Ctrl+C in the editor reached drover too, and was not meant for it.
    if !matches!(errand, Errand::Suspend) {
        mailbox.told_to_end();
    }
    screen.start_afresh();
    modes::enter()
}

fn suspend(mailbox: &Mailbox) -> io::Result<()> {
    kill_current_process_group(Signal::TSTP)?;
    let began = Instant::now();
    while !mailbox.continued() && began.elapsed() < STOP_PATIENCE {
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
