// The client of `@a2a-js/sdk` 1.3.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Message, Part, TaskState } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import { TaskNotFoundError } from "@a2a-js/sdk/errors";

import { serve } from "./writ.mjs";

const writ = await serve();
after(writ.stop);

function connect(token = writ.token) {
  const fetchImpl = (url, init) => fetch(url, { ...init, headers: { ...init?.headers, Authorization: `Bearer ${token}` } });
  return new ClientFactory({ transports: [new JsonRpcTransportFactory({ fetchImpl })] }).createFromUrl(`${writ.url}/`);
}

function request(skillId, parts, more = {}) {
  const messageId = crypto.randomUUID();
  return { message: Message.fromJSON({ messageId, role: "ROLE_USER", parts, metadata: { skillId }, ...more }) };
}

test("all four kinds of part come back and the task can be read again", async () => {
  const parts = [
    { text: "héllo" },
    { data: [1, { a: null }] },
    { raw: "AP8=", filename: "a.bin", mediaType: "application/octet-stream" },
    { url: "https://example.com/a.png", mediaType: "image/png" },
  ];
  const client = await connect();
  const task = await client.sendMessage(request("echo", parts));
  assert.equal(task.status.state, TaskState.TASK_STATE_COMPLETED);
  assert.deepEqual(task.artifacts[0].parts.map(Part.toJSON), parts);
  assert.deepEqual(await client.getTask({ id: task.id }), task);
});

test("refusals arrive as the SDK's own errors", async () => {
  await assert.rejects((await connect()).getTask({ id: "made-up" }), TaskNotFoundError);
  await assert.rejects((await connect("wrong")).getTask({ id: "made-up" }), /token is not valid/);
});
