// Every operation of the API as a form, for those that have no place on another page. A new one appears here by itself.

import { plainQuestion } from "./actions.js";
import { operations } from "./api.js";
import { h } from "./dom.js";
import { operationForm, words } from "./forms.js";
import { hint, section } from "./widgets.js";

/** @param {Place} place */
export async function everything(place) {
  const { agent, state, redraw } = place;
  /** A form is made once it has been opened. @param {Operation} operation */
  function item({ id, method, summary, keys }) {
    function ontoggle() {
      state[id] = true;
      return redraw();
    }
    const fixed = agent && keys.some(({ name, required }) => name === "agent" && required) ? { agent } : {};
    // These forms do not show what they would replace.
    const question = (/** @type {Arguments} */ given) => (["GET", "POST"].includes(method) || given.dry_run ? undefined : plainQuestion(id, given));
    return h("details", { key: id, ontoggle }, h("summary", "", words(id), h("span", "hint", ` ${summary}`)), state[id] && operationForm(place, id, fixed, { shows: true, question }));
  }
  const groups = Map.groupBy([...operations.values()].sort((one, other) => one.id.localeCompare(other.id)), ({ group }) => group);
  return [
    h("h1", "", "All actions"),
    hint(`Each operation of the admin API. Those that need an agent act on ${agent}.`),
    [...groups].sort().map(([group, list]) => section(words(group), list.map(item))),
  ];
}
