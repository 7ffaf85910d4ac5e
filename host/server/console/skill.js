// One skill: its file, exposure, limits and settings, and a way to try it.

import { act, sentence } from "./actions.js";
import { notify } from "./dialogs.js";
import { h } from "./dom.js";
import { operationForm } from "./forms.js";
import { grants } from "./grants.js";
import { guard } from "./guard.js";
import { policyRevision } from "./live.js";
import { draft, messageForm, outcome, tick } from "./messages.js";
import { about, cannotRun, markdown } from "./upload.js";
import { versions } from "./versions.js";
import { badge, banner, button, code, form, hint, link, section, select, table, toggle } from "./widgets.js";

/** @param {Skill} skill */
export const standing = ({ state, pending }) => [badge(state), pending && [" ", badge("awaits approval")]];

/** Choosing changes nothing until it is applied, since an arrow key chooses too. @param {string} agent @param {Skill} skill */
export const exposureForm = (agent, { name, exposure }) =>
  form({ label: "Apply", subject: `the exposure of ${name}` }, (control) => act("set_exposure", { agent, skill: name, exposure: control("exposure").value }),
    select(["hidden", "exposed", "public"], exposure, { name: "exposure", "aria-label": `Exposure of ${name}` }));

/** @param {Place} place */
export async function skill(place) {
  const { agent, item, load } = place;
  const named = { agent, skill: item };
  /** @type {[Skill, Inspection]} */
  const [own, inspection] = await Promise.all([load("get_skill", named), load("inspect_skill", named, policyRevision())]);
  async function remove() {
    await act("remove_skill", named, { title: `Remove ${item}?`, text: "Its grants, its earlier versions and the keys that it has stored go with it.", yes: `Remove ${item}` });
    location.hash = `#/${agent}/skills`;
  }
  const asDefault = own.default
    ? button("Stop being the default", () => act("set_default_skill", { agent }), { subject: `skill: ${item}` })
    : button("Make it the default", () => act("set_default_skill", named), { subject: `skill: ${item}` });
  return [
    h("h1", "", own.name, " ", h("small", "", own.version), " ", standing(own)),
    own.obstacles.map(({ cause, fix }) => banner("bad", `It cannot run: ${cause}. `, code(fix))),
    [...inspection.warnings.filter((text) => !text.endsWith("waits for approval")), ...own.unusable_rules].map((warning) => banner("warn", sentence(warning))),
    cannotRun(inspection),
    waiting(place, own),
    section("File", about(inspection), markdown(inspection),
      h("div", "actions", exposureForm(agent, own), asDefault, button("Remove", remove, { subject: item, tone: "danger" })),
      hint("Hidden: only you can run it. Exposed: so can peers whose scope has it. Public: strangers also see it on the card.")),
    grants(place, own, inspection),
    guard(place, own),
    await trial(place),
    await versions(place, own),
    h("div", "pair", limits(place, own), settings(place, own)),
  ];
}

/** @param {Place} place @param {Skill} skill */
function waiting(place, { pending, obstacles }) {
  if (!pending && !obstacles.some(({ fix }) => fix.startsWith("writ skill approve"))) return null;
  return section("Waiting for a reviewer",
    pending && h("p", "", `The installed version keeps serving. ${pending.version ?? "The file"} `, code(pending.digest.slice(0, 12)), " takes over with its approval."),
    pending?.obstacles.map(({ cause }) => hint(sentence(cause))),
    approvalForm(place));
}

/** @param {Place} place */
export const approvalForm = (place) =>
  operationForm(place, "add_approval", {}, {
    label: "Add the approval", labels: { approval: "Approval" }, done: ({ warnings, agent, skill }) => warnings || notify(`Took the approval of ${agent}/${skill}.`),
  });

/** @param {Place} place @param {Skill} skill */
function limits(place, { name, durable, limits, call_tokens, day_tokens }) {
  const values = { memory: `${limits.memory_bytes / 2 ** 20}MiB`, timeout: `${limits.timeout_ms / 1000}s`, call_tokens, day_tokens };
  const only = ["memory", "timeout", ...(call_tokens === null ? [] : ["call_tokens", "day_tokens"])];
  const labels = { call_tokens: "Tokens a call", day_tokens: "Tokens a day" };
  return section("Limits", operationForm(place, "limit_skill", { agent: place.agent, skill: name }, { label: "Save the limits", subject: `of ${name}`, only, values, labels }),
    h("p", "actions", toggle(`Durable tasks of ${name}`, durable, (on) => act("set_durable", { agent: place.agent, skill: name, durable: on })), "Durable tasks"),
    hint("A durable task goes on after a crash or a deploy, and sleeps without an instance."));
}

/** @param {Place} place @param {Skill} skill */
function settings(place, { name, settings }) {
  const named = { agent: place.agent, skill: name };
  const remove = (/** @type {string} */ key) =>
    act("set_skill", { ...named, settings: { [key]: "" } }, { title: `Remove the setting ${key}?`, text: `${name} no longer finds it in its environment.`, yes: `Remove ${key}` });
  return section("Settings",
    table(["Setting", "Value", ""], Object.entries(settings), ([key, value]) => [code(key), value, button("Remove", () => remove(key), { subject: `the setting ${key}`, tone: "quiet" })], "", ([key]) => key),
    operationForm(place, "set_skill", named, { label: "Save the settings", subject: `of ${name}` }), hint("They are its environment variables, and no place for secrets."));
}

/** @param {Place} place */
async function trial(place) {
  const { agent, item, state, load } = place;
  /** @type {Outcome | undefined} */
  let last = state.tried;
  let isSuspended = false;
  // It may have been answered, canceled or deleted elsewhere.
  if (last?.state.endsWith("-required")) {
    const now = await load("explain_task", { agent, task: last.task_id }).catch((error) => (error.status === 404 ? { state: "deleted" } : Promise.reject(error)));
    last = { ...last, state: now.state };
    isSuspended = Boolean(now.wakes);
  }
  const paused = last?.state.endsWith("-required") && !isSuspended ? last.task_id : null;
  const fixed = { agent, skill: item, task_id: paused ?? undefined };
  /** The call answers only at its end, so until then its task is found by a context of its own. */
  function check(/** @type {Arguments} */ given) {
    given.context_id = state.sending = paused ? last?.context_id : `console-${crypto.getRandomValues(new BigUint64Array(1))[0]}`;
    state.tried = paused ? last : undefined;
    place.redraw();
  }
  const isSending = state.sending && document.querySelector("[aria-label='Try it'] [aria-busy]");
  const running = isSending && place.later("list_tasks", { agent, context: state.sending, state: "working" }, tick()).value?.tasks[0]?.id;
  return section("Try it", hint("It runs for real, as the operator."),
    messageForm(place, "call_skill", fixed, { label: "Send", subject: `to ${item}`, keeps: true, check, done: (answer) => (state.tried = answer) }),
    isSending && draft(place, running),
    h("div", { role: "status" }, last && outcome(last, last.task_id && link(agent, `tasks/${last.task_id}`, "Timeline"), isSuspended && link(agent, "confirmations", "Answer its confirmation"),
      paused && [h("span", "", "Your next message answers it."), button("Start a new task", () => (state.tried = undefined))])));
}
