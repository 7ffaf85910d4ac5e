// What jco builds: the contract's handler, around the skill's `run`.
import { run } from "../skill.js";
import { handle } from "./writ-skill.js";

export const handler = {
  /** @param {import("writ:skill/types@1.0.0").Request} request */
  run: (request) => handle(run, request),
};
