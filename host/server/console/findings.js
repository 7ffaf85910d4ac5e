// The report's findings, grouped by kind, and accepting one.

import { act } from "./actions.js";
import { h } from "./dom.js";
import { operationForm } from "./forms.js";
import { badge, banner, button, code, copyable, counted, folded, hint, link, section } from "./widgets.js";

/** @param {Place} place @param {ExposureReport} report */
export function findings(place, report) {
  const { agent } = place;

  /** @param {Finding} finding */
  function item({ kind, skill, peer, mcp_server, message, fix, waiting, older_version, lapsed, acceptance }) {
    const name = skill ?? peer ?? mcp_server ?? "";
    const risk = { agent, finding: kind, skill: skill ?? undefined, peer: peer ?? undefined, mcp_server };
    const subject = `${kind} of ${name}`;
    const withdraw = () => act("withdraw_finding", risk, { title: `Withdraw the acceptance of ${subject}?`, text: "Its reason is deleted, and the report counts the finding again.", yes: "Withdraw it" });
    return h("li", { key: `${name} ${message} ${waiting} ${older_version}` },
      h("p", "", link(agent, mcp_server ? "mcp" : `${skill ? "skills" : "peers"}/${name}`, name), acceptance && ` · ${kind}`, waiting && [" ", badge("awaits approval")],
        older_version && [" · only for unfinished tasks on ", code(older_version.slice(0, 12))], ": ", message),
      lapsed && banner("warn", lapsed),
      acceptance
        ? h("div", "actions", hint(`Accepted${acceptance.by ? ` by ${acceptance.by}` : ""}: ${acceptance.reason}`), button("Withdraw", withdraw, { subject: `the acceptance of ${subject}`, tone: "quiet" }))
        : [copyable(`command for ${subject}`, fix), folded(`Accept ${subject}…`, operationForm(place, "accept_finding", risk, { label: "Accept", subject, labels: { reason: "Why it can be tolerated", by: "Accepted by" } }))]);
  }

  const groups = Map.groupBy(report.findings, ({ severity, kind }) => `${severity} ${kind}`);
  const group = (/** @type {[string, Finding[]]} */ [key, list]) =>
    h("details", { key, open: list[0].severity === "high" && list.length <= 5 },
      h("summary", "", badge(list[0].severity), " ", h("strong", "", list[0].kind), ` · ${counted(list.length, "finding")}`), h("ul", "findings", list.map(item)));
  return section("Findings",
    groups.size > 0 ? [...groups].map(group) : h("p", "empty", "Nothing to tighten."),
    report.accepted.length > 0 && h("details", { key: "accepted" }, h("summary", "", `Accepted · ${counted(report.accepted.length, "finding")}`), h("ul", "findings", report.accepted.map(item))));
}
