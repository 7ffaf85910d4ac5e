// Uploading a skill: what it asks for is shown before anything is installed.

import { api } from "./api.js";
import { attempt, badge, button, code, facts, fill, h, hint, notify, section, table } from "./dom.js";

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
  markdown && h("details", "", h("summary", "", markdown_is_prompt ? "Its prompt" : "Its Markdown, in its author's words"), h("pre", "", markdown));

/** @param {Inspection} inspection */
export const cannotRun = ({ cannot_run }) =>
  Object.entries(cannot_run).map(([path, cause]) => h("p", "banner warn", code(path), ` cannot run here: ${cause}.`));

/** @param {Inspection} inspection @param {string} tool */
export const imported = ({ imported, functions }, tool) => (imported.includes(tool) ? functions[tool]?.join(", ") : "nothing, so it is not linked");

/** @param {Place} place */
export function upload({ agent, base }) {
  const [input, review] = [h("input", { type: "file", accept: ".wasm", ariaLabel: "Skill file" }), h("div")];

  /** @param {File} file */
  async function preview(file) {
    fill(review);
    /** @type {Preview} */
    const { inspection, replaces, differences, consequences } = await api("POST", `${base}/skill-previews`, file);
    const { name, version, declared, declared_rules, problems } = inspection;
    const install = async (/** @type {boolean} */ yes) => {
      await api("POST", `${base}/skills?yes=${yes}`, file);
      location.hash = `#/${agent}/skills/${name}`;
      notify(`Installed ${name}.`);
    };
    const decline = () => {
      input.value = "";
      fill(review, hint("Nothing was installed."));
    };
    const tools = declared.map((tool) => [code(tool), imported(inspection, tool), declared_rules[tool]?.map((rule) => h("div", "", code(rule)))]);
    const isUpgrade = replaces && replaces.digest !== inspection.digest;
    fill(
      review,
      h("h3", "", name ?? file.name, " ", version),
      about(inspection),
      markdown(inspection),
      cannotRun(inspection),
      consequences.map((consequence) => h("p", "banner warn", `If you install it, ${consequence}.`)),
      problems.map(({ reason, message, fix }) => h("p", "banner bad", h("strong", "", reason), `: ${message}. To mend it: ${fix}.`)),
      inspection.admissible && [
        table(["Tool", "Imports", "Rules that it asks for"], tools, "It declares no tools, so it can only answer."),
        h("h3", "", isUpgrade ? `Against the installed version (${replaces.version ?? replaces.digest.slice(0, 12)})` : "What a yes grants"),
        table(["Change", "What"], differences.map(({ wider, text }) => [badge(wider ? "wider" : "narrower"), text]), isUpgrade ? "Its grant stays the same." : "Nothing."),
        h("p", "actions",
          button("Grant and install", () => install(true), "primary"),
          !replaces && declared.length > 0 && button("Install with nothing granted", () => install(false)),
          button("Decline", decline)),
      ],
    );
  }

  input.onchange = () => attempt(input, () => input.files?.[0] && preview(input.files[0]));
  return section("Upload a skill", hint("Choose a .wasm file. You see what it asks for before anything is installed or run."), input, review);
}
