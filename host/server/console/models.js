// The host's language models.

import { act } from "./actions.js";
import { show } from "./dialogs.js";
import { h } from "./dom.js";
import { operationForm } from "./forms.js";
import { badge, button, code, hint, link, section, table } from "./widgets.js";

/** @param {Place} place */
export async function models(place) {
  /** @type {[Model[], Secret[]]} */
  const [all, secrets] = await Promise.all([place.load("list_models"), place.load("list_secrets")]);
  /** @param {Model} model */
  function row({ name, id, url, secret, options = {}, allow_private, default: isDefault }) {
    const choose = () => act("set_default_model", { name }, { title: `Make ${name} the default model?`, text: "Every skill whose grant names no model sends its text there from now on.", yes: `Use ${name}` });
    async function test() {
      /** @type {{checks: {check: string, ok: boolean, detail: string}[]}} */
      const { checks } = await act("test_model", { name });
      await show(`Test of ${name}`, table(["Check", "Result", "It said"], checks, ({ check, ok, detail }) => [check, badge(ok ? "ok" : "failed", ok ? "good" : "bad"), detail], ""), ["Close"]);
    }
    const remove = () => act("remove_model", { name }, { title: `Remove the model ${name}?`, text: "Skills that use it are blocked. None is moved to another model.", yes: `Remove ${name}` });
    return [
      [h("strong", "", name), " ", isDefault && badge("default"), id !== name && hint(id)],
      [code(url), allow_private && hint("It may be on a private network."), Object.entries(options).map(([key, value]) => hint(`${key}=${JSON.stringify(value)}`))],
      [secret ?? "none", " ", secret && !secrets.some((each) => each.name === secret) && link(place.agent, "secrets", badge("missing", "bad"))],
      h("span", "actions", button("Test", test, { subject: `the model ${name}` }), !isDefault && button("Make default", choose, { subject: `model: ${name}` }), button("Remove", remove, { subject: `the model ${name}`, tone: "danger" })),
    ];
  }
  const replacing = (/** @type {Arguments} */ { name }) =>
    all.some((model) => model.name === name) ? { title: `Replace the model ${name}?`, text: "Skills that use it send their text to the new address.", yes: `Replace ${name}` } : undefined;
  return [
    h("h1", "", "Models"),
    section("Of this host", table(["Model", "URL", "Secret", ""], all, row, "No models, so a skill that declares llm cannot run. Add one below.", ({ name }) => name)),
    section("Add or replace a model", hint("Any OpenAI-compatible chat endpoint. Store its API key under ", link(place.agent, "secrets", "Secrets"), " first."),
      operationForm(place, "set_model", {}, { label: "Save the model", question: replacing })),
  ];
}
