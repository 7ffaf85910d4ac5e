// A real `writ serve --examples`, in a home of its own. WRIT is the path of the program.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

export async function serve() {
  const folder = mkdtempSync(join(tmpdir(), "writ-"));
  const env = { ...process.env, WRIT_HOME: join(folder, "home") };
  const args = ["serve", "--examples", "--json", "--listen", "127.0.0.1:0"];
  const server = spawn(process.env.WRIT, args, { env, stdio: ["ignore", "pipe", "inherit"] });
  const { value } = await createInterface(server.stdout)[Symbol.asyncIterator]().next();
  const { rpc_url: url, token } = JSON.parse(value).examples;
  execFileSync(process.env.WRIT, ["peer", "set", "demo", "--agent", "examples", "--allow-private", "--json"], { env });
  const stop = async () => {
    server.kill();
    await once(server, "exit");
    rmSync(folder, { recursive: true });
  };
  return { url, token, stop };
}
