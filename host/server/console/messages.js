// Writing a message, and showing one.

import { save } from "./actions.js";
import { h } from "./dom.js";
import { operationForm } from "./forms.js";
import { badge, button, hint, pre } from "./widgets.js";

/** A file is only ever saved, never shown, since a skill or a peer wrote it. @param {Part[]} list */
export function parts(list) {
  /** Chunks of text run on. @type {Part[]} */
  const joined = [];
  for (const part of list) {
    const last = joined.at(-1);
    if (part.text !== undefined && last?.text !== undefined) last.text += part.text;
    else joined.push({ ...part });
  }
  return joined.map(({ text, url, data, raw, filename = "file" }) => {
    if (raw === undefined) return pre(text ?? url ?? JSON.stringify(data, null, 2));
    const file = () => new File([Uint8Array.from(atob(raw), (c) => c.charCodeAt(0))], filename, { type: "application/octet-stream" });
    return h("p", "", button(`Save ${filename}`, () => save(file())));
  });
}

const DRAFT_MS = 200;

/** What a running task's model has written so far. It keeps the page drawing while it is on show. @param {Place} place @param {string} [task] */
export function draft({ agent, state, later, redraw }, task) {
  state.nextDraft ??= setTimeout(() => {
    state.nextDraft = undefined;
    redraw();
  }, DRAFT_MS);
  const text = task && later("get_draft", { agent, task }, tick()).value?.text;
  return text && h("div", { key: "draft" }, hint("The model is writing…"), pre(text));
}

/** Changes as often as a draft is asked for. */
export const tick = () => Math.floor(Date.now() / DRAFT_MS);

/** @param {Outcome} answer @param {Child[]} more */
export const outcome = (answer, ...more) => [h("p", "actions", badge(answer.state), more), parts(answer.parts)];

/**
 * What is typed is sent as it stands, and stays in the fields if it cannot be sent.
 * @param {Place} place @param {string} id @param {Arguments} fixed @param {FormOptions} options
 */
export function messageForm(place, id, fixed, { only = [], check: more, ...options }) {
  function check(/** @type {Arguments} */ given) {
    const { task, task_id, text, data, files } = given;
    if ((task ?? task_id) && !text && !data && !files?.length) throw new Error("The answer is empty, so nothing was sent.");
    more?.(given);
  }
  return operationForm(place, id, fixed, { only: ["text", "data", "files", ...only], check, labels: { text: "Message" }, ...options });
}
