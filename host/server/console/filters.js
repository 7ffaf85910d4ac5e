// The filters that tasks, activity and the audit trail share, and paging. Both live in the address, so a view can be linked to.

import { Refused } from "./api.js";
import { h } from "./dom.js";
import { banner, field, form, hint, labelled, link, select } from "./widgets.js";

/** @param {Place} place @param {string} label @param {string} name @param {string[]} values */
export const choice = ({ query }, label, name, values) => labelled(label, select(["", ...values], query[name] ?? "", { name }, "Any"));

/** @param {Place} place @param {string} label @param {string} name */
export const tick = ({ query }, label, name) => field(label, name, { type: "checkbox", checked: name in query });

/** @param {Place} place @param {string} label @param {string} name */
export const text = ({ query }, label, name) => field(label, name, { value: query[name] });

/** `more` is by the names of its fields. @param {Place} place @param {Record<string, Child>} more */
export function filters(place, more = {}) {
  function apply(/** @type {Fields} */ control) {
    const read = (/** @type {string} */ name) => (control(name).type === "checkbox" ? (control(name).checked ? "true" : "") : control(name).value.trim());
    const given = ["since", "until", "peer", "skill", ...Object.keys(more)].map((name) => [name, read(name)]).filter(([, value]) => value);
    location.hash = `#/${place.agent}/${place.page}?${new URLSearchParams(given)}`;
  }
  return [
    form({ label: "Filter", keeps: true, layout: "filters" }, apply,
      text(place, "Since", "since"), text(place, "Until", "until"), text(place, "Peer", "peer"), text(place, "Skill", "skill"), Object.values(more)),
    hint("A time is a length such as 2h, today, yesterday, a date (in UTC), or 2026-01-31T09:00:00Z."),
  ];
}

/** @param {Error} error */
export const wrongFilter = (error) => h("div", { key: "wrong", role: "alert" }, banner("bad", error.message));

/** A filter that the server refuses takes the place of the results alone. @template T @param {Promise<T>} answer @param {(value: T) => Child} show */
export const results = (answer, show) =>
  answer.then(show, (error) => (error instanceof Refused && [400, 404].includes(error.status) ? wrongFilter(error) : Promise.reject(error)));

/** @param {Place} place @param {string} what @param {string | null} next */
export function pages({ agent, page, query }, what, next) {
  const { before, ...rest } = query;
  const to = (/** @type {string} */ label, /** @type {Record<string, string>} */ keys) => h("span", { key: label }, link(agent, `${page}?${new URLSearchParams(keys)}`, label));
  return h("p", { key: "pages", class: "actions" }, before && to(`Newest ${what}`, rest), next ? to(`Older ${what}`, { ...rest, before: next }) : before && h("span", "hint", `There are no older ${what}.`));
}
