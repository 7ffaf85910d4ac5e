// The admin API, as whoever signed in. The session's token is for this origin alone, port included.

const SESSION = "writ-session";

export class Refused extends Error {
  /** @param {number} status @param {{error: string, problems: Problem[]}} body */
  constructor(status, { error, problems }) {
    super([error, ...problems.map(({ message, fix }) => `${message}; ${fix}`)].join("\n"));
    this.status = status;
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
 * @template T
 * @param {string} method @param {string} path @param {object} [body]
 * @returns {Promise<T>}
 */
export const api = (method, path, body) => request(method, `api/v1${path}`, localStorage.getItem(SESSION), body);

export const hasSession = () => localStorage.getItem(SESSION) !== null;

/** @param {string} ticket */
export async function signIn(ticket) {
  localStorage.setItem(SESSION, (await request("POST", "session", ticket)).token);
}

export async function signOut() {
  await request("DELETE", "session", localStorage.getItem(SESSION));
  localStorage.removeItem(SESSION);
}
