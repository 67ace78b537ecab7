//! `session export`: the conversation as Markdown, or as one HTML page that loads and runs nothing.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;

use drover_engine::{Journal, Saving, Stored};
use drover_protocol::{Call, CallInput, Event, Image, Outcome, StopCause};
use pulldown_cmark::{Event as Markup, Options, Parser, Tag, TagEnd, html};

use crate::args::ExportFormat;
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::terminal::{self, describe};

/// A piece of the transcript, in a form that belongs to neither format.
enum Block {
    Heading(String),
    User(String),
    /// The model's words, which are Markdown.
    Said(String),
    /// Something that a reader may skip: a title, and texts to show as they are.
    Detail(String, Vec<String>),
    Picture(Image),
}

pub(super) fn run(
    stored: &Stored,
    format: Option<ExportFormat>,
    output: Option<&Path>,
) -> Result<Exit, Failure> {
    let named_html = output
        .and_then(Path::extension)
        .is_some_and(|end| end.eq_ignore_ascii_case("html") || end.eq_ignore_ascii_case("htm"));
    let text = render(
        stored,
        format.unwrap_or(if named_html { ExportFormat::Html } else { ExportFormat::Markdown }),
    )?;
    match output {
        None => terminal::printed(terminal::print(&text)),
        Some(path) => std::fs::write(path, text)
            .map(|()| Exit::Done)
            .map_err(|error| Failure::runtime(format!("cannot write {}: {error}", path.display()))),
    }
}

pub(crate) fn render(stored: &Stored, format: ExportFormat) -> Result<String, Failure> {
    let blocks = || {
        let mut blocks = vec![Block::Heading(format!("drover session {}", stored.id))];
        collect(stored, &mut blocks).map(|()| blocks)
    };
    Ok(match format {
        ExportFormat::Atif => format!("{:#}\n", super::atif::of(stored)?),
        ExportFormat::Markdown => blocks()?.iter().map(markdown).collect(),
        ExportFormat::Html => {
            let journal =
                stored.open(&Place::for_looking(super::directory_of(stored)?)?.workspace, Saving::Off)?;
            blocks()?
                .iter()
                .fold(include_str!("page.html").to_owned(), |page, block| page + &to_html(block, &journal))
        }
    })
}

/// A session's blocks, followed by those of its subagents.
fn collect(stored: &Stored, blocks: &mut Vec<Block>) -> Result<(), Failure> {
    let mut open = HashMap::<String, Call>::new();
    stored.read_conversation(|entry| {
        let mut detail =
            |title: &str, text: &str| blocks.push(Block::Detail(title.into(), vec![text.into()]));
        match entry.event {
            Event::Noticed { text, .. } | Event::Briefed { text } => detail("drover told the model", &text),
            Event::Prepared { expansion, .. } if !expansion.is_empty() => {
                detail("The command stands for", &expansion)
            }
            Event::JobEnded { id, text, .. } if !text.is_empty() => detail(&format!("{id} ended"), &text),
            Event::Compacted { text, .. } => detail("The history was compacted", &text),
            Event::Stopped { cause, detail: why, .. } if cause != StopCause::Completed => {
                detail("The turn stopped", &why)
            }
            Event::Prompted(prompt) => {
                blocks.push(Block::User(prompt.text));
                blocks.extend(prompt.images.into_iter().map(Block::Picture));
            }
            Event::Replied { reply, .. } => {
                if !reply.reasoning.is_empty() {
                    detail("Reasoning", &reply.reasoning);
                }
                blocks.extend((!reply.text.trim().is_empty()).then(|| Block::Said(reply.text.clone())));
                open.extend(reply.calls.iter().map(|call| (call.id.clone(), call.clone())));
            }
            Event::CallEnded { id, outcome, text, images, .. } => {
                if let Some(call) = open.remove(&id) {
                    let title = describe(&call) + if outcome == Outcome::Ok { "" } else { " (failed)" };
                    let input = match call.input {
                        CallInput::Json(value) => format!("{value:#}"),
                        CallInput::Text(text) | CallInput::Broken(text) => text,
                    };
                    blocks.push(Block::Detail(title, vec![input, text]));
                    blocks.extend(images.into_iter().map(Block::Picture));
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    })?;
    stored.agents().iter().try_for_each(|agent| {
        blocks.push(Block::Heading(format!("Subagent {}", agent.id)));
        collect(agent, blocks)
    })
}

fn markdown(block: &Block) -> String {
    // Longer than any run of backticks inside, so that the text cannot close it.
    let ticks = |text: &str, least: usize| {
        "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
    };
    let fenced = |text: &String| format!("{0}\n{1}\n{0}\n\n", ticks(text, 3), text.trim_end());
    match block {
        Block::Heading(text) => format!("# {text}\n\n"),
        Block::User(text) => format!("## User\n\n{}## drover\n\n", fenced(text)),
        Block::Said(text) => format!("{}\n\n", text.trim()),
        Block::Detail(title, texts) => {
            format!("{0} {title} {0}\n\n{1}", ticks(title, 1), texts.iter().map(fenced).collect::<String>())
        }
        Block::Picture(_) => "(a picture)\n\n".into(),
    }
}

fn to_html(block: &Block, journal: &Journal) -> String {
    match block {
        Block::Heading(text) => format!("<h1>{}</h1>\n", escaped(text)),
        Block::User(text) => format!("<section class=\"user\"><p>{}</p></section>\n", escaped(text)),
        Block::Said(text) => format!("<section>{}</section>\n", rendered(text)),
        Block::Detail(title, texts) => {
            let body =
                texts.iter().fold(String::new(), |body, text| body + "<pre>" + &escaped(text) + "</pre>");
            format!("<details><summary>{}</summary>{body}</details>\n", escaped(title))
        }
        Block::Picture(image) => match journal
            .picture(image)
            .filter(|_| image.media_type.bytes().all(|b| b.is_ascii_alphabetic() || b == b'/'))
        {
            Some(data) => {
                format!("<img alt=\"a picture\" src=\"data:{};base64,{data}\">\n", image.media_type)
            }
            None => "<p>(a picture)</p>\n".into(),
        },
    }
}

fn escaped(text: &str) -> String {
    let mut out = String::new();
    html::push_html(&mut out, [Markup::Text(text.into())].into_iter());
    out
}

/// Markdown as HTML, in which raw HTML is text, pictures are not fetched, and only web links lead anywhere.
fn rendered(markdown: &str) -> String {
    let tame = |event| match event {
        Markup::Html(text) | Markup::InlineHtml(text) => Some(Markup::Text(text)),
        Markup::Start(Tag::Image { .. }) | Markup::End(TagEnd::Image) => None,
        Markup::Start(Tag::Link { link_type, dest_url, title, id }) => {
            let dest_url = if dest_url.starts_with("https://") || dest_url.starts_with("http://") {
                dest_url
            } else {
                "#".into()
            };
            Some(Markup::Start(Tag::Link { link_type, dest_url, title, id }))
        }
        event => Some(event),
    };
    let mut out = String::new();
    html::push_html(&mut out, Parser::new_ext(markdown, Options::ENABLE_TABLES).filter_map(tame));
    out
}
