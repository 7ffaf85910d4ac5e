// Notices, and the dialogs that ask before something is done or show what is shown only once.

import { h, part, render, withCode } from "./dom.js";

/** @type {ReturnType<typeof setTimeout> | undefined} */
let fading;

/** What the first half of a double click was on. @type {EventTarget | null} */
let firstTarget = null;

/** The second half may land on a dialog that the first one opened, or behind one that it closed. @param {MouseEvent} event */
function dropStrayClick(event) {
  if (event.detail <= 1) firstTarget = event.target;
  else if (event.target !== firstTarget) event.preventDefault();
}
addEventListener("mousedown", dropStrayClick, { capture: true });
addEventListener("click", dropStrayClick, { capture: true });

export const clearNotice = () => render(part("#notice"));

/** A warning or an error stays until it is dismissed, or the next action begins. @param {string} text @param {"" | "warn" | "bad"} tone */
export function notify(text, tone = "") {
  clearTimeout(fading);
  render(part("#notice"), h("p", tone, h("span", "", withCode(text)), tone && h("button", { onclick: clearNotice }, "Dismiss the notice")));
  if (!tone) fading = setTimeout(clearNotice, 4000);
}

/**
 * Resolves with the form's fields if its last button closed it, and otherwise with `null`. Of two buttons, the
 * first has the focus. A lone one has not, so that a second Enter cannot close what is shown only once.
 * @param {string} title @param {Child} content @param {string[]} buttons @param {string} tone of the last button
 * @returns {Promise<FormData | null>}
 */
export function show(title, content, buttons, tone = "primary") {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.ariaLabel = title;
  const last = buttons.length - 1;
  const choice = (/** @type {string} */ label, /** @type {number} */ place) =>
    h("button", { value: place === last ? "yes" : "no", class: place === last ? tone : null, autofocus: place < last }, label);
  render(dialog, h("form", { method: "dialog" }, h("h2", { tabindex: -1, autofocus: last === 0 }, title), h("div", "", content), h("p", "actions", buttons.map(choice))));
  // A key that is still held down from opening it presses nothing.
  dialog.onkeydown = (event) => (event.repeat && event.key !== "Tab" ? event.preventDefault() : undefined);
  dialog.classList.toggle("question", last > 0);
  dialog.showModal();
  dialog.scrollTop = 0;
  return new Promise((done) => {
    dialog.onclose = () => {
      done(dialog.returnValue === "yes" ? new FormData(dialog.querySelector("form") ?? undefined) : null);
      dialog.remove();
    };
  });
}

/** @param {Question} question */
export const ask = ({ title, text, yes }) => show(title, typeof text === "string" ? h("p", "", text) : text, ["Leave it as it is", yes], "danger");

/** Answers no to whatever is being asked. */
export const dropQuestions = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.matches(".question") && dialog.close());
