// Who can reach what: the graph, the findings, and the matrix of skills by tools.

import { api } from "./api.js";
import { badge, code, copyable, h, hint, link, section, table } from "./dom.js";

const TOOLS = ["http", "llm", "a2a-send", "fs-read", "fs-write", "kv", "progress"];

/** @param {Place} place */
export async function exposure({ agent, base }) {
  /** @type {[Skill[], {svg: string}, {findings: Finding[]}]} */
  const [skills, { svg }, { findings }] = await Promise.all([api("GET", `${base}/skills`), api("GET", `${base}/graph`), api("GET", `${base}/report`)]);
  const none = ["Nothing is installed, so nothing is exposed. Start under ", link(agent, "skills", "Skills"), "."];
  const graph = h("img", { className: "graph", src: `data:image/svg+xml,${encodeURIComponent(svg)}`, alt: "Peers, the skills that they can call, and where those lead" });
  /** @param {Skill} skill @param {string} tool */
  const cell = ({ declared, granted, rules }, tool) =>
    declared.includes(tool) ? h("span", { title: rules[tool]?.join("\n") ?? "" }, badge(granted.includes(tool) ? "granted" : "not granted")) : h("span", { className: "hint", ariaLabel: "not declared" }, "–");
  const finding = (/** @type {Finding} */ { kind, severity, skill, peer, message, fix, waiting, older_version }) => [
    badge(severity),
    [h("strong", "", kind), " · ", skill ? link(agent, `skills/${skill}`, skill) : link(agent, "peers", peer),
      waiting && [" ", badge("awaits approval")], older_version && [" · only for unfinished tasks on ", code(older_version.slice(0, 12))], h("p", "", message), copyable("command", fix)],
  ];
  return [
    h("h1", "", "Exposure"),
    section("From peers to destinations", skills.length ? [h("div", "scroll", graph), hint("Orange leaves this host. No peer can call a dashed skill.")] : h("p", "empty", none)),
    section("Skills by tools", table(["Skill", ...TOOLS], skills.map((skill) => [link(agent, `skills/${skill.name}`, skill.name), ...TOOLS.map((tool) => cell(skill, tool))]), none)),
    section(`Findings (${findings.length})`, table(["Severity", "Finding, and the command that tightens it"], findings.map(finding), "Nothing to tighten.")),
  ];
}
