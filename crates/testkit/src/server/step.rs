//! What the scripted server does with one request.

use std::time::Duration;

use serde_json::Value;

/// One answer of the scripted server. Replies are written in whichever wire format was asked for.
#[derive(Debug, Clone)]
pub struct Step {
    pub(super) answer: Answer,
    pub(super) delivery: Delivery,
}

#[derive(Debug, Clone)]
pub(super) enum Answer {
    Reply(Reply),
    Http { status: u16, headers: Vec<(String, String)>, body: String },
    Raw(Vec<u8>),
    Silence,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Delivery {
    pub(super) cut: bool,
    pub(super) bytewise: bool,
    pub(super) held_open: bool,
    pub(super) keepalives: Duration,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Reply {
    pub(super) reasoning: String,
    pub(super) text: String,
    pub(super) calls: Vec<Call>,
    pub(super) ending: Ending,
    /// Input and output tokens.
    pub(super) usage: Option<(u64, u64)>,
    /// The likeliest tokens in place of the text, with their probabilities.
    pub(super) odds: Vec<(String, f64)>,
}

#[derive(Debug, Clone)]
pub(super) struct Call {
    pub(super) name: String,
    pub(super) input: String,
    pub(super) freeform: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Ending {
    #[default]
    Complete,
    OutputLimit,
    Refusal,
}

impl Step {
    /// A reply with nothing in it.
    pub fn empty() -> Self {
        Self::new(Answer::Reply(Reply::default()))
    }

    /// An answer in words.
    pub fn text(text: impl Into<String>) -> Self {
        Self::empty().with_text(text)
    }

    /// One tool call.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::calls([(name, arguments)])
    }

    /// Several tool calls in one reply.
    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let add = |step: Self, (name, input): (&str, Value)| step.and_call(name, input.to_string(), false);
        calls.into_iter().fold(Self::empty(), add)
    }

    /// A call whose arguments are sent as given, valid JSON or not.
    pub fn raw_call(name: &str, arguments: impl Into<String>) -> Self {
        Self::empty().and_call(name, arguments.into(), false)
    }

    /// A custom tool call. Only Responses has these; the other wires get `{"input": text}`.
    pub fn freeform(name: &str, text: impl Into<String>) -> Self {
        Self::empty().and_call(name, text.into(), true)
    }

    /// The model declines.
    pub fn refusal(text: impl Into<String>) -> Self {
        Self::text(text).edit(|reply| reply.ending = Ending::Refusal)
    }

    /// A plain HTTP response. The body is text or JSON.
    pub fn http(status: u16, headers: &[(&str, &str)], body: impl ToString) -> Self {
        let headers = headers.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        Self::new(Answer::Http { status, headers, body: body.to_string() })
    }

    /// An event stream of exactly these bytes.
    pub fn sse(bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(Answer::Raw(bytes.into()))
    }

    /// Nothing at all, until the client hangs up.
    pub fn silence() -> Self {
        Self::new(Answer::Silence)
    }

    /// Says this before the calls.
    pub fn with_text(self, text: impl Into<String>) -> Self {
        self.edit(|reply| reply.text = text.into())
    }

    /// Reasons first: signed on Messages, encrypted on Responses, as `reasoning_content` on Chat.
    pub fn with_reasoning(self, text: impl Into<String>) -> Self {
        self.edit(|reply| reply.reasoning = text.into())
    }

    /// Reports these token counts, in place of a quarter of the request's bytes and 20.
    pub fn with_usage(self, input: u64, output: u64) -> Self {
        self.edit(|reply| reply.usage = Some((input, output)))
    }

    /// Makes the text one token, drawn from these. The wires that have log-probabilities send them if asked.
    pub fn with_odds(self, odds: &[(&str, f64)]) -> Self {
        self.edit(|reply| reply.odds = odds.iter().map(|&(token, chance)| (token.into(), chance)).collect())
    }

    /// Ends the reply at the output limit. On Responses its last item is marked incomplete, unless that
    /// is a function call with whole JSON.
    pub fn at_output_limit(self) -> Self {
        self.edit(|reply| reply.ending = Ending::OutputLimit)
    }

    /// Closes the socket in the middle of the last text or call.
    pub fn cut(mut self) -> Self {
        self.delivery.cut = true;
        self
    }

    /// Sends the stream a byte at a time.
    pub fn bytewise(mut self) -> Self {
        self.delivery.bytewise = true;
        self
    }

    /// Never ends the HTTP response. With [`Step::cut`], the server goes silent in mid reply.
    pub fn held_open(mut self) -> Self {
        self.delivery.held_open = true;
        self
    }

    /// Sends only comments, one every 10 ms, for this long before the stream.
    pub fn after_keepalives(mut self, duration: Duration) -> Self {
        self.delivery.keepalives = duration;
        self
    }

    fn new(answer: Answer) -> Self {
        Self { answer, delivery: Delivery::default() }
    }

    fn and_call(self, name: &str, input: String, freeform: bool) -> Self {
        self.edit(|reply| reply.calls.push(Call { name: name.to_owned(), input, freeform }))
    }

    fn edit(mut self, change: impl FnOnce(&mut Reply)) -> Self {
        match &mut self.answer {
            Answer::Reply(reply) => change(reply),
            other => panic!("only a reply has text, calls and usage, not {other:?}"),
        }
        self
    }
}
