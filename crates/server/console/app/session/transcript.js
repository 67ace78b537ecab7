// Draws a conversation, redrawing only what has changed, and stays at its end unless the user scrolls away.

import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { icon } from "../icons.js";
import { markdown } from "../markdown.js";
import { button } from "../widgets.js";
import { drawCall } from "./call.js";

/** @import { Conversation, Item } from "./fold.js" */

/** How many items are drawn when a long session opens, and then at each request for more. */
const BATCH = 200;
const NEAR_END_PIXELS = 40;

export class Transcript {
  #column = h("div", { class: "column transcript", role: "log", "aria-live": "off" });
  element = h("div", "scroller", this.#column);
  /** @type {WeakMap<Item, HTMLElement>} */
  #drawn = new WeakMap();
  /** @type {Conversation | undefined} */
  #conversation;
  #first = 0;
  #isAtEnd = true;
  #earlier;

  /** @param {() => void} redraw */
  constructor(redraw) {
    const { element } = this;
    let top = 0;
    element.addEventListener("scroll", () => {
      const isNear = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_END_PIXELS;
      // The text may have grown again since it was scrolled to its end.
      this.#isAtEnd = isNear || (this.#isAtEnd && element.scrollTop >= top);
      top = element.scrollTop;
    });
    const sizes = new ResizeObserver(() => this.#isAtEnd && this.toEnd());
    [element, this.#column].forEach((part) => sizes.observe(part));
    // What the user unfolds must not be pushed out of sight.
    element.addEventListener("click", ({ target }) => {
      if (target instanceof Element && target.closest("details:not([open]) > summary")) this.#isAtEnd = false;
    });
    const more = () => {
      this.#first = Math.max(0, this.#first - BATCH);
      redraw();
    };
    this.#earlier = button("Show earlier", more, "quiet");
  }

  toEnd() {
    this.#isAtEnd = true;
    this.element.scrollTop = this.element.scrollHeight;
  }

  /**
   * @param {Conversation} conversation
   * @param {string} folder
   * @param {import("../dom.js").Child[]} ending What stands below it.
   */
  draw(conversation, folder, ...ending) {
    const { items, touched, steering } = conversation;
    if (conversation !== this.#conversation)
      [this.#conversation, this.#first] = [conversation, Math.max(0, items.length - BATCH)];
    const element = (/** @type {Item} */ item) => {
      const old = this.#drawn.get(item);
      const own = old && !touched.has(item) ? old : drawItem(item, folder, old);
      this.#drawn.set(item, own);
      return own;
    };
    const queued = steering.map(({ text }) =>
      h("div", "prompt queued", text, h("small", {}, "Waits for the next step")),
    );
    fill(this.#column, this.#first > 0 && this.#earlier, items.slice(this.#first).map(element), queued, ...ending);
    touched.clear();
    if (this.#isAtEnd) this.toEnd();
  }
}

/**
 * @param {Item} item
 * @param {string} folder
 * @param {HTMLElement} [old]
 */
function drawItem(item, folder, old) {
  switch (item.kind) {
    case "prompt":
      return h("div", "prompt", item.text, item.pictures > 0 && h("small", {}, count(item.pictures, "picture")));
    case "answer":
      return markdown(item.text, old);
    case "thought": {
      const own = old ?? h("details", "thought", h("summary", {}, icon("chevron"), "Thinking"), markdown(""));
      markdown(item.text, /** @type {HTMLElement} */ (own.lastElementChild));
      return own;
    }
    case "plan":
      return h("section", "plan", h("small", {}, "Plan"), h("h2", {}, item.title), markdown(item.text));
    case "note":
      return h("p", `note ${item.tone}`, item.text);
    case "call":
      return drawCall(item, folder);
  }
}
