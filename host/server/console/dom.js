// Describes elements, and brings the page into line with a description without replacing what is already right. So a
// page can be drawn again at any moment, and keeps its focus and what is being typed.
//
// Strings only ever become text nodes and attribute values, so no skill or peer can write markup.

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Description>} */
const drawn = new WeakMap();

/** Spells out the characters that could hide or reorder the text around them. @param {string} text */
const inert = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);

/** @param {Child} child @returns {(Description | string)[]} */
function flat(child) {
  if (Array.isArray(child)) return child.flatMap(flat);
  if (child === null || child === undefined || child === false || child === "") return [];
  return [typeof child === "object" ? child : inert(String(child))];
}

/**
 * Beside attributes, `properties` has `on…` handlers, `style`, `isOn` for a switch, and a `key` that tells the element
 * from its siblings. A field's `value` is only its default, which the browser shows until someone types.
 * @param {string} tag @param {Properties | string} properties or its class @param {Child[]} children
 * @returns {Description}
 */
export const h = (tag, properties = {}, ...children) =>
  ({ tag, properties: typeof properties === "string" ? { class: properties || null } : properties, children: flat(children) });

/** The server puts names and commands between backticks. @param {Child} child */
export const withCode = (child) => (typeof child === "string" ? child.split(/`([^`]+)`/).map((piece, place) => (place % 2 ? h("code", {}, piece) : piece)) : child);

/** @param {Description | string | undefined} item */
const identity = (item) => (typeof item === "object" ? `${item.tag} ${item.properties.key ?? item.properties.name ?? ""}` : "");

/** @param {Element} element @param {Description} description */
function update(element, description) {
  const before = drawn.get(element)?.properties ?? {};
  drawn.set(element, description);
  for (const name of Object.keys({ ...before, ...description.properties })) {
    const value = description.properties[name];
    if (name === "isOn") Object.assign(element, element.ariaBusy ? {} : { checked: value });
    else if (name === "key" || value === before[name]) continue;
    else if (name.startsWith("on")) Object.assign(element, { [name]: value });
    else if (name === "style") Object.entries(value ?? {}).forEach(([key, text]) => /** @type {HTMLElement} */ (element).style.setProperty(key, String(text)));
    else if (value === null || value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  patch(element, description.children);
}

/** @param {Element} parent @param {(Description | string)[]} wanted */
function patch(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, (node) => (node instanceof Text ? "" : identity(drawn.get(node)) || "foreign"));
  const nodes = wanted.map((item) => {
    const known = spare.get(identity(item))?.shift();
    if (typeof item === "string") {
      if (known && known.nodeValue !== item) known.nodeValue = item;
      return known ?? new Text(item);
    }
    const isDrawing = item.tag === "svg" || parent.namespaceURI === SVG;
    const element = /** @type {Element} */ (known ?? (isDrawing ? document.createElementNS(SVG, item.tag) : document.createElement(item.tag)));
    update(element, item);
    return element;
  });
  // What is left goes first, so that a node which stays is not moved, which would take the focus from it.
  [...spare.values()].flat().forEach((node) => node.remove());
  nodes.forEach((node, place) => parent.childNodes[place] === node || parent.insertBefore(node, parent.childNodes[place] ?? null));
}

/** If the focused element goes, the closest one around it that stays gets the focus. @param {Element} parent @param {Child[]} children */
export function render(parent, ...children) {
  const focused = [];
  for (let element = document.activeElement; element instanceof HTMLElement && parent.contains(element); element = element.parentElement) focused.push(element);
  patch(parent, flat(children));
  const heir = focused.find((element) => element.isConnected);
  if (!heir || heir === document.activeElement) return;
  if (heir !== focused[0] && !heir.hasAttribute("tabindex")) heir.tabIndex = -1;
  heir.focus({ preventScroll: true });
}

/** One of the elements of index.html. @param {string} selector */
export const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
