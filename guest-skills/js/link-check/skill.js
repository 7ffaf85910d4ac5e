import * as progress from "writ:skill/progress@1.0.0";

import { data, Failure, filesOf, text, textOf } from "./.writ/writ-skill.js";

const MOST_LINKS = 100;

/** @type {import("./.writ/writ-skill.js").Run} */
export async function run(request) {
  const words = [textOf(request), ...filesOf(request).map(({ bytes }) => new TextDecoder().decode(bytes))].join("\n");
  const links = [...new Set(words.match(/https?:\/\/[^\s<>"')\]]*[^\s<>"')\].,;:!?]/g))];
  if (links.length > MOST_LINKS) throw new Failure(`send ${MOST_LINKS} links at most`);
  progress.status(`checking ${links.length} links`);
  const results = await Promise.all(links.map(async (url) => ({ url, result: await check(url) })));
  const count = (/** @type {string} */ start) => results.filter(({ result }) => result.startsWith(start)).length;
  return [text(`${count("ok")} ok, ${count("broken")} broken, ${count("not checked")} not checked`), data(results)];
}

/** @param {string} url */
async function check(url) {
  try {
    const { ok, status } = await fetch(url, { method: "HEAD" });
    return ok ? "ok" : `broken: HTTP ${status}`;
  } catch {
    return "not checked: its site cannot be reached, or is not granted";
  }
}
