//! A conversation made fit for one model: no empty turns, valid call ids, and only its own native blocks.
//!
//! Each turn depends only on the messages up to it, so a longer history starts with the same turns.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use drover_protocol::{Call, CallInput, Image, Message, Part, Reply, ToolResult, ToolSpec};
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::model::Model;
use crate::wire::{legal_name, list};

const NO_OUTPUT: &str = "(no output)";
const NO_IMAGE: &str = "[An image was here. It cannot be shown to you.]";

pub(crate) type Images<'a> = &'a dyn Fn(&Image) -> Option<Arc<str>>;

pub(crate) enum Turn<'a> {
    User(Vec<Piece<'a>>),
    /// A reply in the model's own blocks.
    Native(Cow<'a, [Value]>),
    /// A reply that another model wrote, or that lost its blocks. One of the two is not empty.
    Rebuilt {
        text: &'a str,
        calls: Vec<PastCall<'a>>,
    },
    Results(Vec<Answer<'a>>),
}

/// Never blank.
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Image(Picture<'a>),
}

/// Serialises as a data URL.
pub(crate) struct Picture<'a> {
    pub(crate) media_type: &'a str,
    pub(crate) base64: Arc<str>,
}

pub(crate) struct PastCall<'a> {
    pub(crate) id: Cow<'a, str>,
    pub(crate) name: Cow<'a, str>,
    pub(crate) input: Arguments<'a>,
}

/// Serialises as a JSON object, whatever the call's input was.
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub(crate) enum Arguments<'a> {
    Object(&'a Value),
    Text { input: &'a str },
    Empty {},
}

pub(crate) struct Answer<'a> {
    pub(crate) id: Cow<'a, str>,
    /// Starts with text.
    pub(crate) pieces: Vec<Piece<'a>>,
    pub(crate) is_error: bool,
    /// Tools for the wire to add. Empty where it cannot, since the text describes them then.
    pub(crate) revealed: &'a [ToolSpec],
}

pub(crate) struct History<'a> {
    pub(crate) turns: Vec<Turn<'a>>,
    /// The size of its text, without reasoning and images.
    pub(crate) text_bytes: usize,
    pub(crate) has_images: bool,
    late_tools: bool,
}

impl<'a> History<'a> {
    pub(crate) fn new(model: &Model, messages: &'a [Message], images: Images<'_>) -> Self {
        let mut history = Self {
            turns: Vec::with_capacity(messages.len()),
            text_bytes: 0,
            has_images: false,
            late_tools: model.takes_late_tools(),
        };
        let images: Images<'_> = if model.accepts_images() { images } else { &|_| None };
        let mut used_ids = HashSet::new();
        let mut open_ids = Vec::new();
        for message in messages {
            let turn = match message {
                Message::User(parts) => history.user(parts, images),
                Message::Assistant(reply) => {
                    let native = reply.model == model.name() && !reply.native.is_empty();
                    let fits = |call: &Call| native || is_portable(&call.id, model.dialect.short_ids);
                    open_ids =
                        reply.calls.iter().map(|call| claim(&mut used_ids, call, fits(call))).collect();
                    history.reply(reply, native, &open_ids)
                }
                Message::Results(results) => {
                    let answers = open_ids.drain(..).zip(results);
                    let answers: Vec<_> =
                        answers.map(|(id, result)| history.answer(id, result, images)).collect();
                    (!answers.is_empty()).then_some(Turn::Results(answers))
                }
            };
            history.turns.extend(turn);
        }
        history
    }

    /// The turns that get a cache mark: where this request ends, and where the one before it did. A provider
    /// looks only so many blocks back from a mark.
    pub(crate) fn cache_points(&self) -> [Option<usize>; 2] {
        let last_asked = |turns: &[Turn<'_>]| turns.iter().rposition(|turn| !turn.is_reply());
        let last_reply = self.turns.iter().rposition(Turn::is_reply).unwrap_or(0);
        [last_asked(&self.turns[..last_reply]), last_asked(&self.turns)]
    }

    fn user(&mut self, parts: &'a [Part], images: Images<'_>) -> Option<Turn<'a>> {
        let piece = |part: &'a Part| match part {
            Part::Text(text) => (!text.trim().is_empty()).then(|| self.text(text)),
            Part::Image(image) => Some(self.image(image, images)),
        };
        let pieces: Vec<_> = parts.iter().filter_map(piece).collect();
        (!pieces.is_empty()).then_some(Turn::User(pieces))
    }

    fn reply(&mut self, reply: &'a Reply, native: bool, ids: &[Cow<'a, str>]) -> Option<Turn<'a>> {
        let inputs = reply.calls.iter().map(|call| Arguments::of(&call.input));
        self.text_bytes += reply.text.len() + inputs.clone().map(Arguments::text_bytes).sum::<usize>();
        if native {
            return Some(Turn::Native(with_ids(reply, ids)));
        }
        let text = if reply.text.trim().is_empty() { "" } else { reply.text.as_str() };
        let calls = reply.calls.iter().zip(ids).zip(inputs);
        let calls: Vec<_> = calls
            .map(|((call, id), input)| PastCall { id: id.clone(), name: legal_name(&call.name), input })
            .collect();
        (!text.is_empty() || !calls.is_empty()).then_some(Turn::Rebuilt { text, calls })
    }

    fn answer(&mut self, id: Cow<'a, str>, result: &'a ToolResult, images: Images<'_>) -> Answer<'a> {
        let mut pieces =
            vec![self.text(if result.text.trim().is_empty() { NO_OUTPUT } else { &result.text })];
        pieces.extend(result.images.iter().map(|image| self.image(image, images)));
        let revealed = if self.late_tools { result.revealed.as_slice() } else { &[] };
        Answer { id, pieces, is_error: result.is_error, revealed }
    }

    fn text(&mut self, text: &'a str) -> Piece<'a> {
        self.text_bytes += text.len();
        Piece::Text(text)
    }

    fn image(&mut self, image: &'a Image, images: Images<'_>) -> Piece<'a> {
        let Some(base64) = images(image) else { return self.text(NO_IMAGE) };
        self.has_images = true;
        Piece::Image(Picture { media_type: &image.media_type, base64 })
    }
}

impl Turn<'_> {
    pub(crate) fn is_reply(&self) -> bool {
        matches!(self, Self::Native(_) | Self::Rebuilt { .. })
    }
}

impl Piece<'_> {
    pub(crate) fn is_image(&self) -> bool {
        matches!(self, Self::Image(_))
    }

    /// The text of the pieces as one string.
    pub(crate) fn joined<'a>(pieces: &[Piece<'a>]) -> Cow<'a, str> {
        let text = |piece: &Piece<'a>| if let Piece::Text(text) = piece { Some(*text) } else { None };
        match pieces {
            [Piece::Text(only)] => Cow::Borrowed(only),
            _ => Cow::Owned(pieces.iter().filter_map(text).collect::<Vec<_>>().join("\n\n")),
        }
    }
}

impl Serialize for Picture<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("data:{};base64,{}", self.media_type, self.base64))
    }
}

impl<'a> Arguments<'a> {
    fn of(input: &'a CallInput) -> Self {
        match input {
            CallInput::Json(value) if value.is_object() => Self::Object(value),
            CallInput::Text(input) => Self::Text { input },
            CallInput::Json(_) | CallInput::Broken(_) => Self::Empty {},
        }
    }

    /// For the wires that carry JSON inside a string.
    pub(crate) fn to_json(self) -> String {
        serde_json::to_string(&self).expect("JSON values always serialise")
    }

    fn text_bytes(self) -> usize {
        match self {
            Self::Object(value) => text_bytes(value),
            Self::Text { input } => input.len(),
            Self::Empty {} => 0,
        }
    }
}

/// About the length of a value as JSON, without writing it.
pub(crate) fn text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Object(fields) => fields.iter().map(|(key, value)| key.len() + 4 + text_bytes(value)).sum(),
        Value::Array(_) => list(value).iter().map(text_bytes).sum(),
        _ => 4,
    }
}

fn is_portable(id: &str, short: bool) -> bool {
    if short {
        return id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    }
    id.len() <= 40 && legal_name(id) == id
}

/// The call's own id if it fits and is new, else one that every server takes.
fn claim<'a>(used: &mut HashSet<Cow<'a, str>>, call: &'a Call, fits: bool) -> Cow<'a, str> {
    let own = fits.then_some(Cow::Borrowed(call.id.as_str()));
    let made = (used.len()..).map(|number| Cow::Owned(format!("c{number:08}")));
    own.into_iter().chain(made).find(|id| used.insert(id.clone())).expect("the numbers do not run out")
}

/// The native blocks, copied only if a server gave a call an id that it had used before.
fn with_ids<'a>(reply: &'a Reply, ids: &[Cow<'_, str>]) -> Cow<'a, [Value]> {
    let mut native = Cow::Borrowed(reply.native.as_slice());
    // Last first, so that an id given to one call is not then mistaken for a later call's own.
    for (call, id) in reply.calls.iter().zip(ids).rev().filter(|(call, id)| call.id != **id) {
        let rename = |node: &mut Value| {
            let node = if node.get("toolUse").is_some() { &mut node["toolUse"] } else { node };
            let field =
                ["call_id", "toolUseId"].into_iter().find(|field| node.get(field).is_some()).unwrap_or("id");
            if node[field] == call.id {
                node[field] = id.as_ref().into();
            }
        };
        for block in native.to_mut() {
            match block.get_mut("tool_calls").and_then(Value::as_array_mut) {
                Some(calls) => calls.iter_mut().for_each(rename),
                None => rename(block),
            }
        }
    }
    native
}
