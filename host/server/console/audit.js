// The host's audit trail, newest first, and whether it verifies.

import { api } from "./api.js";
import { badge, code, field, fill, filters, h, hint, link, select, table, time } from "./dom.js";

const CATEGORIES = ["", "a2a.auth", "a2a.rpc", "a2a.task", "a2a.out", "sandbox.tool", "admin.change"];
const TEXTS = ["agent", "peer", "skill", "task"];

/** It reads the whole trail, so the records do not wait for it. */
function verification() {
  const banner = h("p", { className: "banner", role: "status" }, "Verifying the trail…");
  /** @param {string} tone @param {Child[]} words */
  const show = (tone, ...words) => {
    banner.className = `banner ${tone}`;
    fill(banner, words);
  };
  api("GET", "/audit/verification").then(
    (/** @type {{ok: boolean, message: string, records: number, chains: {fingerprint: string}[]}} */ found) =>
      found.ok
        ? show("good", `The trail verifies: ${found.records.toLocaleString()} records, signed by `, code(found.chains[0].fingerprint))
        : show("bad", `The trail does not verify: ${found.message}.`),
    (error) => show("bad", `The trail could not be verified: ${error.message}`),
  );
  return banner;
}

/** @param {Place} place */
export async function audit(place) {
  const { agent, query } = place;
  /** @type {{records: (AuditRecord & {agent?: string})[], next: string | null}} */
  const { records, next } = await api("GET", `/audit?${query}`);
  const rows = records.map((record) => [
    time(record.time),
    [record.event, record.count && record.count > 1 ? ` ×${record.count}` : "", hint(record.category)],
    badge(record.decision),
    record.actor ?? record.peer,
    [record.agent, record.skill].filter(Boolean).join("/"),
    [[record.actor && record.peer, record.state, record.reason, record.rule, record.detail].filter(Boolean).join(" · "), " ", record.task && link(record.agent ?? agent, `tasks/${record.task}`, "Task")],
  ]);
  const older = new URLSearchParams({ ...Object.fromEntries(query), before: next ?? "" });
  return [
    h("h1", "", "Audit trail"),
    verification(),
    h("section", "",
      filters(place, "audit", ["category", "denied", ...TEXTS],
        select("Any category", CATEGORIES, query.get("category") ?? "", { name: "category" }),
        TEXTS.map((name) => field(name[0].toUpperCase() + name.slice(1), name, { value: query.get(name) ?? "" })),
        field("Only denied", "denied", { type: "checkbox", value: "true", checked: query.has("denied") })),
      table(["Time", "Event", "Decision", "By", "On", "Detail"], rows, "No record here matches. Widen the filters."),
      next !== null && link(agent, `audit?${older}`, "Older records")),
  ];
}
