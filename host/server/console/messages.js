// Writing a message, and showing one.

import { save } from "./actions.js";
import { h } from "./dom.js";
import { operationForm } from "./forms.js";
import { badge, button, pre } from "./widgets.js";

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

/** @param {Outcome} answer @param {Child[]} more */
export const outcome = (answer, ...more) => [h("p", "actions", badge(answer.state), more), parts(answer.parts)];

/**
 * What is typed is sent as it stands, and stays in the fields if it cannot be sent.
 * @param {Place} place @param {string} id @param {Arguments} fixed @param {FormOptions} options
 */
export function messageForm(place, id, fixed, { only = [], ...options }) {
  function check(/** @type {Arguments} */ { task, task_id, text, data, files }) {
    if ((task ?? task_id) && !text && !data && !files?.length) throw new Error("The answer is empty, so nothing was sent.");
  }
  return operationForm(place, id, fixed, { only: ["text", "data", "files", ...only], check, labels: { text: "Message" }, ...options });
}
