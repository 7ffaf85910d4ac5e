// Signs in, and draws the page that the address names: #/AGENT/PAGE/ITEM?FILTERS.

import { Refused, api, hasSession, signIn, signOut } from "./api.js";
import { audit } from "./audit.js";
import { button, chooser, code, fill, h, hint, section } from "./dom.js";
import { exposure } from "./exposure.js";
import { overview } from "./overview.js";
import { peers } from "./peers.js";
import { skills } from "./skills.js";
import { tasks } from "./tasks.js";

/** @type {Map<string, (place: Place) => Promise<Child>>} */
const PAGES = new Map(Object.entries({ overview, skills, exposure, peers, tasks, audit }));
const [header, main] = [document.querySelector("header"), document.querySelector("main")];
let latest = 0;

const brand = () => h("span", "brand", h("img", { src: "icon.svg", alt: "" }), "Writ");

/** @param {string} cause @returns {[Child, Child]} */
const signedOut = (cause) => [brand(), section("Sign in", h("p", "", "Run ", code("writ console"), " on this host, and open the link that it prints."), hint(cause))];

/** The header, and the page. @returns {Promise<[Child, Child]>} */
async function load() {
  const ticket = location.hash.match(/^#ticket=(.*)/)?.[1];
  if (ticket) {
    history.replaceState(null, "", "#/");
    await signIn(ticket);
  }
  if (!hasSession()) return signedOut("");
  /** @type {Agent[]} */
  const agents = await api("GET", "/agents");
  const [path, query] = location.hash.split("?");
  const [, named, page = "overview", item = ""] = path.split("/");
  // Only an address that names no agent means the default one. Otherwise its buttons would act on another agent.
  const agent = agents.find((each) => (named ? each.name === named : each.default))?.name;
  if (named && !agent) return [brand(), section("No such agent", h("p", "", "There is no agent ", code(named), ". It may have been removed."), h("a", { href: "#/" }, "Go to the default agent"))];
  if (!agent) return [brand(), section("No agents", h("p", "", "Add one with ", code("writ agent add NAME"), "."))];
  const tab = (/** @type {string} */ name) => h("a", { href: `#/${agent}/${name}`, ariaCurrent: name === page ? "page" : null }, name[0].toUpperCase() + name.slice(1));
  // An action that ends after its page was left must not wipe what is being typed on the next one.
  const refresh = async () => (location.hash.split("?")[0] === path ? draw() : undefined);
  const place = { agent, base: `/agents/${agent}`, item: item.replace(/[^\w-]/g, ""), query: new URLSearchParams(query), refresh };
  document.title = `${agent} · ${page} · Writ`;
  return [
    [
      brand(),
      chooser("Agent", agents.map(({ name }) => name), agent, (name) => (location.hash = `#/${name}/${page}`)),
      h("nav", "", [...PAGES.keys()].map(tab)),
      button("Sign out", () => signOut().then(draw), "quiet"),
    ],
    await (PAGES.get(page) ?? overview)(place).catch(failed),
  ];
}

/** @param {Error} error */
const failed = (error) => section("This page cannot be shown", h("p", "bad", error.message), button("Try again", draw));

async function draw() {
  const turn = ++latest;
  const [top, page] = await load().catch((error) => (error instanceof Refused && error.status === 401 ? signedOut(error.message.replace(/^\w+: /, "")) : [brand(), failed(error)]));
  if (turn !== latest || !header || !main) return;
  // Whoever uses a keyboard stays on the control that they used.
  const focused = document.activeElement?.ariaLabel;
  fill(header, top);
  fill(main, page);
  const again = focused && document.querySelector(`[aria-label="${CSS.escape(focused)}"]`);
  (again instanceof HTMLElement ? again : main).focus({ preventScroll: true });
}

addEventListener("hashchange", () => draw().then(() => scrollTo(0, 0)));
draw();
