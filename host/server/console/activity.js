// What an agent's skills did in a period.

import { sentence } from "./actions.js";
import { h } from "./dom.js";
import { filters, wrongFilter } from "./filters.js";
import { every } from "./live.js";
import { badge, banner, code, counted, link, section, table, time } from "./widgets.js";

/** @param {Place} place */
export async function activity(place) {
  const { agent, query } = place;
  // It reads all the period's records, so the form does not wait for it.
  /** @type {Later<Activity>} */
  const { value, error } = place.later("summarise_activity", { ...query, agent }, every(5));
  return [h("h1", "", "Activity"), h("section", "", filters(place), error && wrongFilter(error), !error && !value && h("p", "loading", "Counting…")), value && summary(place, value)];
}

/** @param {Place} place @param {Activity} activity */
function summary({ agent, query }, { since, until, skills, reached, denials, tasks, tokens, warnings = [] }) {
  const period = { ...query, ...(since && { since }) };
  /** @param {string} page @param {Record<string, string>} more @param {Child} text */
  const to = (page, more, text) => link(agent, `${page}?${new URLSearchParams({ ...period, ...more })}`, text);
  const denied = denials.reduce((sum, { count }) => sum + count, 0);
  return [
    warnings.map((warning) => banner("warn", sentence(warning))),
    h("p", { key: "total" }, "From ", since ? time(since) : "the start", " to ", until ? time(until) : "now", `: ${counted(tasks, "task")}, ${denied.toLocaleString()} denied or refused, ${counted(tokens, "token")}.`),
    section("Tasks by skill", table(["Skill", "Tasks", "Outcomes", "Tokens"], skills, ({ skill, tasks, outcomes, tokens }) => [
      to("tasks", { skill }, skill), tasks.toLocaleString(), Object.entries(outcomes).map(([state, count]) => h("span", "outcome", `${count.toLocaleString()} `, badge(state))), tokens.toLocaleString(),
    ], "No task ran.")),
    section("Reached", table(["Tool", "Origin, folder, model, peer or MCP tool", "Calls"], reached, ({ tool, destination, calls }) => [tool, code(destination), calls.toLocaleString()], "No skill used a tool.")),
    section("Denied and refused", table(["Reason", "Peer", "Skill", "What", "Times"], denials, ({ reason, peer, skill, event, target, count }) => [
      badge(reason, "bad"), peer ?? "(unknown)", skill, [event, " ", target && code(target)], to("audit", { denied: "true", ...(peer && { peer }), ...(skill && { skill }) }, count.toLocaleString()),
    ], "Nothing was denied.")),
  ];
}
