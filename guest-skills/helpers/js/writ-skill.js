// Helpers for a Writ skill: a `skill.js` that exports `run(request)`, which returns text, parts or an outcome.
// A tool is a module such as "writ:skill/kv@1.0.0". One that fails throws an error whose `payload.val` is the host's text.

/** @import { Outcome, Part, Request } from "writ:skill/types@1.0.0" */
/** @typedef {string | Part[] | Outcome} Result */
/** @typedef {(request: Request) => Result | Promise<Result>} Run */

/**
 * jco's `process.env` reads `__env__`. A module's top level runs during the build, which has no settings, so the names
 * that it asks for are kept.
 * @type {Set<string | symbol>}
 */
const readDuringBuild = new Set();
Object.assign(globalThis, { __env__: new Proxy({}, { get: (_, name) => void readDuringBuild.add(name) }) });

/** Fails the task. Unlike that of any other error, its message goes to the caller. */
export class Failure extends Error {}

/**
 * The message's text parts, a line each.
 * @param {Request} request
 */
export function textOf({ message }) {
  return message.parts.flatMap(({ content }) => (content.tag === "text" ? [content.val] : [])).join("\n");
}

/**
 * The message's first data part, or null.
 * @param {Request} request
 * @returns {unknown}
 */
export function dataOf({ message }) {
  return JSON.parse(message.parts.flatMap(({ content }) => (content.tag === "data" ? [content.val] : []))[0] ?? "null");
}

/**
 * The files that came in the message. The caller chose their names and media types.
 * @type {(request: Request) => { name?: string, mediaType?: string, bytes: Uint8Array }[]}
 */
export const filesOf = ({ message }) =>
  message.parts.flatMap(({ content, filename, mediaType }) =>
    content.tag === "raw" ? [{ name: filename, mediaType, bytes: content.val }] : [],
  );

/**
 * What the operator set with `writ skill set`.
 * @type {(request: Request, key: string) => string | undefined}
 */
export const setting = ({ extras }, key) => JSON.parse(extras ?? "{}").settings?.[key];

/** @type {(val: string) => Part} */
export const text = (val) => ({ content: { tag: "text", val } });

/** @type {(value: unknown) => Part} */
export const data = (value) => ({ content: { tag: "data", val: JSON.stringify(value) } });

/** @type {(filename: string, mediaType: string, val: Uint8Array) => Part} */
export const file = (filename, mediaType, val) => ({ content: { tag: "raw", val }, filename, mediaType });

/**
 * Pauses the task until the caller answers. `state` comes back as the bytes of `request.state`, in a new instance.
 * @type {(question: string, state?: string) => Outcome}
 */
export const ask = (question, state = "") => ({
  tag: "input-required",
  val: { question: [text(question)], state: new TextEncoder().encode(state) },
});

/**
 * Not async, because a promise makes a short call markedly dearer.
 * @type {(run: Run, request: Request) => Outcome | Promise<Outcome>}
 */
export function handle(run, request) {
  try {
    setVariables(request);
    const result = run(request);
    if (typeof result !== "object" || !("then" in result)) return outcomeOf(result);
    return Promise.resolve(result).then(outcomeOf).catch(failureOf);
  } catch (error) {
    return failureOf(error);
  }
}

/** @type {(request: Request) => void} */
function setVariables({ extras }) {
  const settings = extras ? JSON.parse(extras).settings : {};
  const missed = Object.keys(settings).find((name) => readDuringBuild.has(name));
  if (missed) throw new Error(`process.env.${missed} was read during the build; read it inside a function`);
  /** @type {any} */ (globalThis).__env__ = settings;
}

/** @type {(result: Result) => Outcome} */
function outcomeOf(result) {
  const parts = typeof result === "string" ? [text(result)] : result;
  return Array.isArray(parts) ? { tag: "completed", val: { artifacts: [{ id: "result", parts }] } } : parts;
}

/** @type {(error: unknown) => Outcome} */
function failureOf(error) {
  if (error instanceof Failure) return { tag: "failed", val: error.message };
  const said = /** @type {{ payload?: { val: string } } | undefined} */ (error)?.payload?.val;
  if (said !== undefined) return { tag: "failed", val: said };
  console.error(error instanceof Error ? `${error}\n${error.stack}` : error);
  throw error;
}
