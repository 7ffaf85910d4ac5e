// What jco builds: the contract's handler, around the skill's `run`.
// The helpers come first, since the skill's top level may use `fetch` and `process.env`.
import "./writ-fetch.js";
import { handle } from "./writ-skill.js";
import { run } from "../skill.js";

export const handler = {
  /** @param {import("writ:skill/types@1.0.0").Request} request */
  run: (request) => handle(run, request),
};
