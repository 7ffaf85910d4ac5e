// Calls, refusals and latency, a bar for each minute.

import { h } from "./dom.js";
import { duration, hint } from "./widgets.js";

/** @param {Minute[]} minutes */
export function chart(minutes) {
  const sum = (/** @type {"calls" | "refusals" | "total_ms"} */ key) => minutes.reduce((total, minute) => total + minute[key], 0);
  if (sum("calls") + sum("refusals") === 0) return h("p", "empty", "No calls yet. Try a skill, or hand a peer a token.");
  const count = (/** @type {number} */ value) => value.toLocaleString();
  const millis = (/** @type {number} */ value) => duration(value * 1e3);

  /** @param {string} title @param {number} headline @param {(minute: Minute) => number} valueOf @param {(value: number) => string} show */
  function series(title, headline, valueOf, show, tone = "") {
    const peak = Math.max(...minutes.map(valueOf));
    const bars = minutes.map((minute) =>
      h("i", {
        title: `${new Date(minute.time).toLocaleTimeString(undefined, { timeStyle: "short" })}: ${show(valueOf(minute))}`,
        style: { height: `${peak && (100 * valueOf(minute)) / peak}%` },
      }));
    const scale = `Peak minute: ${show(peak)}`;
    return h("figure", "", h("figcaption", "", title, h("strong", "", show(headline))), h("div", { class: `bars ${tone}`, role: "img", "aria-label": `${title}. ${scale}` }, bars), hint(scale));
  }

  return h("div", "charts",
    series("Calls", sum("calls"), ({ calls }) => calls, count),
    series("Refusals", sum("refusals"), ({ refusals }) => refusals, count, "refusals"),
    series("Mean latency", sum("total_ms") / (sum("calls") || 1), ({ total_ms, calls }) => total_ms / (calls || 1), millis));
}
