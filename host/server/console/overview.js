// An agent's page: its switches, how it is reached, its last hour and its card.

import { act, sentence } from "./actions.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { banner, code, copyable, facts, folded, hint, labelled, link, pre, section, select, table, toggle } from "./widgets.js";

/** @param {Place} place */
export async function overview({ agent, state, load, redraw }) {
  /** @type {[Agent, Identity, Peer[], Minute[], {warnings: string[]}]} */
  const [own, identity, peers, minutes, status] = await Promise.all([
    load("get_agent", { agent }), load("get_identity", { agent }), load("list_peers", { agent }), load("get_activity"), load("get_status", { agent }),
  ]);
  const callers = peers.filter(({ kind }) => kind !== "outbound").map(({ name }) => name);
  const viewer = callers.includes(state.viewer) ? state.viewer : "";
  /** @type {CardAnswer} */
  const answer = await load("get_card_answer", { agent, peer: viewer || undefined });
  function onchange(/** @type {any} */ event) {
    state.viewer = event.currentTarget.value;
    return redraw();
  }
  const closing = { title: `Close ${agent} to its peers?`, text: "Their running tasks are canceled, and every public route answers 404.", yes: `Close ${agent}` };
  /** @param {"inbound" | "outbound"} key @param {string} label @param {string} meaning */
  const setting = (key, label, meaning) =>
    h("div", { key, class: "setting" },
      toggle(label, own[key], (on) => act("switch_agent", { agent, [key]: on }, key === "inbound" && !on ? closing : undefined)),
      h("span", "", h("strong", "", label), hint(meaning)));
  return [
    h("h1", "", agent),
    status.warnings.map((warning) => banner("warn", sentence(warning))),
    h("div", "pair",
      section("Access",
        setting("inbound", "Exposed to peers", own.inbound ? "Enabled peers can call the skills in their scope." : "Every public route answers 404."),
        setting("outbound", "May call peers", own.outbound ? "Its skills, and you, can call enabled peers." : "No call leaves for a peer.")),
      section("Identity", facts([["Card URL", copyable("card URL", identity.card_url)], ["Fingerprint", copyable("fingerprint", identity.fingerprint)]]))),
    section("The last hour on this server", chart(minutes)),
    section("Card", h("div", "actions", labelled("As seen by", select(["", ...callers], viewer, { name: "viewer", onchange }, "a stranger"))), card(agent, viewer, answer)),
  ];
}

/** @param {string} agent @param {string} viewer @param {CardAnswer} answer */
function card(agent, viewer, { status, card, refusal }) {
  if (!card) return banner("bad", h("strong", "", `HTTP ${status}`), ` in place of the card, since ${status === 401 ? `${viewer} is disabled` : "the agent is not exposed"}. `, code(refusal));
  const none = [`It lists no skills to ${viewer || "a stranger"}. Under `, link(agent, "skills", "Skills"), viewer ? ", expose one that its scope has." : ", make one public."];
  return [table(["Skill", "Description"], card.skills, ({ id, description }) => [code(id), description], none), folded("The whole card", pre(JSON.stringify(card, null, 2)))];
}
