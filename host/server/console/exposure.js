// Who can reach what: the paths, the report's tables, the findings, and the matrix of skills by tools.

import { act } from "./actions.js";
import { h } from "./dom.js";
import { findings } from "./findings.js";
import { operationForm } from "./forms.js";
import { grantBadge } from "./grants.js";
import { every, policyRevision } from "./live.js";
import { allPaths, diagram, narrowed } from "./paths.js";
import { standing } from "./skill.js";
import { badge, banner, button, code, folded, hint, link, section, table } from "./widgets.js";

/** @param {Place} place */
export async function exposure(place) {
  const { agent, query, load } = place;
  // The report reads the whole audit trail, so it is asked for only when the policy changes.
  /** @type {[Skill[], ExposureReport]} */
  const [skills, report] = await Promise.all([load("list_skills", { agent }), load("get_report", { agent }, `${policyRevision()} ${every(600)}`)]);
  const [exposed] = report.agents;
  const all = allPaths(exposed, skills);
  const shown = narrowed(all, query);
  const has = (/** @type {Spot[]} */ spots) => (/** @type {string} */ name) => spots.some(({ id }) => id === name);
  const isOnPath = (/** @type {Finding} */ { skill, peer }) => shown === all || (skill ? has(shown.skills)(skill) : has(shown.peers)(peer ?? ""));
  const audiences = exposed.audiences
    .map(({ peers, skills }) => ({ peers: peers.filter(has(shown.peers)), skills: skills.filter(has(shown.skills)) }))
    .filter(({ peers }) => peers.length > 0);
  const reach = exposed.skills
    .filter(({ name }) => has(shown.skills)(name))
    .flatMap(({ name, destinations }) => destinations.filter((to) => has(shown.destinations)(`${to.tool} ${to.destination}`)).map((to) => ({ name, ...to })));
  const names = (/** @type {string} */ page, /** @type {string[]} */ list) => list.toSorted(new Intl.Collator(undefined, { numeric: true }).compare).map((name, place) => [place > 0 && ", ", link(agent, `${page}/${name}`, name)]);
  const ofReach = (/** @type {Flow & {name: string}} */ { name, tool, destination, rule, secret, allow_private, trusted, confirm }) => [
    [link(agent, `skills/${name}`, name), skills.some((each) => each.name === name && each.obstacles.length > 0) && [" ", badge("cannot run", "bad")]],
    tool, code(destination), [rule, secret && `with the secret ${secret}`, allow_private && "private network", trusted && "trusted", confirm && "confirmed by a person"].filter(Boolean).join(", "),
  ];
  const tools = [...new Set(skills.flatMap(({ declared }) => declared))].sort();
  const ofMatrix = (/** @type {Skill} */ skill) => [
    link(agent, `skills/${skill.name}`, skill.name), standing(skill), ...tools.map((tool) => skill.declared.includes(tool) && grantBadge(skill, tool)),
  ];
  const none = ["Nothing is installed, so nothing is exposed. Start under ", link(agent, "skills", "Skills"), "."];
  return [
    h("h1", "", "Exposure"),
    !exposed.inbound && banner("warn", "The agent is not exposed, so no peer can call anything now."),
    section("From peers to destinations", skills.length > 0 ? diagram(place, all, shown) : h("p", "empty", none)),
    findings(place, { ...report, findings: report.findings.filter(isOnPath), accepted: report.accepted.filter(isOnPath) }),
    section("Who can call what", table(["Peers", "Can call"], audiences, ({ peers, skills }) => [names("peers", peers), skills.length > 0 ? names("skills", skills) : "nothing"], "No peer.")),
    section("Where skills reach", table(["Skill", "Tool", "Destination", "Terms"], reach, ofReach, "Nowhere but back to their callers.")),
    section("Skills by tools", table(["Skill", "State", ...tools], skills.filter(({ name }) => has(shown.skills)(name)), ofMatrix, "No skill.")),
    section("Ask the policy", hint("Nothing is sent."),
      folded("Would this call be allowed?", operationForm(place, "why", { agent }, { label: "Ask why", shows: true })),
      folded("Who can reach this?", operationForm(place, "who_can", { agent }, { label: "Ask who can", shows: chains })),
      h("p", "actions", button("Download the report", () => act("export_report", { agent, format: "html" }), { subject: `of ${agent}` }))),
  ];
}

/** @param {{chains: (Partial<Flow> & {peer: string, skill: string})[]}} answer */
const chains = ({ chains }) => table(["Peer", "Skill", "Tool", "Destination", "Rule"], chains, ({ peer, skill, tool, destination, rule }) => [peer, skill, tool, destination, rule], "Nobody can.");
