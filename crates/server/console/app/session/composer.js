// The box that a prompt is written in. What is typed outlives a reload, and stays until the daemon has taken it.

import { fill, h } from "../dom.js";
import { icon } from "../icons.js";
import { attempt, button, form } from "../widgets.js";

/**
 * @typedef {{ text: string, pictures: string[] }} Draft Its pictures are in base64.
 */

/** @type {Map<string, Draft>} The first prompts of new sessions, which wait for them to be ready. */
export const firstPrompts = new Map();

export class Composer {
  input = h("textarea", { rows: 1, "aria-label": "Prompt" });
  #shelf = h("div", "pictures");
  /** @type {string[]} */
  #pictures = [];
  #key;

  /**
   * @param {string} name What the draft is kept under.
   * @param {(draft: Draft) => Promise<unknown>} send
   * @param {import("../dom.js").Child[]} controls
   */
  constructor(name, send, ...controls) {
    const { input } = this;
    this.#key = `draft ${name}`;
    input.value = sessionStorage.getItem(this.#key) ?? "";
    const picker = h("input", { type: "file", accept: "image/*", multiple: true, hidden: true });
    const submit = async () => {
      const [text, pictures] = [input.value, this.#pictures];
      if (!text.trim() && !pictures.length) return input.focus();
      await send({ text, pictures });
      const since = input.value.startsWith(text) ? input.value.slice(text.length) : input.value;
      this.set({ text: since, pictures: this.#pictures.slice(pictures.length) });
    };
    const attach = button("Attach a picture", () => picker.click(), "bare", "picture");
    const sender = h("button", { class: "button primary bare", "aria-label": "Send", title: "Send" }, icon("send"));
    this.element = form(
      "composer",
      submit,
      this.#shelf,
      input,
      h("div", "controls", attach, picker, ...controls, sender),
    );

    picker.addEventListener("change", () => this.#attach(picker.files).then(() => (picker.value = "")));
    input.addEventListener("paste", (event) => this.#attach(event.clipboardData?.files));
    input.addEventListener("input", () => this.#keep());
    input.addEventListener("keydown", (event) => {
      // A touch keyboard has no Shift-Enter, so there Enter starts a line.
      const sends = event.ctrlKey || event.metaKey || (!event.shiftKey && matchMedia("(pointer: fine)").matches);
      if (event.key !== "Enter" || event.isComposing || !sends) return;
      event.preventDefault();
      this.element.requestSubmit();
    });
    requestAnimationFrame(() => this.#keep());
  }

  /** @param {Draft} draft */
  set({ text, pictures }) {
    [this.input.value, this.#pictures] = [text, pictures];
    const thumbnail = (/** @type {string} */ picture, /** @type {number} */ at) => {
      const onclick = () => this.set({ text: this.input.value, pictures: pictures.toSpliced(at, 1) });
      // A browser tells a picture's format from its bytes.
      return h(
        "button",
        { type: "button", title: "Remove", onclick },
        h("img", { src: `data:image/png;base64,${picture}`, alt: "Remove this picture" }),
      );
    };
    fill(this.#shelf, pictures.map(thumbnail));
    this.#keep();
  }

  #keep() {
    const { input } = this;
    input.style.height = "auto";
    input.style.height = `${input.scrollHeight}px`;
    try {
      sessionStorage.setItem(this.#key, input.value);
    } catch {
      sessionStorage.removeItem(this.#key);
    }
  }

  /** @param {FileList | null} [files] */
  #attach(files) {
    const chosen = [...(files ?? [])].filter(({ type }) => type.startsWith("image/"));
    return attempt(async () => {
      const more = await Promise.all(chosen.map(base64));
      if (more.length) this.set({ text: this.input.value, pictures: [...this.#pictures, ...more] });
    });
  }
}

/**
 * @param {File} file
 * @returns {Promise<string>}
 */
function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).replace(/^[^,]*,?/, ""));
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}
