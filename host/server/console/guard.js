// A skill's guard, and the targets that it lets pass.

import { act } from "./actions.js";
import { button, code, field, form, hint, section, select, table } from "./widgets.js";

/** @param {Place} place @param {Skill} skill */
export function guard({ agent }, { name, guard: mode, known_targets: { list, lookups } }) {
  const named = { agent, skill: name };
  function choose(/** @type {Fields} */ control) {
    const chosen = control("guard").value;
    const question = { title: `Switch the guard of ${name} off?`, text: "Whatever it reads can then choose where it acts and sends, within its rules.", yes: "Switch it off" };
    return act("set_guard", { ...named, guard: chosen }, chosen === "off" ? question : undefined);
  }
  const known = [
    ...list.map((target) => ({ text: target, which: { target } })),
    ...lookups.map(({ call, field: path }) => ({ text: `${path ? `${path} in ` : ""}the answer of ${call}`, which: { from: call, field: path } })),
  ];
  const row = (/** @type {{text: string, which: Arguments}} */ { text, which }) =>
    [code(text), button("Remove", () => act("remove_target", { ...named, ...which }), { subject: `the known target ${text}`, tone: "quiet" })];
  return section("Guard",
    form({ label: "Apply", subject: `the guard of ${name}` }, choose, select(["ask", "deny", "off"], mode, { name: "guard", "aria-label": `Guard of ${name}` })),
    hint("Once a task has read untrusted text, an action with a target that nobody trusted has named is asked about, or denied."),
    table(["Known target", ""], known, row, "", ({ text }) => text),
    form({ label: "Add the target", subject: `to ${name}` }, (control) => act("add_targets", { ...named, targets: [control("target").value.trim()] }),
      field("Address, URL, path or name", "target", { required: true })));
}
