// The controls that every page shares: buttons, the top bar, dialogs and passing messages.

import { fill, h } from "./dom.js";
import { reason } from "./format.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */

const TOAST_MS = 6000;

/**
 * A button that is busy while its action runs, and says why if that fails.
 * @param {string} label
 * @param {() => unknown} action
 * @param {string} [classes] With `bare`, only its icon shows.
 * @param {import("./icons.js").Icon} [picture]
 */
export function button(label, action, classes = "", picture) {
  const onclick = async () => {
    if (own.ariaBusy) return;
    own.ariaBusy = "true";
    await attempt(action);
    own.ariaBusy = null;
  };
  const named = picture && { title: label, "aria-label": label };
  const own = h(
    "button",
    { type: "button", class: `button ${classes}`, onclick, ...named },
    picture && icon(picture),
    h("span", {}, label),
  );
  return own;
}

/** @param {() => unknown} action */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toast(reason(error));
  }
}

/**
 * @param {import("./dom.js").Attributes | string} attributes
 * @param {() => unknown} submit Its failure is shown in the form, which keeps what was typed.
 * @param {Child[]} children
 */
export function form(attributes, submit, ...children) {
  const fault = h("p", { class: "fault", role: "alert" });
  const own = h("form", attributes, ...children, fault);
  own.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (own.ariaBusy) return;
    own.ariaBusy = "true";
    fill(fault);
    try {
      await submit();
    } catch (error) {
      fill(fault, reason(error));
    }
    own.ariaBusy = null;
  });
  return own;
}

/** @param {string} message */
export function toast(message) {
  document.querySelector(".toast")?.remove();
  const own = h("div", { class: "toast", role: "alert" }, message);
  own.addEventListener("click", () => own.remove());
  (document.querySelector("dialog[open]") ?? document.body).append(own);
  setTimeout(() => own.remove(), TOAST_MS);
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function dialog(title, ...children) {
  const own = h("dialog", { "aria-label": title });
  own.addEventListener("close", () => own.remove());
  const header = h(
    "header",
    {},
    h("h2", {}, title),
    button("Close", () => own.close(), "bare", "cross"),
  );
  document.body.append(fill(own, h("div", "sheet", header, ...children)));
  own.addEventListener("mousedown", (event) => event.target === own && own.close());
  own.showModal();
  return own;
}

/**
 * The top of a page. On a narrow screen, it has the button that shows the sidebar.
 * @param {Child[]} children
 */
export function bar(...children) {
  const opener = button("Menu", () => document.body.classList.add("drawn"), "bare opener", "menu");
  return h("header", "bar", opener, ...children);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function field(label, control) {
  control.ariaLabel = label;
  return h("label", "field", h("span", {}, label), control);
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function blank(title, ...children) {
  return h("div", "blank", h("h2", {}, title), ...children);
}

/**
 * @param {string} text
 * @param {string} [classes]
 */
export function copier(text, classes = "bare") {
  const own = button("Copy", copy, classes, "copy");
  async function copy() {
    if (!navigator.clipboard) throw new Error("Over plain HTTP, a page may not copy. Select the text instead.");
    await navigator.clipboard.writeText(text);
    own.firstChild?.replaceWith(icon("check"));
    setTimeout(() => own.firstChild?.replaceWith(icon("copy")), 1500);
  }
  return own;
}

/**
 * A list whose choice leads to another address of the console.
 * @param {string} label
 * @param {{ value: string, label: string }[]} choices
 * @param {string} chosen
 * @param {(value: string) => string} address
 */
export function chooser(label, choices, chosen, address) {
  const options = choices.map(({ value, label }) => h("option", { value, selected: value === chosen }, label));
  const own = h("select", { "aria-label": label }, options);
  own.addEventListener("change", () => (location.hash = address(own.value)));
  return own;
}
