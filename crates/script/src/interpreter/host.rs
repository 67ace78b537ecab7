//! What QuickJS calls back into: output, the limits, and the record of unhandled rejections.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use rquickjs::context::EvalOptions;
use rquickjs::{Ctx, Exception, Function, Object, Persistent, Runtime, Value, qjs};

use super::explain::ONLY_TOOLS;
use super::{CANCELLED, Event, Link, out_of_memory, out_of_time};
use crate::{MAX_OUTPUT_BYTES, Script};

type Kept = Persistent<Value<'static>>;

pub(super) struct Host {
    pub(super) link: Link,
    /// Why the script must end. The script cannot catch this or take it back.
    halt: OnceCell<String>,
    printed: Cell<usize>,
    calls: Cell<usize>,
    rejections: Cell<usize>,
    /// Rejected promises without a handler, with their order and their reasons.
    unhandled: RefCell<HashMap<Kept, (usize, Kept)>>,
}

impl Host {
    pub(super) fn new(link: Link) -> Self {
        Self {
            link,
            halt: OnceCell::new(),
            printed: Cell::new(0),
            calls: Cell::new(0),
            rejections: Cell::new(0),
            unhandled: RefCell::default(),
        }
    }

    /// Blocks while the caller is behind. A caller that has left has also cancelled `stop`.
    pub(super) fn send(&self, event: Event) {
        drop(self.link.computing.pause_for(|| self.link.events.blocking_send(event)));
    }

    pub(super) fn halted(&self) -> Option<String> {
        if self.link.stop.is_cancelled() {
            self.halt.get_or_init(|| CANCELLED.into());
        } else if self.link.computing.elapsed() > self.link.limits.compute {
            self.halt.get_or_init(|| out_of_time(&self.link.limits));
        }
        self.halt.get().cloned()
    }

    pub(super) fn watch(self: &Rc<Self>, runtime: &Runtime) {
        let host = Rc::clone(self);
        runtime.set_interrupt_handler(Some(Box::new(move || host.halted().is_some())));
        let host = Rc::clone(self);
        runtime.set_host_promise_rejection_tracker(Some(Box::new(move |ctx, promise, reason, handled| {
            if reason.is_uncatchable_error() {
                // Only an interrupt or a lack of memory gives such an error.
                host.halt.get_or_init(|| out_of_memory(&host.link.limits));
                forbid_calls(&ctx);
            }
            let promise = Persistent::save(&ctx, promise);
            if handled {
                host.unhandled.borrow_mut().remove(&promise);
            } else {
                let order = host.rejections.replace(host.rejections.get() + 1);
                host.unhandled.borrow_mut().insert(promise, (order, Persistent::save(&ctx, reason)));
            }
        })));
    }

    /// QuickJS aborts the process if a value outlives its runtime.
    pub(super) fn unwatch(&self, runtime: &Runtime) {
        runtime.set_host_promise_rejection_tracker(None);
        self.unhandled.borrow_mut().clear();
    }

    pub(super) fn first_unhandled<'js>(&self, ctx: &Ctx<'js>) -> Option<Value<'js>> {
        self.unhandled.borrow().values().min_by_key(|(order, _)| order)?.1.clone().restore(ctx).ok()
    }

    /// Defines the script's globals, and returns the functions with which the event loop drives them.
    pub(super) fn install<'js>(
        self: &Rc<Self>,
        ctx: &Ctx<'js>,
        script: &Script,
        tool_names: &[String],
    ) -> rquickjs::Result<Object<'js>> {
        let (printer, counter, start) = (Rc::clone(self), Rc::clone(self), Instant::now());
        let native = Object::new(ctx.clone())?;
        native.set(
            "print",
            Function::new(ctx.clone(), move |ctx: Ctx, text: String| printer.print(&ctx, text))?,
        )?;
        native.set("countCall", Function::new(ctx.clone(), move |ctx: Ctx| counter.count_call(&ctx))?)?;
        native.set("now", Function::new(ctx.clone(), move || start.elapsed().as_secs_f64() * 1e3)?)?;
        native.set("onlyTools", ONLY_TOOLS)?;
        native.set("toolNames", tool_names)?;
        native.set("inputs", ctx.json_parse(serde_json::json!(script.inputs).to_string())?)?;

        let load = |source: &str| {
            let mut options = EvalOptions::default();
            options.filename = Some("drover".into());
            ctx.eval_with_options::<Function, _>(source, options)
        };
        load(include_str!("prelude.js"))?.call((native, load(include_str!("show.js"))?))
    }

    fn print(&self, ctx: &Ctx, text: String) -> rquickjs::Result<()> {
        self.printed.set(self.printed.get().saturating_add(text.len()));
        if self.printed.get() > MAX_OUTPUT_BYTES {
            self.halt.get_or_init(|| format!("the script printed more than {} MB", MAX_OUTPUT_BYTES >> 20));
        }
        self.proceed(ctx)?;
        self.send(Event::Print(text));
        Ok(())
    }

    fn count_call(&self, ctx: &Ctx) -> rquickjs::Result<()> {
        let limit = self.link.limits.max_calls;
        if self.calls.replace(self.calls.get() + 1) >= limit {
            self.halt.get_or_init(|| format!("the script made more than {limit} tool calls"));
        }
        self.proceed(ctx)
    }

    fn proceed(&self, ctx: &Ctx) -> rquickjs::Result<()> {
        self.halt.get().map_or(Ok(()), |reason| Err(Exception::throw_message(ctx, reason)))
    }
}

/// `new Promise` turns an interrupt in its executor into a rejection, so a loop around it would never end.
/// With no stack left, no executor is entered again and the next interrupt lands in the loop itself.
fn forbid_calls(ctx: &Ctx) {
    // SAFETY: `ctx` keeps its runtime alive, and this thread holds the runtime's lock, which is also why
    // the safe setter cannot be used. The call only stores a number.
    unsafe { qjs::JS_SetMaxStackSize(qjs::JS_GetRuntime(ctx.as_raw().as_ptr()), 1) }
}
