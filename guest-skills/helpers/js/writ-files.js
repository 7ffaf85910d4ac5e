// Files for a JavaScript skill, whose engine has no `node:fs`. A relative path is one of the skill's own files; /tmp is
// its scratch folder, and /NAME a mount. An error has a `code`, as in Node.js.

import { getDirectories } from "wasi:filesystem/preopens@0.2.0";

/** @import { Descriptor, DescriptorFlags, OpenFlags } from "wasi:filesystem/types@0.2.0" */

const DISPOSE = /** @type {any} */ (Symbol).dispose ?? Symbol.for("dispose");
const CHUNK_BYTES = 1n << 20n;
/** @type {Record<string, string>} */
const CODES = {
  access: "EACCES",
  "insufficient-space": "ENOSPC",
  "is-directory": "EISDIR",
  "no-entry": "ENOENT",
  "not-directory": "ENOTDIR",
  quota: "EDQUOT",
  "read-only": "EROFS",
};

/** @type {(path: string) => Uint8Array} */
export const readFile = (path) =>
  withFile(path, {}, { read: true }, (file) => {
    const chunks = [];
    let size = 0;
    for (let chunk; (chunk = file.read(CHUNK_BYTES, BigInt(size))[0]).length > 0; size += chunk.length) {
      chunks.push({ chunk, size });
    }
    const bytes = new Uint8Array(size);
    chunks.forEach(({ chunk, size }) => bytes.set(chunk, size));
    return bytes;
  });

/** @type {(path: string) => string} */
export const readText = (path) => new TextDecoder().decode(readFile(path));

/** @type {(path: string, contents: string | Uint8Array) => void} */
export const writeFile = (path, contents) =>
  withFile(path, { create: true, truncate: true }, { write: true }, (file) => {
    file.write(typeof contents === "string" ? new TextEncoder().encode(contents) : contents, 0n);
  });

/** @type {<T>(path: string, how: OpenFlags, flags: DescriptorFlags, use: (file: Descriptor) => T) => T} */
function withFile(path, how, flags, use) {
  const [[root]] = getDirectories();
  let file;
  try {
    file = root.openAt({}, path.startsWith("/") ? `.${path}` : `skill/${path}`, how, flags);
    return use(file);
  } catch (error) {
    const cause = /** @type {{ payload?: string }} */ (error).payload;
    if (cause === undefined) throw error;
    const code = CODES[cause] ?? "EIO";
    throw Object.assign(new Error(`${code}: ${path}`), { code });
  } finally {
    // The engine would close them only when it next collects garbage.
    for (const held of [file, root]) /** @type {any} */ (held)?.[DISPOSE]();
  }
}
