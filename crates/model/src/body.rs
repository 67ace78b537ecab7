//! The bytes of a request, and the fingerprints that show whether it extends the one before.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use drover_protocol::{Image, PrefixPart, Request, ToolInput, ToolSpec};
use serde::Serialize;
use serde_json::Value;

use crate::history::{self, History, Turn};
use crate::model::Model;
use crate::profile::Profile;
use crate::wire::{Plan, Wire};

const CACHE_MARK: &[u8] = br#","cache_control":{"type":"ephemeral"}"#;
const CACHE_POINT: &[u8] = br#",{"cachePoint":{"type":"default"}}"#;
/// What Vertex takes in the body in place of a header.
const VERTEX_CLAUDE_VERSION: &str = "2026-10-21";
const BYTES_PER_TOKEN: u64 = 4;

/// A request, ready to send.
#[derive(Debug, Clone)]
pub struct Body {
    bytes: Bytes,
    layout: Layout,
    estimated_tokens: u64,
    pub(crate) cache_key: String,
    pub(crate) profile: &'static Profile,
    pub(crate) tools: Vec<Declared>,
    pub(crate) has_images: bool,
    pub(crate) has_native: bool,
}

/// What reading a reply needs to know of a declared tool.
#[derive(Debug, Clone)]
pub(crate) struct Declared {
    pub(crate) name: String,
    pub(crate) takes_text: bool,
}

/// A part of the body that a provider's cache depends on, in the order in which it does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Section {
    Model,
    Tools,
    System,
    Options,
    Messages,
}

const SECTIONS: [(Section, &str); 5] = [
    (Section::Model, "model"),
    (Section::Tools, "tools"),
    (Section::System, "system"),
    (Section::Options, "options"),
    (Section::Messages, "messages"),
];

#[derive(Debug, Clone, Default)]
struct Layout {
    spans: [Span; 5],
    /// The cache marks, in rising order.
    marks: Vec<Range<usize>>,
    /// The model, where the URL names it and the body does not.
    addressee: String,
}

/// Where a section starts, and where each of its items ends. What lies between them counts as part of it.
#[derive(Debug, Clone, Default)]
struct Span {
    start: usize,
    ends: Vec<usize>,
}

/// Builds the body for `model`. Equal arguments give equal bytes.
///
/// `images` gives an image's base64. Where it gives none, the model reads a short note.
pub fn encode(model: &Model, request: Request<'_>, images: &dyn Fn(&Image) -> Option<Arc<str>>) -> Body {
    encode_with(model, request, images, Extra::None)
}

/// What a request apart from the conversation asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extra<'a> {
    None,
    /// A tool that the provider runs itself. It is only for a set-up with no tools of its own.
    ServerTool(&'a Value),
    /// The log-probabilities of the reply's tokens, where the wire has them.
    Odds,
}

pub(crate) fn encode_with(
    model: &Model,
    request: Request<'_>,
    images: &dyn Fn(&Image) -> Option<Arc<str>>,
    extra: Extra<'_>,
) -> Body {
    let setup = request.setup;
    let profile = Profile::named(&setup.profile).unwrap_or_else(|| model.profile());
    let history = History::new(model, request.messages, images);
    let text_bytes =
        setup.system.len() + setup.tools.iter().map(tool_bytes).sum::<usize>() + history.text_bytes;
    let estimated_tokens = text_bytes as u64 / BYTES_PER_TOKEN;

    let extras = || model.extras().into_iter().flat_map(|extras| &extras.fields);
    let mut writer = Writer {
        bytes: Vec::with_capacity(text_bytes * 5 / 4 + 1024),
        layout: Layout::default(),
        replaced: extras().map(|(key, _)| key.clone()).collect(),
    };
    writer.bytes.push(b'{');
    if !model.is_named_in_url() {
        writer.field(Section::Model, "model", model.id());
        writer.loose_field("stream", true);
    } else {
        writer.layout.addressee = model.name().into();
        if model.wire() == Wire::Messages {
            writer.loose_field("anthropic_version", VERTEX_CLAUDE_VERSION);
            writer.loose_field("stream", true);
        }
    }
    let usual_cap = model.output_cap(profile, estimated_tokens);
    let output_cap = usual_cap.into_iter().chain(request.max_output_tokens).min();
    let plan = Plan {
        model,
        setup,
        history: &history,
        cache_key: request.cache_key,
        output_cap,
        usual_cap,
        odds: extra == Extra::Odds,
    };
    model.wire().write(&plan, &mut writer);
    if let Extra::ServerTool(tool) = extra {
        writer.field(Section::Tools, "tools", [tool]);
    }
    writer.replaced.clear();
    extras().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| writer.loose_field(key, value));
    writer.bytes.push(b'}');

    let declare = |tool: &ToolSpec| Declared {
        name: tool.name.clone(),
        takes_text: matches!(tool.input, ToolInput::Text { .. }),
    };
    Body {
        bytes: writer.bytes.into(),
        layout: writer.layout,
        estimated_tokens,
        cache_key: request.cache_key.to_owned(),
        profile,
        tools: setup.tools.iter().chain(&setup.deferred).map(declare).collect(),
        has_images: history.has_images,
        has_native: history.turns.iter().any(|turn| matches!(turn, Turn::Native(_))),
    }
}

fn tool_bytes(tool: &ToolSpec) -> usize {
    let schema = if let ToolInput::Json { schema } = &tool.input { history::text_bytes(schema) } else { 0 };
    tool.name.len() + tool.description.len() + schema
}

impl Body {
    /// The JSON that is sent.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// A rough count of the prompt's text. Reasoning and images are left out.
    pub fn estimated_tokens(&self) -> u64 {
        self.estimated_tokens
    }

    /// What [`Body::first_change`] needs to know of this body later.
    pub fn fingerprint(&self) -> Vec<PrefixPart> {
        let part = |(section, name): (Section, &str)| {
            let items = self.layout.spans[section as usize].ends.len();
            PrefixPart { name: name.to_owned(), items, digest: self.digest(section, items) }
        };
        SECTIONS.map(part).into()
    }

    /// The name of the first part that differs from the fingerprinted body. None when this body only adds
    /// messages to it, cache marks aside.
    pub fn first_change(&self, previous: &[PrefixPart]) -> Option<String> {
        SECTIONS.into_iter().find_map(|(section, name)| {
            let before = previous.iter().find(|part| part.name == name)?;
            let items = self.layout.spans[section as usize].ends.len();
            let counts = items == before.items || (section == Section::Messages && items > before.items);
            (!counts || self.digest(section, before.items) != before.digest).then(|| name.to_owned())
        })
    }

    pub(crate) fn shared_bytes(&self) -> Bytes {
        self.bytes.clone()
    }

    fn digest(&self, section: Section, items: usize) -> String {
        let span = &self.layout.spans[section as usize];
        let end = span.ends[..items].last().copied().unwrap_or(span.start);
        let mut hasher = blake3::Hasher::new();
        let mut from = span.start;
        if section == Section::Model {
            hasher.update(self.layout.addressee.as_bytes());
        }
        for mark in self.layout.marks.iter().filter(|mark| (span.start..end).contains(&mark.start)) {
            hasher.update(&self.bytes[from..mark.start]);
            from = mark.end;
        }
        // Every reply logs five of these, and they only have to tell accidents apart.
        hasher.update(&self.bytes[from..end]).finalize().to_hex()[..16].to_owned()
    }
}

/// Writes a JSON object field by field, and notes where the sections fall.
pub(crate) struct Writer {
    bytes: Vec<u8>,
    layout: Layout,
    /// The fields that the user's settings give, and that are left out here.
    replaced: Vec<String>,
}

impl Writer {
    /// A field that belongs to `section`.
    pub(crate) fn field(&mut self, section: Section, key: &str, value: impl Serialize) {
        if self.is_replaced(key) {
            return;
        }
        self.separate();
        let start = self.bytes.len();
        self.loose_field(key, value);
        self.note(section, start);
    }

    /// A field that no cache depends on. It must not come between the fields of a section.
    pub(crate) fn loose_field(&mut self, key: &str, value: impl Serialize) {
        if !self.is_replaced(key) {
            self.key(key);
            self.value(value);
        }
    }

    fn is_replaced(&self, key: &str) -> bool {
        self.replaced.iter().any(|replaced| replaced == key)
    }

    /// A field whose value is the list of what `items` writes with [`Writer::item`].
    pub(crate) fn list(&mut self, key: &str, items: impl FnOnce(&mut Self)) {
        self.key(key);
        self.bytes.push(b'[');
        items(self);
        self.bytes.push(b']');
    }

    /// An object within a list.
    pub(crate) fn object(&mut self, fields: impl FnOnce(&mut Self)) {
        self.separate();
        self.bytes.push(b'{');
        let replaced = std::mem::take(&mut self.replaced);
        fields(self);
        self.replaced = replaced;
        self.bytes.push(b'}');
    }

    /// A cache mark that is a block of its own, after the item that was just written.
    pub(crate) fn cache_point(&mut self) {
        self.layout.marks.push(self.bytes.len()..self.bytes.len() + CACHE_POINT.len());
        self.bytes.extend_from_slice(CACHE_POINT);
    }

    pub(crate) fn item(&mut self, section: Section, value: impl Serialize) {
        self.separate();
        let start = self.bytes.len();
        self.value(value);
        self.note(section, start);
    }

    /// The `tools` field, which some servers refuse when it is empty.
    pub(crate) fn tools<'a, T: Serialize>(
        &mut self,
        tools: impl IntoIterator<Item = &'a ToolSpec>,
        declare: impl Fn(&'a ToolSpec) -> T,
    ) {
        let mut tools = tools.into_iter().peekable();
        if tools.peek().is_some() {
            self.list("tools", |out| tools.for_each(|tool| out.item(Section::Tools, declare(tool))));
        }
    }

    /// Puts a cache mark on the last block of what was just written to `section`, which must end with its
    /// list of blocks.
    pub(crate) fn mark(&mut self, section: Section) {
        self.mark_before(section, b"}]");
    }

    /// Puts a cache mark on the block before the last, which must be text. Sessions that differ only in
    /// their task, as sibling subagents do, then share all that comes before it.
    pub(crate) fn mark_preamble(&mut self) {
        self.mark_before(Section::Messages, br#"},{"type":"text""#);
    }

    /// The quotes inside a JSON string are escaped, so the last `ending` is never part of one.
    fn mark_before(&mut self, section: Section, ending: &[u8]) {
        let Some(at) = self.bytes.windows(ending.len()).rposition(|here| here == ending) else { return };
        self.bytes.splice(at..at, CACHE_MARK.iter().copied());
        self.layout.marks.push(at..at + CACHE_MARK.len());
        if let Some(end) = self.layout.spans[section as usize].ends.last_mut() {
            *end = self.bytes.len();
        }
    }

    fn key(&mut self, key: &str) {
        self.separate();
        self.value(key);
        self.bytes.push(b':');
    }

    fn value(&mut self, value: impl Serialize) {
        serde_json::to_writer(&mut self.bytes, &value).expect("a body has only string keys");
    }

    fn separate(&mut self) {
        if !matches!(self.bytes.last(), Some(b'{' | b'[' | b',')) {
            self.bytes.push(b',');
        }
    }

    fn note(&mut self, section: Section, start: usize) {
        let span = &mut self.layout.spans[section as usize];
        if span.ends.is_empty() {
            span.start = start;
        }
        span.ends.push(self.bytes.len());
    }
}
