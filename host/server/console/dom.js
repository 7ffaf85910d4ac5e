// Builds elements. Strings only ever become text nodes, so no skill or peer can write markup.

/** Spells out the characters that could hide or reorder the text around them. @param {string} text */
const inert = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);

/** @param {Child} child @returns {(Node | string)[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === null || child === undefined || child === false) return [];
  return [child instanceof Node ? child : inert(String(child))];
}

/** @param {Element} element @param {Child[]} children */
export const fill = (element, ...children) => element.replaceChildren(...nodes(children));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, unknown> | string} properties or its class @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties = "", ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...nodes(children));
  return element;
}

/** An error stays until the next notice. @param {string} text */
export function notify(text, isError = false) {
  const shown = h("p", isError ? "bad" : "", text, isError && h("button", { onclick: () => shown.remove() }, "Dismiss"));
  document.querySelector("#notice")?.replaceChildren(shown);
  if (!isError) setTimeout(() => shown.remove(), 3000);
}

/** Runs what a control started, once at a time, and shows why if it fails. @param {HTMLElement} control @param {() => unknown} action */
export async function attempt(control, action) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  document.querySelector("#notice")?.replaceChildren();
  try {
    await action();
  } catch (error) {
    notify(error instanceof Error ? error.message : String(error), true);
  } finally {
    control.ariaBusy = null;
  }
}

/** @param {string} label @param {() => unknown} action */
export function button(label, action, className = "") {
  const control = h("button", { type: "button", className }, label);
  control.onclick = () => attempt(control, action);
  return control;
}

/** `action` is given a reader of the fields by name. @param {string} label @param {(value: Fields) => unknown} action @param {Child[]} fields */
export function form(label, action, ...fields) {
  const element = h("form", { ariaLabel: label }, fields, h("button", "primary", label));
  element.onsubmit = (event) => {
    event.preventDefault();
    const values = new FormData(element);
    attempt(element, () => action((name) => String(values.get(name) ?? "").trim()));
  };
  return element;
}

/** @param {string} label @param {string} name @param {Partial<HTMLInputElement>} properties */
export const field = (label, name, properties = {}) =>
  h("label", properties.type === "checkbox" ? "check" : "", h("span", "", label), h("input", { name, autocomplete: "off", spellcheck: false, ...properties }));

/** @param {string} label @param {string[]} values @param {string} chosen @param {Partial<HTMLSelectElement>} properties */
export const select = (label, values, chosen, properties = {}) =>
  h("select", { ariaLabel: label, ...properties }, values.map((value) => h("option", { value, selected: value === chosen }, value || label)));

/** A choice that takes effect at once, and goes back if that fails. @param {string} label @param {string[]} values @param {string} chosen @param {(value: string) => unknown} action */
export function chooser(label, values, chosen, action) {
  const control = select(label, values, chosen);
  control.onchange = async () => {
    await attempt(control, async () => {
      const { value } = control;
      await action(value);
      chosen = value;
    });
    control.value = chosen;
  };
  return control;
}

/** The same for a switch. @param {string} label @param {boolean} isOn @param {(on: boolean) => unknown} action */
export function toggle(label, isOn, action) {
  const control = h("input", { type: "checkbox", role: "switch", checked: isOn, ariaLabel: label });
  control.onchange = async () => {
    await attempt(control, async () => {
      await action(!isOn);
      isOn = !isOn;
    });
    control.checked = isOn;
  };
  return control;
}

/** @param {string} title @param {Child[]} children */
export const section = (title, ...children) => h("section", "", h("h2", "", title), children);

/** @param {Child[]} children */
export const hint = (...children) => h("p", "hint", children);

/** @param {Child} text */
export const code = (text) => h("code", "", text);

/** `ifEmpty` says what to do next. @param {string[]} titles @param {Child[][]} rows @param {Child} ifEmpty */
export function table(titles, rows, ifEmpty) {
  if (rows.length === 0) return h("p", "empty", ifEmpty);
  const head = h("thead", "", h("tr", "", titles.map((title) => h("th", { scope: "col" }, title))));
  /** A narrow screen stacks a row's cells, each under its label. @param {Child} content @param {number} column */
  const cell = (content, column) => {
    const element = h("td", "", content);
    element.dataset.label = titles[column];
    return element;
  };
  const body = h("tbody", "", rows.map((row) => h("tr", "", row.map(cell))));
  return h("div", { className: "scroll", tabIndex: 0 }, h("table", "", head, body));
}

/** @param {[string, Child][]} pairs */
export const facts = (pairs) => h("dl", "", pairs.map(([label, value]) => value ? [h("dt", "", label), h("dd", "", value)] : null));

/** @param {string} what @param {string} text */
export function copyable(what, text) {
  const copy = button("Copy", () => navigator.clipboard.writeText(text).then(() => notify(`Copied the ${what}.`)));
  copy.ariaLabel = `Copy the ${what}`;
  return h("span", "copy", code(text), copy);
}

/** @type {Record<string, string>} */
const TONES = {
  completed: "good", ready: "good", accepted: "good", granted: "good", narrower: "good",
  failed: "bad", rejected: "bad", blocked: "bad", denied: "bad", high: "bad", "not granted": "bad",
  medium: "warn", wider: "warn", "input-required": "warn", "auth-required": "warn", "awaits approval": "warn",
};

/** @param {string} word */
export const badge = (word) => h("span", `badge ${TONES[word] ?? ""}`, word);

/** @param {string} iso */
export const time = (iso) =>
  h("time", { dateTime: iso, title: iso }, new Date(iso).toLocaleString(undefined, { dateStyle: "short", timeStyle: "medium" }));

/** @param {number} micros */
export const duration = (micros) => (micros < 1e6 ? `${(micros / 1e3).toFixed(1)} ms` : `${(micros / 1e6).toFixed(1)} s`);

/** @param {string} agent @param {string} path @param {Child} text */
export const link = (agent, path, text) => h("a", { href: `#/${agent}/${path}` }, text);

/** A form whose fields go into the address, so that the page can be linked to. @param {Place} place @param {string} page @param {string[]} names @param {Child[]} fields */
export const filters = ({ agent, refresh }, page, names, ...fields) =>
  form("Filter", (value) => {
    history.pushState(null, "", `#/${agent}/${page}?${new URLSearchParams(names.filter(value).map((name) => [name, value(name)]))}`);
    return refresh();
  }, fields);
