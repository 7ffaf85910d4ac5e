// Uploading a skill: what it asks for is shown before anything is installed.

import { act, attempt, sentence } from "./actions.js";
import { call } from "./api.js";
import { notify } from "./dialogs.js";
import { h } from "./dom.js";
import { badge, banner, button, code, facts, folded, hint, pre, table } from "./widgets.js";

/** @param {Inspection} inspection */
export const about = ({ description, digest, signer, publisher, approved_by, limits, files, packages }) =>
  facts([
    ["Its author says", description],
    ["Digest", code(digest)],
    ["Signed by", signer ? [code(signer), publisher ? ` (${publisher})` : " (not a trusted publisher)"] : "nobody"],
    ["Approved by", approved_by],
    ["Its own files", Object.keys(files).join(", ") || null],
    ["Python packages", packages.join(", ") || null],
    ["Limits", `${limits.memory_bytes / 2 ** 20} MiB of memory, ${limits.timeout_ms / 1000} s a call`],
  ]);

/** @param {Inspection} inspection */
export const markdown = ({ markdown, markdown_is_prompt }) =>
  markdown && folded(markdown_is_prompt ? "Its prompt" : "Its Markdown, in its author's words", pre(markdown));

/** @param {Inspection} inspection */
export const cannotRun = ({ cannot_run }) => Object.entries(cannot_run).map(([path, cause]) => banner("warn", code(path), ` cannot run here: ${cause}.`));

/** @param {Inspection} inspection @param {string} tool */
export const imported = ({ imported, functions }, tool) => (imported.includes(tool) ? functions[tool]?.join(", ") : "nothing, so it is not linked");

/** @param {Difference[]} differences @param {string} ifNone */
export function differenceTable(differences, ifNone) {
  const isOfRights = (/** @type {string} */ kind) => ["tool", "rule", "limit", "exposure", "signer"].includes(kind);
  return table(["Change", "What"], differences, ({ kind, wider, text }) => [badge(wider ? "wider" : isOfRights(kind) ? "narrower" : "changed"), text], ifNone);
}

/** @param {Place} place */
export function upload(place) {
  const { agent, state } = place;
  function onchange(/** @type {any} */ { currentTarget: chooser }) {
    const [chosen] = chooser.files;
    return attempt(chooser, async () => {
      state.upload = undefined;
      if (!chosen) return;
      // A copy, so that what is installed is what was shown, whatever happens to the file meanwhile.
      const file = new File([await chosen.arrayBuffer()], chosen.name);
      chooser.value = "";
      state.upload = { file, preview: await call("preview_skill", { agent, file }) };
    });
  }
  return [
    hint("Choose a .wasm file. You see what it asks for before anything is installed or run."),
    h("input", { type: "file", accept: ".wasm", "aria-label": "Skill file", onchange }),
    h("div", { key: "review" }, state.upload && review(place, state.upload.file, state.upload.preview)),
  ];
}

/** @param {Place} place @param {File} file @param {FilePreview} preview */
function review({ agent, state }, file, { inspection, replaces, differences, consequences }) {
  const { version, declared, declared_rules, problems, warnings } = inspection;
  const name = inspection.name ?? file.name;
  async function install(/** @type {boolean} */ yes) {
    const installed = await act("add_skill", { agent, file, yes });
    if (!installed.warnings) notify(`Installed ${name}.`);
    location.hash = `#/${agent}/skills/${name}`;
  }
  function decline() {
    state.upload = undefined;
    notify("Nothing was installed.");
  }
  const tool = (/** @type {string} */ each) => [code(each), imported(inspection, each), declared_rules[each]?.map((rule) => h("div", "", code(rule)))];
  const isUpgrade = replaces && replaces.digest !== inspection.digest;
  return [
    h("h3", "", name, " ", version),
    about(inspection),
    markdown(inspection),
    cannotRun(inspection),
    warnings.map((warning) => banner("warn", sentence(warning))),
    consequences.map((consequence) => banner("warn", `If you install it, ${consequence}.`)),
    problems.map(({ reason, message, fix }) => banner("bad", h("strong", "", reason), `: ${message}. To mend it: ${fix}.`)),
    inspection.admissible && [
      table(["Tool", "Imports", "Rules that it asks for"], declared, tool, "It declares no tools, so it can only answer."),
      h("h3", "", isUpgrade ? `Against the installed version (${replaces.version ?? replaces.digest.slice(0, 12)})` : "What a yes grants"),
      differenceTable(differences, isUpgrade ? "Its grant stays the same." : "Nothing."),
      h("p", "actions",
        button("Grant and install", () => install(true), { subject: name, tone: "primary" }),
        !replaces && declared.length > 0 && button("Install with nothing granted", () => install(false), { subject: `to ${name}` }),
        button("Decline", decline, { subject: name })),
    ],
  ];
}
