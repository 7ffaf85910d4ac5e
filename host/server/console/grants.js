// A skill's tools and rules.

import { act } from "./actions.js";
import { h } from "./dom.js";
import { imported } from "./upload.js";
import { badge, button, code, field, form, hint, labelled, section, select, table } from "./widgets.js";

/** A grant is no sign of health while the skill cannot run. @param {Skill} skill @param {string} tool */
export function grantBadge({ name, granted, obstacles }, tool) {
  if (!granted.includes(tool)) return badge("not granted");
  if (obstacles.some(({ fix }) => fix.startsWith(`writ grant ${name} ${tool} `))) return badge("needs a rule", "bad");
  return badge("granted", obstacles.length > 0 ? "" : "good");
}

/** @param {Place} place @param {Skill} skill @param {Inspection} inspection */
export function grants({ agent }, skill, inspection) {
  const { name, declared, granted, rules } = skill;
  const named = { agent, skill: name };
  /** @param {string} tool @param {string} text */
  function rule(tool, text) {
    const bare = ["http", "mcp"].includes(tool) ? text.split(" --")[0] : text.replace(/( --trusted)?( --confirm)?$/, "");
    const question = { title: "Take this rule away?", text: [h("p", "", code(text)), h("p", "", `Running tasks of ${name} lose it at once.`)], yes: "Take it away" };
    const take = () => act("revoke", { ...named, tool, rule: bare }, question);
    return h("div", { key: text, class: "copy" }, code(text), button("Take away", take, { subject: `${tool} ${bare}`, tone: "quiet" }));
  }
  function row(/** @type {string} */ tool) {
    const question = { title: `Revoke ${tool} from ${name}?`, text: "All its rules go. The skill is blocked, and its running tasks are canceled.", yes: `Revoke ${tool}` };
    const change = granted.includes(tool)
      ? button("Revoke", () => act("revoke", { ...named, tool }, question), { subject: tool, tone: "danger" })
      : button("Grant", () => act("grant", { ...named, tool }), { subject: tool });
    return [code(tool), imported(inspection, tool), grantBadge(skill, tool), rules[tool]?.map((text) => rule(tool, text)), change];
  }
  const withRules = declared.filter((tool) => tool !== "progress");
  function addRule(/** @type {Fields} */ control) {
    const text = (/** @type {string} */ key) => control(key)?.value.trim() || undefined;
    const targets = control("no_target")?.checked ? [] : text("targets")?.split(/[ ,]+/);
    return act("grant", { ...named, tool: text("tool"), rules: [text("rule")], targets, trusted: control("trusted").checked, secret: text("secret"), header: text("header"), allow_private: control("private")?.checked, read_only: control("read_only")?.checked, confirm: control("confirm").checked });
  }
  return section("Tools",
    table(["Tool", "Imports", "Grant", "Rules", ""], declared, row, "It declares no tools, so it can only answer.", (tool) => tool),
    withRules.length > 0 && [
      form({ label: "Add the rule", subject: `to ${name}` }, addRule, labelled("Tool", select(withRules, "", { name: "tool" })), field("Rule", "rule", { required: true }),
        declared.includes("http") && [field("Secret's name (http)", "secret"), field("Its header (http)", "header"), field("Allow a private network (http)", "private", { type: "checkbox" })],
        declared.includes("mcp") && [field("It changes nothing (mcp)", "read_only", { type: "checkbox" }), field("Arguments that say where a call lands (mcp)", "targets"), field("No argument does (mcp)", "no_target", { type: "checkbox" })],
        field("Its answers are trusted", "trusted", { type: "checkbox" }),
        field("A person confirms each action", "confirm", { type: "checkbox" })),
      hint("http: GET https://host/path/*. Files: name=/folder. llm: a model. a2a-send: a peer. kv: shared or private. mcp: server/tool arg=glob."),
    ]);
}
