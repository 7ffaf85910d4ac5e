import * as http from "writ:skill/http@1.0.0";
import * as progress from "writ:skill/progress@1.0.0";

import { data, Failure, text, textOf } from "./.writ/writ-skill.js";

const MOST_LINKS = 100;

/** @type {import("./.writ/writ-skill.js").Run} */
export function run(request) {
  const links = [...new Set(textOf(request).match(/https?:\/\/[^\s<>"')\]]*[^\s<>"')\].,;:!?]/g))];
  if (links.length > MOST_LINKS) throw new Failure(`send ${MOST_LINKS} links at most`);
  const results = links.map((url, place) => {
    progress.status(`link ${place + 1} of ${links.length}`);
    return { url, result: check(url) };
  });
  const count = (/** @type {string} */ start) => results.filter(({ result }) => result.startsWith(start)).length;
  return [text(`${count("ok")} ok, ${count("broken")} broken, ${count("not checked")} not checked`), data(results)];
}

/** @param {string} url */
function check(url) {
  try {
    const { status } = http.send({ method: "HEAD", url, headers: [], body: new Uint8Array(), extras: '{"timeout_ms":5000}' });
    return status < 400 ? "ok" : `broken: HTTP ${status}`;
  } catch (error) {
    const { tag, val } = /** @type {{ payload: import("writ:skill/types@1.0.0").ToolError }} */ (error).payload;
    return tag === "unavailable" ? `broken: ${val}` : `not checked: ${val}`;
  }
}
