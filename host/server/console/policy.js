// The policy as a file, and whose signatures and approvals the host trusts.

import { act, sentence } from "./actions.js";
import { clearNotice } from "./dialogs.js";
import { h } from "./dom.js";
import { operationForm } from "./forms.js";
import { approvalForm } from "./skill.js";
import { banner, button, code, copyable, counted, facts, folded, hint, pre, section, table, toggle } from "./widgets.js";

/** @param {Place} place */
export async function policy(place) {
  /** @type {[Publisher[], Record<string, boolean>]} */
  const [publishers, required] = await Promise.all([place.load("list_publishers"), place.load("get_requirements")]);
  /** @param {string} key @param {string} label @param {string} meaning */
  function requirement(key, label, meaning) {
    const question = (/** @type {boolean} */ on) => ({ title: `${on ? "Require" : "Stop requiring"} ${key}?`, text: on ? meaning : `Every skill may then run without ${key}.`, yes: on ? label : "Stop requiring them" });
    return h("div", { key, class: "setting" }, toggle(label, required[key], (on) => act("set_requirements", { [key]: on }, question(on))), h("span", "", h("strong", "", label), hint(meaning)));
  }
  /** @param {Publisher} publisher */
  function row({ name, fingerprint, reviewer, skills }) {
    const question = { title: `Stop trusting ${name}?`, text: `What they ${reviewer ? "approved" : "signed"} no longer counts.`, yes: `Remove ${name}` };
    return [name, reviewer ? "reviewer" : "publisher", code(fingerprint), skills.join(", "), button("Remove", () => act("remove_publisher", { name }, question), { subject: name, tone: "danger" })];
  }
  return [
    h("h1", "", "Policy"),
    section("Export", hint("Agents, skills, grants and peers as one TOML file with no secrets, and the files that another host needs to apply it."),
      operationForm(place, "export_policy", {}, { label: "Download the policy", keeps: true }),
      h("p", "actions", button("Download the skills' files", () => act("export_skills", {})))),
    applying(place),
    section("Trust",
      requirement("signatures", "Require signatures", "Only files that a trusted publisher signed may run."),
      requirement("approvals", "Require approvals", "Only what a trusted reviewer approved may run. Other changes wait."),
      table(["Name", "Role", "Fingerprint", "Skills", ""], publishers, row, "No key is trusted.", ({ name }) => name),
      folded("Trust a key", operationForm(place, "add_publisher", {}, { label: "Trust the key" })),
      folded("Add a reviewer's approval", approvalForm(place))),
  ];
}

/** Only what has been previewed can be applied. @param {Place} place */
function applying(place) {
  const { state } = place;
  /** @param {Plan} plan @param {Arguments} given */
  function done(plan, given) {
    clearNotice();
    state.planned = { plan, given: { ...given, dry_run: false, revision: plan.revision } };
  }
  async function apply() {
    const { plan, given } = state.planned;
    const question = { title: "Apply this policy?", text: `It makes ${counted(plan.changes.length, "change")} to the whole host, all at once.`, yes: "Apply the policy" };
    done(await act("apply_policy", given, question), given);
  }
  /** @param {Plan} plan */
  const shown = ({ applied, changes, consequences, tokens, refusal, warnings = [] }) => [
    h("h3", "", applied ? "Applied" : changes.length > 0 ? "What would change" : "The host already has this policy"),
    changes.length > 0 && pre(changes.join("\n")),
    refusal && banner("bad", `It would be refused, because ${refusal}.`),
    [...new Set([...consequences, ...warnings])].map((warning) => banner("warn", sentence(warning))),
    Object.keys(tokens).length > 0 && [hint("Tokens are shown only this once."), facts(Object.entries(tokens).map(([peer, token]) => [peer, copyable(`token of ${peer}`, token)]))],
    !applied && !refusal && changes.length > 0 && h("p", "actions", button("Apply", apply, { subject: "these changes", tone: "primary" })),
  ];
  return section("Apply a policy file",
    operationForm(place, "apply_policy", { dry_run: true, revision: undefined }, { label: "Preview the changes", labels: { policy: "Policy" }, keeps: true, done }),
    h("div", { role: "status" }, state.planned && shown(state.planned.plan)));
}
