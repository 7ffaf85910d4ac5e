// Follows the server: asks each second whether anything has changed, says how the connection is, and keeps a page's
// answers for as long as they hold.

import { Refused, SESSION, call, hasSession } from "./api.js";
import { h, part, render } from "./dom.js";
import { time } from "./widgets.js";

const INTERVAL_MS = 1000;
const SLOW_MS = 3000;
const LOST_MS = 15000;
/** Some things change without a record, such as a folder that goes. */
const STALE_MS = 5000;

/** @type {Revision | null} */
let revision = null;
/** When this page first heard from a server, by the servers' clock. One that started later was restarted. */
let firstHeard = "";
let acknowledged = "";
/** @type {() => Promise<void>} */
let draw = async () => {};

/** @param {"" | "warn" | "bad"} tone @param {Child[]} words */
function report(tone, ...words) {
  render(part("#connection"), tone && h("p", `banner ${tone}`, words));
  part("main").classList.toggle("stale", tone === "bad");
}

/** @param {Revision} now */
function reportRestart({ started }) {
  const dismiss = () => {
    acknowledged = started;
    report("");
  };
  if (started <= firstHeard || started <= acknowledged) return report("");
  report("warn", "The server was restarted at ", time(started), ". This page is up to date again. ", h("button", { onclick: dismiss }, "Dismiss the restart"));
}

/** Asks the server how things stand, and draws the page. */
export async function refresh() {
  const token = localStorage.getItem(SESSION);
  const asOf = () => (revision ? ["What you see is from ", time(revision.time), "."] : "");
  const slow = setTimeout(() => part("main").classList.contains("stale") || report("warn", "The server is slow to answer. ", asOf()), SLOW_MS);
  try {
    if (token) {
      /** @type {Revision} */
      const now = await call("get_revision", {}, AbortSignal.timeout(LOST_MS));
      firstHeard ||= now.time;
      revision = now;
      reportRestart(now);
    }
  } catch (error) {
    if (!(error instanceof Refused)) report("bad", "The server does not answer. Trying again. ", asOf());
    else if (error.status !== 401) report("bad", `The server cannot answer: ${error.message} `, asOf());
    // Another tab may have signed in meanwhile.
    else if (token === localStorage.getItem(SESSION)) localStorage.removeItem(SESSION);
  }
  if (!hasSession()) {
    firstHeard = "";
    report("");
  }
  await draw().finally(() => clearTimeout(slow));
}

/** Never returns. A page that is costly to draw is drawn less often. @param {() => Promise<void>} drawPage */
export async function follow(drawPage) {
  draw = drawPage;
  for (;;) {
    const began = performance.now();
    if (!document.hidden) await refresh();
    const pause = Math.min(Math.max(INTERVAL_MS, 4 * (performance.now() - began)), LOST_MS);
    await new Promise((done) => {
      setTimeout(done, part("main").classList.contains("stale") ? INTERVAL_MS : pause);
      document.onvisibilitychange = done;
    });
  }
}

export const policyRevision = () => revision?.policy;
export const lastPoll = () => revision?.time;
/** Changes once in that many seconds. @param {number} seconds */
export const every = (seconds) => Math.floor(Date.parse(revision?.time ?? "") / 1000 / seconds);
const anyChange = () => `${revision?.policy} ${revision?.trail} ${every(STALE_MS / 1000)}`;

/** The answers of one visit to a page. Each is asked for again once its `version` is another. */
export class Answers {
  /** @type {Map<string, {version: string, answer: Promise<any>, latest: Later<any>}>} */
  #known = new Map();

  /** @param {string} id @param {Arguments} given @param {unknown} version */
  #entry(id, given, version) {
    const name = `${id} ${JSON.stringify(given)}`;
    const known = this.#known.get(name);
    if (known?.version === String(version)) return known;
    const entry = { version: String(version), answer: call(id, given), latest: known?.latest ?? {} };
    this.#known.set(name, entry);
    // A server that did not answer is asked again at the next poll.
    entry.answer.catch((error) => (error instanceof Refused && error.status < 500 && error.status !== 401) || setTimeout(() => (entry.version = ""), INTERVAL_MS));
    return entry;
  }

  /** @param {string} id @param {Arguments} given @param {unknown} version @returns {Promise<any>} */
  load = (id, given = {}, version = anyChange()) => this.#entry(id, given, version).answer;

  /**
   * For an answer that the page does not wait for: the latest so far. The page is drawn again when a newer one comes.
   * @param {string} id @param {Arguments} given @param {unknown} version @returns {Later<any>}
   */
  later = (id, given, version) => {
    const known = this.#known.get(`${id} ${JSON.stringify(given)}`);
    if (known?.latest.isComing) return known.latest;
    const entry = this.#entry(id, given, version);
    if (entry !== known) {
      entry.latest = { ...entry.latest, isComing: true };
      entry.answer.then((value) => ({ value }), (error) => ({ error })).then((latest) => {
        entry.latest = latest;
        return draw();
      });
    }
    return entry.latest;
  };
}
