// An agent's tasks, and one task's timeline.

import { api } from "./api.js";
import { badge, button, code, duration, facts, field, filters, h, hint, link, section, select, table, time } from "./dom.js";

const STATES = ["", "working", "completed", "failed", "canceled", "rejected", "input-required", "auth-required"];

/** @param {Place} place */
export async function tasks(place) {
  if (place.item) return detail(place);
  const { agent, base, query } = place;
  /** @type {{tasks: TaskRow[], total: number}} */
  const { tasks, total } = await api("GET", `${base}/tasks?${query}`);
  const rows = tasks.map(({ id, updated, state, peer, skill }) => [time(updated), badge(state), skill ?? "(removed)", peer ?? "(removed)", link(agent, `tasks/${id}`, code(id))]);
  return [
    h("h1", "", "Tasks"),
    h("section", "",
      filters(place, "tasks", ["state", "caller"], select("Any state", STATES, query.get("state") ?? "", { name: "state" }), field("Caller", "caller", { value: query.get("caller") ?? "" })),
      table(["Updated", "State", "Skill", "Caller", "Task"], rows, query.size ? "No task matches. Widen the filters." : ["No tasks yet. Try one of the ", link(agent, "skills", "skills"), "."]),
      total > tasks.length && hint(`The latest ${tasks.length} of ${total.toLocaleString()}.`)),
  ];
}

/** @param {Place} place */
async function detail({ agent, base, item, refresh }) {
  const path = `${base}/tasks/${item}`;
  /** @type {[Timeline, Task, TurnOutput[]]} */
  const [story, task, outputs] = await Promise.all([api("GET", `${path}/timeline`), api("GET", path), api("GET", `${path}/logs`)]);
  /** @param {string} title @param {Parts} said */
  const block = (title, { parts }) => [h("h3", "", title), h("pre", "", parts.map(({ text, url, data, filename }) => text ?? url ?? JSON.stringify(data) ?? `[${filename ?? "a file"}]`))];
  const messages = [...(task.history ?? []), ...(task.status.message ? [task.status.message] : [])];
  const hasEnded = ["completed", "failed", "canceled", "rejected"].includes(story.state);
  return [
    h("h1", "", "Task ", badge(story.state)),
    section("Call",
      facts([
        ["Task", code(item)], ["Skill", [story.skill ?? "(removed)", " ", code(story.digest.slice(0, 12))]],
        ["Caller", `${story.peer ?? "(removed)"}, in the dialect ${story.dialect}`], ["Trace", code(story.trace)],
      ]),
      h("p", "actions", link(agent, `audit?task=${item}`, "Its audit records"), !hasEnded && button("Cancel", () => api("POST", `${path}/cancel`).then(refresh), "danger"))),
    story.turns.map(turn),
    story.has_untold_turn && h("p", "banner", "Its last turn is running, or was lost when its host stopped."),
    logs(outputs),
    section("Content", messages.map((said) => block(said.role === "ROLE_USER" ? "Caller" : "Skill", said)), task.artifacts?.map((made) => block("Artifact", made))),
  ];
}

/** @param {TurnOutput[]} outputs */
function logs(outputs) {
  const blocks = outputs.flatMap(({ printed, errors }, index) => [
    ...(printed ? [[h("h3", "", `Printed in turn ${index + 1}`), h("pre", "", printed)]] : []),
    ...errors.map(({ event, detail }) => [h("h3", "", `${event} failed in turn ${index + 1}`), h("pre", "", detail)]),
  ]);
  return blocks.length > 0 && section("Logs", blocks);
}

/** @param {Turn} turn @param {number} index */
function turn({ admission_us, run_us, steps = [], state, reason, detail }, index) {
  const whole = admission_us + run_us;
  /** @param {Child} what @param {number} at @param {number} took @param {Child} more */
  function row(what, at, took, more, tone = "") {
    const bar = h("i", tone);
    Object.assign(bar.style, { marginLeft: `${(100 * at) / whole}%`, width: `${(100 * took) / whole}%` });
    return [what, h("div", "span", bar), duration(took), more];
  }
  const step = (/** @type {Step} */ { event, count, at_us, took_us, denied, reason, target, rule, fix }) =>
    row([code(event), count > 1 && ` ×${count}`], at_us, took_us, [denied && [badge("denied"), " "], [reason, target, rule].filter(Boolean).join(" · "), fix && hint(code(fix))], denied ? "refusals" : "");
  const rows = [row("Admission", 0, admission_us, ""), ...steps.map(step), row("Skill, with its tools", admission_us, run_us, [badge(state), " ", [reason, detail].filter(Boolean).join(": ")])];
  return section(`Turn ${index + 1}`, table(["Step", "Timeline", "Took", "Outcome"], rows, ""));
}
