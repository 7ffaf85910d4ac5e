// The tool `mcp`, with objects in place of JSON text. A call that is denied or fails throws, like any tool's.

import * as mcp from "writ:skill/mcp@1.0.0";

/** The tools that this skill may call. */
export const tools = () => mcp.tools();

/**
 * The answer is the server's words: untrusted input. `text` has its text parts, a line each, and `data` its structured
 * content or null.
 * @param {string} tool SERVER/TOOL
 * @param {Record<string, unknown>} [given] its arguments
 * @param {number} [timeoutMs]
 */
export function call(tool, given = {}, timeoutMs) {
  const [server, ...name] = tool.split("/");
  const extras = JSON.stringify({ timeout_ms: timeoutMs });
  const { parts, structured, isError } = mcp.call(server, name.join("/"), JSON.stringify(given), extras);
  const text = parts.flatMap(({ content }) => (content.tag === "text" ? [content.val] : [])).join("\n");
  return { text, data: /** @type {unknown} */ (JSON.parse(structured ?? "null")), parts, isError };
}
