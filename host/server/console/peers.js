// An agent's peers: who they are, what they may call, and adding one by token or by URL.

import { api } from "./api.js";
import { button, code, copyable, facts, field, fill, form, h, hint, notify, section, table, time, toggle } from "./dom.js";

/** @param {string} text */
const names = (text) => text.split(",").map((name) => name.trim()).filter(Boolean);

/** @param {Place} place */
export async function peers({ base, refresh }) {
  /** @type {[Peer[], Identity]} */
  const [all, identity] = await Promise.all([api("GET", `${base}/peers`), api("GET", `${base}/identity`)]);

  /** @param {Peer} peer */
  async function handOver({ name, token = "" }) {
    await refresh();
    /** @type {HTMLDialogElement} */
    const dialog = h("dialog", { ariaLabel: "New token", onclose: () => dialog.remove() },
      h("h2", "", `Token for ${name}`), hint("It is shown only this once. Hand it over with the URL."),
      facts([["Token", copyable("token", token)], ["URL", copyable("URL", identity.rpc_url)]]), button("Done", () => dialog.close(), "primary"));
    document.body.append(dialog);
    dialog.showModal();
  }

  /** @param {Peer} peer */
  function row({ name, kind, enabled, scope, fingerprint, url, last_seen, last_error, last_error_at }) {
    const path = `${base}/peers/${name}`;
    const setScope = (/** @type {Fields} */ value) => api("PATCH", path, { scope: names(value("scope")) }).then(() => notify(`Saved the scope of ${name}.`));
    return [
      toggle(`Enable ${name}`, enabled, (enabled) => api("PUT", `${path}/enabled`, { enabled })),
      [h("strong", "", name), ` · ${kind}`, fingerprint && hint(code(fingerprint)), url && hint(url)],
      kind !== "outbound" && form("Save", setScope, h("input", { name: "scope", value: scope.join(","), ariaLabel: `Scope of ${name}` })),
      [last_seen ? time(last_seen) : "never", last_error_at && h("p", "bad", "Last error, ", time(last_error_at), ": ", last_error)],
      h("span", "actions",
        kind === "token" && button("Rotate token", () => confirm(`The token that ${name} has now will stop working.`) && api("POST", `${path}/token`).then(handOver)),
        button("Remove", () => confirm(`Remove ${name}, with its stored keys?`) && api("DELETE", path).then(refresh), "danger")),
    ];
  }

  const issue = (/** @type {Fields} */ value) => api("POST", `${base}/peers`, { kind: "token", name: value("name"), scope: names(value("scope")) }).then(handOver);
  return [
    h("h1", "", "Peers"),
    section("Allowed", table(["Enabled", "Peer", "Scope", "Last seen", ""], all.map(row), "No peers, so nobody can call this agent. Issue a token, or add one by URL.")),
    section("Issue a token", hint("For any A2A, MCP or OpenAI client. The scope is skills' names, or * for every exposed one."),
      form("Issue token", issue, field("Name", "name", { required: true }), field("Scope", "scope", { value: "*" }))),
    byUrl(base, identity, refresh),
  ];
}

/** @param {string} base @param {Identity} own @param {() => Promise<void>} refresh */
function byUrl(base, own, refresh) {
  const found = h("div");
  const added = () => refresh().then(() => notify("Added, and disabled until you enable it."));

  /** @param {Fields} value */
  async function look(value) {
    fill(found);
    const place = { url: value("url"), allow_private: !!value("private") };
    /** @type {PeerCard} */
    const card = await api("POST", "/peer-previews", place);
    const name = () => field("Name here", "name", { required: true, value: card.name.toLowerCase().replace(/[^a-z0-9]+/g, "-").replace(/^-|-$/g, "").slice(0, 24) });
    const pin = (/** @type {Fields} */ value) => api("POST", `${base}/key-peers`, { ...place, name: value("name"), fingerprint: value("fingerprint") }).then(added);
    const withToken = async (/** @type {Fields} */ value) => {
      // A name of its own, so that it replaces no other secret.
      const secret = value("token") ? `${value("name").slice(0, 20)}-${Date.now().toString(36)}` : null;
      if (secret) await api("PUT", `/secrets/${encodeURIComponent(secret)}`, { value: value("token") });
      await api("POST", `${base}/peers`, { ...place, kind: "outbound", name: value("name"), secret }).catch(async (error) => {
        if (secret) await api("DELETE", `/secrets/${secret}`);
        throw error;
      });
      await added();
    };
    fill(
      found,
      facts([["Agent", card.name], ["It says", card.description], ["Protocol", card.protocol], ["Its card's fingerprint", card.fingerprint ? code(card.fingerprint) : "none: it is not signed"]]),
      card.fingerprint && [
        h("h3", "", "Pin its key"),
        hint("Get the fingerprint from its operator by another way, and enter that one: copying the one above proves nothing. They need yours: ", code(own.fingerprint)),
        form("Compare and add", pin, name(), field("Fingerprint from its operator", "fingerprint", { required: true })),
      ],
      h("details", { open: !card.fingerprint }, h("summary", "", "Only call it, with a bearer token or none"),
        form("Add endpoint", withToken, field("Endpoint's name", "name", { required: true }), field("Token (never shown again)", "token", { type: "password" }))),
    );
  }

  return section("Add by URL", form("Look up", look, field("Card URL", "url", { type: "url", required: true }), field("Allow a private network", "private", { type: "checkbox" })), found);
}
