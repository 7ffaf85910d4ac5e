// An agent's page: its switches, how it is reached, its activity and its card.

import { api } from "./api.js";
import { chart } from "./chart.js";
import { chooser, code, copyable, facts, fill, h, hint, link, section, table, toggle } from "./dom.js";

const STRANGER = "a stranger";

/** @param {Place} place */
export async function overview({ agent, base, refresh }) {
  /** @type {[Agent, Identity, Peer[], Minute[], {warnings: string[]}]} */
  const [state, identity, peers, minutes, status] = await Promise.all([
    api("GET", base), api("GET", `${base}/identity`), api("GET", `${base}/peers`), api("GET", "/activity"), api("GET", "/status"),
  ]);
  /** @param {"inbound" | "outbound"} key @param {string} label @param {string} meaning */
  const setting = (key, label, meaning) =>
    h("label", "setting", toggle(label, state[key], (on) => api("PATCH", base, { [key]: on }).then(refresh)), h("span", "", h("strong", "", label), hint(meaning)));

  const shown = h("div");
  /** @param {string} viewer */
  async function showCard(viewer) {
    /** @type {Card} */
    const card = await api("GET", `${base}/card${viewer === STRANGER ? "" : `?peer=${viewer}`}`);
    fill(
      shown,
      !state.inbound && hint("While the agent is not exposed, everyone gets a 404 in its place."),
      table(["Skill", "Description"], card.skills.map(({ id, description }) => [code(id), description]), [
        `It lists no skills to ${viewer}. Under `, link(agent, "skills", "Skills"), viewer === STRANGER ? ", make one public." : ", expose one that its scope has.",
      ]),
      h("details", "", h("summary", "", "The whole card"), h("pre", "", JSON.stringify(card, null, 2))),
    );
  }
  await showCard(STRANGER);
  const callers = peers.filter(({ kind }) => kind !== "outbound").map(({ name }) => name);

  return [
    h("h1", "", agent),
    status.warnings.map((warning) => h("p", "banner warn", warning)),
    h("div", "pair",
      section("Access",
        setting("inbound", "Exposed to peers", state.inbound ? "Enabled peers can call the skills in their scope." : "Every public route answers 404."),
        setting("outbound", "May call peers", state.outbound ? "Its skills, and you, can call enabled peers." : "No call leaves for a peer.")),
      section("Identity", facts([["Card URL", copyable("card URL", identity.card_url)], ["Fingerprint", copyable("fingerprint", identity.fingerprint)]]))),
    section("The last hour on this server", chart(minutes)),
    section("Card", h("p", "", "As seen by ", chooser("Viewer", [STRANGER, ...callers], STRANGER, showCard)), shown),
  ];
}
