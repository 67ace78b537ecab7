// Makes elements. A string given here is always text, and the page's policy forbids parsing one as markup.

/**
 * @typedef {Node | string | false | null | undefined} Leaf
 * @typedef {Leaf | Leaf[]} Child
 * @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} [attributes] Or only its classes. A function listens, as in `onclick`.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(dress(document.createElement(tag), attributes), ...children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), ...children);
}

/**
 * Gives an element these children. One that it has already stays put, and so keeps its focus and selection.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const wanted = children
    .flat()
    .flatMap((child) => (!child ? [] : typeof child === "string" ? new Text(child) : child));
  const kept = new Set(wanted);
  for (const child of [...parent.childNodes]) if (!kept.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
  return parent;
}

/**
 * Like `fill`, for children that are made afresh each time: those that look the same as before are left alone.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function refresh(parent, ...children) {
  const old = [...parent.childNodes];
  const fresh = children.flat().filter(Boolean);
  fill(
    parent,
    fresh.map((child, at) => (child instanceof Node && old[at]?.isEqualNode(child) ? old[at] : child)),
  );
}

/**
 * Sets a length or a colour for the style sheet to use, since the page's policy forbids a `style` attribute.
 * @template {HTMLElement} Styled
 * @param {Styled} element
 * @param {Record<string, string>} variables
 */
export function styled(element, variables) {
  for (const [name, value] of Object.entries(variables)) element.style.setProperty(`--${name}`, value);
  return element;
}

/**
 * @template {Element} Dressed
 * @param {Dressed} element
 * @param {Attributes | string} attributes
 */
function dress(element, attributes) {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  return element;
}
