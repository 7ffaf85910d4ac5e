// An agent's skills.

import { h } from "./dom.js";
import { operationForm } from "./forms.js";
import { exposureForm, skill, standing } from "./skill.js";
import { upload } from "./upload.js";
import { folded, hint, link, section, table } from "./widgets.js";

/** @param {Place} place */
export async function skills(place) {
  if (place.item) return skill(place);
  const { agent } = place;
  /** @type {Skill[]} */
  const all = await place.load("list_skills", { agent });
  const row = (/** @type {Skill} */ each) => [
    [link(agent, `skills/${each.name}`, each.name), each.default && " (default)", hint(each.description)],
    each.version,
    each.granted.join(", ") || "none",
    [standing(each), [...each.obstacles, ...(each.pending?.obstacles ?? [])].map(({ cause }) => hint(cause))],
    exposureForm(agent, each),
  ];
  return [
    h("h1", "", "Skills"),
    section("Installed", table(["Skill", "Version", "Tools", "State", "Exposure"], all, row, "No skills yet. Upload one below, or install an example.", ({ name }) => name)),
    section("Add a skill", upload(place), folded("Install an example", hint("Such as echo or notes."), operationForm(place, "add_example_skill", { agent }, { label: "Install the example" }))),
  ];
}
