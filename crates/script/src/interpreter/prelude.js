// Defines a script's globals, and returns the functions with which the event loop drives them.
//
// Queued calls and timers are kept here rather than in Rust, so that they count against the memory limit.
(native, show) => {
  const { stringify } = JSON;

  const text = (value) => (typeof value === "string" ? value : show(value)).toWellFormed();
  const log = (...values) => {
    if (typeof values[0] === "string" && values.length > 1) {
      const format = values.shift();
      values.unshift(format.replace(/%[sdifoOj]/g, (mark) => (values.length ? text(values.shift()) : mark)));
    }
    native.print(values.map(text).join(" ") + "\n");
  };

  const calls = new Map();
  let made = 0;
  let started = 0;
  const tool = (name) => (input) => {
    native.countCall();
    // Made now, while the stack still shows the line of the call.
    const error = new Error();
    const json = stringify(input ?? {}) ?? "{}";
    return new Promise((resolve, reject) => {
      calls.set(++made, { id: made, name: name.toWellFormed(), json, error, resolve, reject });
    });
  };
  const take = (id) => {
    const call = calls.get(id);
    calls.delete(id);
    return call;
  };
  // The language itself looks for these on any object.
  const probes = ["then", "toJSON"];
  const tools = new Proxy(Object.fromEntries(native.toolNames.map((name) => [name, tool(name)])), {
    get: (known, name) =>
      name in known || typeof name !== "string" || probes.includes(name) ? known[name] : tool(name),
  });

  // Sorted by when they are due.
  const timers = [];
  let lastTimer = 0;
  const schedule = (timer) => {
    timer.due = native.now() + timer.delay;
    timers.splice(timers.findLastIndex((other) => other.due <= timer.due) + 1, 0, timer);
    return timer.id;
  };
  const setTimer = (repeats) => (callback, delay, ...args) => {
    if (typeof callback !== "function") throw new TypeError("a timer needs a function to call");
    return schedule({ id: ++lastTimer, callback, args, repeats, delay: Math.max(Number(delay) || 0, 0) });
  };
  const clearTimer = (id) => {
    const index = timers.findIndex((timer) => timer.id === id);
    if (index >= 0) timers.splice(index, 1);
  };

  const refuse = (name) => () => {
    throw new ReferenceError(`${name} is not available: ${native.onlyTools}`);
  };

  Object.assign(globalThis, {
    tools,
    inputs: native.inputs,
    console: { log, error: log, warn: log, info: log, debug: log, dir: (value) => log(value), table: (rows) => log(rows) },
    setTimeout: setTimer(false),
    setInterval: setTimer(true),
    clearTimeout: clearTimer,
    clearInterval: clearTimer,
    require: refuse("require"),
    fetch: refuse("fetch"),
    process: new Proxy({}, { get: refuse("process") }),
  });

  return {
    show,
    async main(script) {
      const value = await script();
      if (value !== undefined) log(value);
    },
    nextCall: () => (started < made ? calls.get(++started) : undefined),
    resolve(id, value) {
      take(id).resolve(value);
    },
    reject(id, message) {
      const { error, name, reject } = take(id);
      Object.defineProperty(error, "message", { value: message, writable: true, configurable: true });
      reject(Object.defineProperty(error, "tool", { value: name }));
    },
    nextTimer: () => (timers.length ? timers[0].due - native.now() : undefined),
    fireTimer() {
      const timer = timers.shift();
      if (timer.repeats) schedule(timer);
      timer.callback.apply(undefined, timer.args);
    },
  };
};
