// Peers, skills and destinations side by side. Choosing one leaves only the paths that go through it.

import { h } from "./dom.js";
import { button, counted, hint } from "./widgets.js";

/** More lines between two columns could not be told apart, unless they all start or end at one spot. */
const MAX_LINES = 24;
/** @type {Column[]} */
const COLUMNS = ["peers", "skills", "destinations"];

/** @param {AgentExposure} agent @param {Skill[]} skills @returns {Paths} */
export function allPaths({ audiences, skills: exposed }, skills) {
  /** @type {Edge[]} */
  const calls = audiences.flatMap(({ peers, skills }) => peers.flatMap((from) => skills.map((to) => ({ from, to, tone: "" }))));
  /** @type {Map<string, Spot>} */
  const destinations = new Map();
  /** @type {Map<string, Edge>} */
  const reaches = new Map();
  for (const { name, destinations: flows } of exposed) {
    for (const { tool, destination, sends } of flows.filter((flow) => !flow.is_the_caller)) {
      const id = `${tool} ${destination}`;
      destinations.set(id, { id, label: destination, note: tool, tone: sends ? "out" : "" });
      reaches.set(`${name} ${id}`, { from: name, to: id, tone: sends ? "out" : "" });
    }
  }
  function ofSkill(/** @type {Skill} */ { name, state, exposure, obstacles }) {
    const note = obstacles.length > 0 ? state : exposure === "hidden" ? "hidden" : counted(calls.filter(({ to }) => to === name).length, "peer");
    return { id: name, label: name, note, tone: obstacles.length > 0 ? "bad idle" : exposure === "hidden" ? "idle" : "" };
  }
  const peers = audiences.flatMap(({ peers, skills }) => peers.map((id) => ({ id, label: id, note: counted(skills.length, "skill"), tone: skills.length > 0 ? "" : "idle" })));
  const byId = (/** @type {Spot} */ one, /** @type {Spot} */ other) => one.id.localeCompare(other.id, undefined, { numeric: true });
  return { peers: peers.sort(byId), skills: skills.map(ofSkill).sort(byId), destinations: [...destinations.values()].sort(byId), calls, reaches: [...reaches.values()] };
}

/** A choice that is no longer there leaves all. @param {Paths} all @param {Record<string, string>} chosen an id, by its column @returns {Paths} */
export function narrowed(all, chosen) {
  const column = COLUMNS.find((each) => all[each].some(({ id }) => id === chosen[each]));
  if (!column) return all;
  const id = chosen[column];
  const through = new Set({
    peers: all.calls.filter(({ from }) => from === id).map(({ to }) => to),
    skills: [id],
    destinations: all.reaches.filter(({ to }) => to === id).map(({ from }) => from),
  }[column]);
  const calls = all.calls.filter(({ from, to }) => through.has(to) && (column !== "peers" || from === id));
  const reaches = all.reaches.filter(({ from, to }) => through.has(from) && (column !== "destinations" || to === id));
  return {
    peers: all.peers.filter((peer) => (column === "peers" ? peer.id === id : calls.some(({ from }) => from === peer.id))),
    skills: all.skills.filter((skill) => through.has(skill.id)),
    destinations: all.destinations.filter((end) => reaches.some(({ to }) => to === end.id)),
    calls,
    reaches,
  };
}

/** @param {Edge[]} edges */
const isLegible = (edges) => edges.length <= MAX_LINES || new Set(edges.map(({ from }) => from)).size === 1 || new Set(edges.map(({ to }) => to)).size === 1;

/** @param {Place} place @param {Paths} all @param {Paths} shown */
export function diagram({ agent, query, redraw }, all, shown) {
  /** The choice is in the address, so it can be linked to. @param {Record<string, string>} choice */
  function choose(choice) {
    history.pushState(null, "", `#/${agent}/exposure?${new URLSearchParams(choice)}`);
    return redraw();
  }
  const isNarrowed = shown !== all;
  const hasCalls = isLegible(shown.calls);
  const hasReaches = isLegible(shown.reaches);
  // A column that no line touches is packed, so that its rows do not seem to belong with those beside them.
  const isLinked = { peers: hasCalls, skills: hasCalls || hasReaches, destinations: hasReaches };
  const rows = Math.max(1, ...COLUMNS.filter((column) => isLinked[column]).map((column) => shown[column].length));

  /** @param {Column} column @param {string} title */
  function list(column, title) {
    const spot = (/** @type {Spot} */ { id, label, note, tone }) => {
      const isChosen = isNarrowed && query[column] === id;
      async function onclick(/** @type {any} */ { currentTarget: control, detail }) {
        if (detail > 1) return;
        await choose(isChosen ? {} : { [column]: id });
        control.scrollIntoView({ block: "nearest" });
      }
      return h("li", { key: id }, h("button", { class: tone, "aria-pressed": String(isChosen), onclick }, h("span", "", label), " ", h("small", "", note)));
    };
    return [h("h3", { key: column, class: column }, `${title} (${shown[column].length})`), h("ul", { key: column, class: isLinked[column] ? column : `${column} unlinked`, "aria-label": title }, shown[column].map(spot))];
  }

  /** All rows have one height, so a line needs only its rows' numbers. @param {string} name @param {Edge[]} edges @param {Spot[]} left @param {Spot[]} right */
  function lines(name, edges, left, right) {
    const middle = (/** @type {Spot[]} */ spots, /** @type {string} */ id) => spots.findIndex((spot) => spot.id === id) + 0.5;
    const line = (/** @type {Edge} */ { from, to, tone }) => h("path", { class: tone, d: `M0 ${middle(left, from)}C.5 ${middle(left, from)} .5 ${middle(right, to)} 1 ${middle(right, to)}` });
    return h("div", { key: name, class: `lines ${name}` }, h("svg", { viewBox: `0 0 1 ${rows}`, preserveAspectRatio: "none", "aria-hidden": "true" }, isLegible(edges) && edges.map(line)));
  }

  return [
    h("div", "actions",
      hint(isNarrowed ? "These are only the paths through your choice, also below." : "Choose a peer, skill or destination to see only its paths.",
        !(hasCalls && hasReaches) && " Lines are left out where there are too many to follow.", " Orange leaves this host. No peer can use what is dashed."),
      isNarrowed && button("Show all paths", () => choose({}))),
    h("div", { key: "paths", class: "paths", style: { "--rows": rows } },
      list("peers", "Peers"), lines("calls", shown.calls, shown.peers, shown.skills),
      list("skills", "Skills"), lines("reaches", shown.reaches, shown.skills, shown.destinations),
      list("destinations", "Destinations")),
  ];
}
