// Shows any answer of the API's that has no layout of its own.

import { h } from "./dom.js";
import { copyable, facts, pre, table } from "./widgets.js";

/** @param {any} item */
const isRecord = (item) => item !== null && typeof item === "object" && !Array.isArray(item) && !("rawJSON" in item);
/** @param {any} item */
const isPlain = (item) => (Array.isArray(item) ? item.every(isPlain) : !isRecord(item));

/** @param {any} item @param {string} key @returns {Child} */
export function value(item, key = "") {
  if (item === null || item === undefined) return null;
  if (typeof item === "boolean") return item ? "yes" : "no";
  if (typeof item === "string") return ["token", "curl"].includes(key) ? copyable(key, item) : item.includes("\n") ? pre(item) : item;
  if (isRecord(item)) return Object.keys(item).length > 0 && facts(Object.entries(item).map(([name, inner]) => [name.replaceAll("_", " "), value(inner, name)]));
  if (!Array.isArray(item)) return JSON.stringify(item);
  if (item.length === 0) return "none";
  const titles = [...new Set(item.flatMap((row) => (isRecord(row) ? Object.keys(row) : [])))];
  if (titles.length > 0 && titles.length <= 8 && item.every((row) => isRecord(row) && Object.values(row).every(isPlain))) {
    return table(titles, item, (row) => titles.map((title) => value(row[title], title)), "");
  }
  return h("ul", "values", item.map((inner) => h("li", "", value(inner))));
}
