// An agent's skills, and one skill with its grants and a way to try it.

import { api } from "./api.js";
import { badge, button, chooser, code, field, fill, form, h, hint, link, section, select, table } from "./dom.js";
import { about, cannotRun, imported, markdown, upload } from "./upload.js";

/** @param {Skill} skill */
const state = ({ blocked, pending, cannot_run }) => [badge(blocked ? "blocked" : Object.keys(cannot_run).length ? "ready in part" : "ready"), pending && [" ", badge("awaits approval")]];

/** @param {Place} place @param {Skill} skill */
const exposure = ({ base, refresh }, { name, exposure }) =>
  chooser(`Exposure of ${name}`, ["hidden", "exposed", "public"], exposure, (exposure) => api("PUT", `${base}/skills/${name}/exposure`, { exposure }).then(refresh));

/** @param {Place} place */
export async function skills(place) {
  if (place.item) return detail(place);
  /** @type {Skill[]} */
  const all = await api("GET", `${place.base}/skills`);
  const rows = all.map((skill) => [
    [link(place.agent, `skills/${skill.name}`, skill.name), hint(skill.description)], skill.version, skill.granted.join(", ") || "none", state(skill), exposure(place, skill),
  ]);
  const empty = ["No skills yet. Upload one below, or run ", code("writ skill add example:echo"), "."];
  return [h("h1", "", "Skills"), section("Installed", table(["Skill", "Version", "Tools", "State", "Exposure"], rows, empty)), upload(place)];
}

/** @param {Place} place */
async function detail(place) {
  const { agent, base, item, refresh } = place;
  const path = `${base}/skills/${item}`;
  /** @type {[Skill, Inspection]} */
  const [skill, inspection] = await Promise.all([api("GET", path), api("GET", `${path}/inspection`)]);
  const remove = async () => {
    if (!confirm(`Remove ${item}, with its grants and stored keys?`)) return;
    await api("DELETE", path);
    location.hash = `#/${agent}/skills`;
  };
  return [
    h("h1", "", skill.name, " ", h("small", "", skill.version), " ", state(skill)),
    inspection.problems.map(({ message, fix }) => h("p", "banner bad", `It cannot run: ${message}. `, code(fix))),
    [...inspection.warnings, ...skill.unusable_rules].map((warning) => h("p", "banner warn", warning)),
    cannotRun(inspection),
    section("File", about(inspection), markdown(inspection), h("p", "actions", exposure(place, skill), button("Remove", remove, "danger")),
      hint("Hidden: only you can run it. Exposed: so can peers whose scope has it. Public: strangers also see it on the card.")),
    grants(path, skill, inspection, refresh),
    trial(agent, path),
  ];
}

/** @param {string} path @param {Skill} skill @param {Inspection} inspection @param {() => Promise<void>} refresh */
function grants(path, { declared, granted, rules }, inspection, refresh) {
  const rows = declared.map((tool) => {
    const [url, isGranted] = [`${path}/grants/${tool}`, granted.includes(tool)];
    const rule = (/** @type {string} */ text) => {
      const bare = tool === "http" ? text.split(" --")[0] : text;
      return h("div", "copy", code(text), button("Take away", () => api("DELETE", `${url}?${new URLSearchParams({ rule: bare })}`).then(refresh), "quiet"));
    };
    const change = button(isGranted ? "Revoke" : "Grant", () => api(isGranted ? "DELETE" : "POST", url).then(refresh));
    change.ariaLabel = `${change.textContent} ${tool}`;
    return [code(tool), imported(inspection, tool), badge(isGranted ? "granted" : "not granted"), rules[tool]?.map(rule), change];
  });
  const withRules = declared.filter((tool) => tool !== "progress");
  const addRule = (/** @type {Fields} */ value) =>
    api("POST", `${path}/grants/${value("tool")}`, { rules: [value("rule")], secret: value("secret") || null, allow_private: !!value("private") }).then(refresh);
  return section("Tools",
    table(["Tool", "Imports", "Grant", "Rules", ""], rows, "It declares no tools, so it can only answer."),
    withRules.length > 0 && [
      form("Add rule", addRule, select("Tool", withRules, "", { name: "tool" }), field("Rule", "rule", { required: true }),
        declared.includes("http") && [field("Secret's name (http)", "secret"), field("Allow a private network (http)", "private", { type: "checkbox" })]),
      hint("http: GET https://host/path/*. Files: name=/folder. llm: a model. a2a-send: a peer. kv: shared."),
    ]);
}

/** @param {string} agent @param {string} path */
function trial(agent, path) {
  const result = h("div", { role: "status" });
  /** @type {string | null} */
  let paused = null;
  const run = async (/** @type {Fields} */ value) => {
    const task_id = paused;
    paused = null;
    /** @type {Answer} */
    const answer = await api("POST", `${path}/calls`, { text: value("text") || null, data: value("data") ? JSON.parse(value("data")) : null, task_id });
    if (answer.state.endsWith("-required")) paused = answer.task_id;
    fill(result, h("p", "", badge(answer.state), " ", answer.task_id && link(agent, `tasks/${answer.task_id}`, "Timeline"), paused && " Your next message answers it."), h("pre", "", answer.text));
  };
  return section("Try it", hint("It runs for real, as the operator."), form("Run", run, field("Message", "text"), field("Data (JSON)", "data")), result);
}
