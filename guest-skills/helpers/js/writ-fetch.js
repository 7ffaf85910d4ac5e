// Makes `fetch` follow redirects, which the engine's own does not. Each hop is a request of its own, so the host checks it.

const MAX_REDIRECTS = 20;
const send = globalThis.fetch;

/** @type {typeof fetch} */
globalThis.fetch = async (input, init = {}) => {
  const request = input instanceof Request ? input : undefined;
  let url = new URL(request?.url ?? String(input));
  let method = (init.method ?? request?.method ?? "GET").toUpperCase();
  let body = init.body ?? request?.body;
  const headers = new Headers(init.headers ?? request?.headers);
  let response = await send(input, init);
  for (let hops = 0; ; hops++) {
    const location = [301, 302, 303, 307, 308].includes(response.status) && response.headers.get("location");
    if (!location || init.redirect === "manual") return response;
    if (init.redirect === "error" || hops === MAX_REDIRECTS) throw new TypeError(`${url.origin} redirected the request`);
    if (response.status === 303 ? method !== "HEAD" : response.status < 303 && method === "POST") {
      method = "GET";
      body = undefined;
      headers.delete("content-type");
    }
    if (body instanceof ReadableStream) throw new TypeError(`${url.origin} redirected a request whose body is a stream`);
    const next = new URL(location, url);
    if (next.origin !== url.origin) ["authorization", "cookie"].forEach((name) => headers.delete(name));
    url = next;
    await response.arrayBuffer();
    response = await send(url, { ...init, method, headers, body });
  }
};
