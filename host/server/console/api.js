// The admin API, as whoever signed in. The session's token is for this origin alone, port included.

import { notify } from "./dom.js";

const SESSION = "writ-session";

export class Refused extends Error {
  /** @param {number} status @param {{error: string, problems: Problem[], consequences?: string[]}} body */
  constructor(status, { error, problems, consequences }) {
    super([error, ...problems.map(({ message, fix }) => `${message}; ${fix}`)].join("\n"));
    this.status = status;
    this.consequences = consequences;
  }
}

/** @param {string} method @param {string} url @param {string | null} token @param {object} [body] */
async function request(method, url, token, body) {
  const isFile = body instanceof Blob;
  const response = await fetch(url, {
    method,
    headers: { Authorization: `Bearer ${token}`, "Content-Type": isFile ? "application/wasm" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
  }).catch(() => Promise.reject(new Error("The server does not answer. Check that `writ serve` is running.")));
  if (!response.ok) throw new Refused(response.status, await response.json());
  return response.status === 204 ? null : response.json();
}

/**
 * A change that would block, strand or redirect something is made only once the person has said yes to that.
 * @template T
 * @param {string} method @param {string} path @param {object} [body]
 * @returns {Promise<T>}
 */
export async function api(method, path, body) {
  const send = (/** @type {string} */ url) => request(method, `api/v1${url}`, localStorage.getItem(SESSION), body);
  const answer = await send(path).catch((error) => {
    if (!(error instanceof Refused && error.consequences)) throw error;
    if (!confirm(`Go ahead, although ${error.consequences.join("; and ")}?`)) throw new Error("Nothing was changed.");
    return send(`${path}${path.includes("?") ? "&" : "?"}yes=true`);
  });
  if (method !== "GET" && answer?.warnings?.length) notify(`Done, and ${answer.warnings.join("; and ")}.`, true);
  return answer;
}

export const hasSession = () => localStorage.getItem(SESSION) !== null;

/** @param {string} ticket */
export async function signIn(ticket) {
  localStorage.setItem(SESSION, (await request("POST", "session", ticket)).token);
}

export async function signOut() {
  await request("DELETE", "session", localStorage.getItem(SESSION));
  localStorage.removeItem(SESSION);
}
