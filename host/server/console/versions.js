// The files that a skill has had: going back to one, and blocking one.

import { act, sentence } from "./actions.js";
import { call } from "./api.js";
import { show } from "./dialogs.js";
import { h } from "./dom.js";
import { policyRevision } from "./live.js";
import { differenceTable } from "./upload.js";
import { badge, banner, button, code, pre, section, table, time } from "./widgets.js";

/** @param {Place} place @param {Skill} skill */
export async function versions({ agent, load }, { name, pending }) {
  const named = { agent, skill: name };
  /** @type {Version[]} */
  const all = await load("list_versions", named, policyRevision());

  /** @param {Version} version */
  function row({ digest, version, added, signer, declared, current, blocked }) {
    const short = digest.slice(0, 12);
    const title = version ? `${version} (${short})` : short;
    async function rollBack() {
      /** @type {InstallPreview} */
      const { differences, consequences, request } = await call("preview_rollback", { ...named, version: digest });
      const text = [
        request.length > 0 && banner("warn", `It asks for more than the installed version: ${request.join("; ")}.`),
        consequences.map((consequence) => banner("warn", sentence(consequence))),
        differenceTable(differences, "Its grant stays the same."),
        h("p", "", "No call fails. Tasks that have begun stay on their version."),
      ];
      await act("roll_back_skill", { ...named, version: digest, yes: true }, { title: `Roll ${name} back to ${title}?`, text, yes: "Roll back" });
    }
    async function compare() {
      /** @type {{differences: Difference[]}} */
      const { differences } = await call("compare_versions", { ...named, new: digest });
      const texts = differences.map(({ text, lines }) => lines && [h("h3", "", text), pre(lines)]);
      await show(`From the installed version to ${title}`, [differenceTable(differences, "They are the same file."), texts], ["Close"]);
    }
    const verb = blocked ? "Unblock" : "Block";
    const effect = blocked ? "Every agent that has this file may run it again." : "No agent can run or install this file, and its running tasks fail.";
    const block = () => act("block_file", { digest, blocked: !blocked }, { title: `${verb} ${name} ${title}?`, text: effect, yes: `${verb} the file` });
    return [
      [version, " ", code(short)], time(added), declared.join(", ") || "none", signer && code(signer.slice(0, 12)),
      [current && badge("current", blocked ? "" : "good"), " ", blocked && badge("blocked"), " ", !current && pending?.digest === digest && badge("awaits approval")],
      h("span", "actions",
        !current && button("Compare", compare, { subject: `with ${title}` }),
        !current && !blocked && pending?.digest !== digest && button("Roll back", rollBack, { subject: `to ${title}` }),
        button("Download", () => act("export_skill", { ...named, version: digest }), { subject: title }),
        button(verb, block, { subject: title, tone: blocked ? "" : "danger" })),
    ];
  }

  return section("Versions", table(["Version", "Added", "Tools", "Signer", "State", ""], all.toReversed(), row, "", ({ digest }) => digest));
}
