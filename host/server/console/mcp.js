// The host's MCP servers, and the pinned definitions of their tools.

import { act } from "./actions.js";
import { ask, notify } from "./dialogs.js";
import { h } from "./dom.js";
import { operationForm } from "./forms.js";
import { badge, banner, button, code, counted, facts, folded, hint, link, pre, section, table } from "./widgets.js";

/** A model also reads what a person cannot see. @param {string} text */
const visible = (text) => text.replace(/[\p{Default_Ignorable_Code_Point}]/gu, (found) => `\\u{${found.codePointAt(0)?.toString(16)}}`);

/** @param {string} name */
async function refresh(name) {
  /** @type {{changes: {tool: string, change: string, lines: string}[], revision: string}} */
  const { changes, revision } = await act("refresh_mcp_server", { name });
  if (changes.length === 0) return notify(`The tools of ${name} are as they were pinned.`);
  const text = [
    h("p", "", "A tool that changed or is gone stays blocked until you pin these. A new one is granted to nobody."),
    changes.map(({ tool, change, lines }) => [h("p", "", code(tool), " ", badge(change)), pre(lines)]),
  ];
  if (await ask({ title: `The tools of ${name} differ`, text, yes: "Pin these" })) await act("refresh_mcp_server", { name, accept: revision });
}

/** @param {[string, McpTool]} entry */
function toolRow([name, { description, input_schema, hints }]) {
  const claimed = Object.keys(hints).filter((key) => hints[key]);
  return [code(name), [h("p", "", visible(description)), folded(`Schema of ${name}`, pre(visible(JSON.stringify(input_schema, null, 2))))], claimed.join(", ")];
}

/** @param {McpServer} server */
function describe({ name, url, command, secret, secret_env, oauth, allow_private, shared_session, tools, granted }) {
  const remove = () => act("remove_mcp_server", { name }, { title: `Remove the MCP server ${name}?`, text: "Every rule that names it goes too.", yes: `Remove ${name}` });
  const rules = granted.map(({ agent, skill, rule }) => h("div", "", link(agent, `skills/${skill}`, `${agent}/${skill}`), " ", code(rule)));
  return section(`Server ${name}`,
    command && banner("warn", "This is a program, which runs outside the sandbox. Only the command line can set one."),
    facts([
      ["URL", url && [code(url), allow_private && hint("It may be on a private network.")]],
      ["Command", command && code(command.join(" "))],
      ["Secrets", [secret, ...Object.values(secret_env)].filter(Boolean).join(", ")],
      ["OAuth client", oauth && [oauth.client_id, " at ", code(oauth.token_url)]],
      ["Sessions", shared_session ? badge("one for all callers", "bad") : "One for each skill and caller"],
      ["Granted", rules.length > 0 ? rules : "To no skill yet. Add an mcp rule on a skill's page."],
    ]),
    h("details", { key: "tools" }, h("summary", "", counted(Object.keys(tools).length, "pinned tool")),
      table(["Tool", "What a model is told", "Hints (not trusted)"], Object.entries(tools), toolRow, "It offers none.", ([tool]) => tool)),
    h("p", "actions", button("Refresh", () => refresh(name), { subject: `the tools of ${name}` }), button("Remove", remove, { subject: `the MCP server ${name}`, tone: "danger" })));
}

/** @param {Place} place */
export async function mcp(place) {
  /** @type {McpServer[]} */
  const all = await place.load("list_mcp_servers");
  const replacing = (/** @type {Arguments} */ { name }) =>
    all.some((server) => server.name === name) ? { title: `Replace the MCP server ${name}?`, text: "Skills that are granted its tools send their calls to the new address.", yes: `Replace ${name}` } : undefined;
  return [
    h("h1", "", "MCP servers"),
    all.length > 0 ? all.map(describe) : h("p", "empty", "No MCP servers, so a skill that declares mcp cannot run. Add one below."),
    section("Add or replace a server", hint("Its tools are pinned as they are now. Store its key under ", link(place.agent, "secrets", "Secrets"), " first."),
      operationForm(place, "set_mcp_server", {}, { label: "Save the server", question: replacing })),
  ];
}
