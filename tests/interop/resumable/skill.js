// What the Rust guest `resumable` does for `pay URL`, in ordinary JavaScript.

import * as progress from "writ:skill/progress@1.0.0";
import { readText, writeFile } from "./.writ/writ-files.js";
import { textOf } from "./.writ/writ-skill.js";

export async function run(request) {
  const url = textOf(request).slice("pay ".length);
  const file = `/out/${url.split("/").pop()}`;
  const order = new Map();
  const payments = [];
  let lines = "";
  progress.status("start");
  await Promise.all(["a", "b"].map(async (name) => order.set(name, (await fetch(`${url}/${name}`)).status)));
  for (const number of [1, 2, 3]) {
    await new Promise((resolve) => setTimeout(resolve, 1));
    const body = JSON.stringify([[...order], Date.now(), performance.now(), Math.random(), crypto.randomUUID()]);
    payments.push([body, await fetch(`${url}/pay${number}`, { method: "POST", body }).then(() => "ok", String)]);
    lines += `${number}\n`;
    // After a crash it may not be known whether the file was written.
    try {
      writeFile(file, lines);
    } catch (error) {
      console.log(String(error));
    }
    progress.status(`paid ${number}`);
    await fetch(`${url}/after${number}`);
  }
  return JSON.stringify({ payments, file: readText(file) });
}
