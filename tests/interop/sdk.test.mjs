// The client of `@a2a-js/sdk` 1.3, on both bindings.
import assert from "node:assert/strict";
import { on, once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { after, test } from "node:test";

import { Message, Part, StreamResponse, TaskPushNotificationConfig, TaskState, verifyAgentCardSignature } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import { TaskNotFoundError } from "@a2a-js/sdk/errors";

import { serve } from "./writ.mjs";

const writ = await serve();
after(writ.stop);

function request(skillId, text, more = {}) {
  const message = { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [{ text }], metadata: { skillId } };
  return { message: Message.fromJSON({ ...message, ...more }) };
}

async function collect(stream) {
  const events = [];
  for await (const event of stream) events.push(StreamResponse.toJSON(event));
  return events;
}

for (const Transport of [JsonRpcTransportFactory, RestTransportFactory]) {
  const connect = ({ token = writ.token, ...clientConfig } = {}) => {
    const fetchImpl = (url, init) =>
      fetch(url, { ...init, headers: { ...init?.headers, Authorization: `Bearer ${token}` } });
    return new ClientFactory({ transports: [new Transport({ fetchImpl })], clientConfig }).createFromUrl(`${writ.url}/`);
  };

  test(`${Transport.name}: all four kinds of part come back and the task can be read again`, async () => {
    const parts = [
      { text: "héllo" },
      { data: [1, { a: null }] },
      { raw: "AP8=", filename: "a.bin", mediaType: "application/octet-stream" },
      { url: "https://example.com/a.png", mediaType: "image/png" },
    ];
    const client = await connect();
    const task = await client.sendMessage(request("echo", "", { parts }));
    assert.equal(task.status.state, TaskState.TASK_STATE_COMPLETED);
    assert.deepEqual(task.artifacts[0].parts.map(Part.toJSON), parts);
    assert.deepEqual(await client.getTask({ id: task.id }), task);
  });

  test(`${Transport.name}: it streams, answers a question and resubscribes`, async () => {
    const client = await connect();
    const asked = await collect(client.sendMessageStream(request("loan", "1200 at 0%")));
    assert.equal(asked.at(-1).statusUpdate.status.state, "TASK_STATE_INPUT_REQUIRED");
    const taskId = asked[0].task.id;
    const subscription = client.resubscribeTask({ id: taskId });
    await subscription.next();

    const events = await collect(client.sendMessageStream(request("loan", "24", { taskId })));
    const csv = events.flatMap((event) => event.artifactUpdate?.artifact.parts ?? []).map((part) => part.text);
    assert.match(csv.join(""), /^month,.*\n24,50.00,0.00,0.00\n$/s);
    assert.equal(events.at(-1).statusUpdate.status.state, "TASK_STATE_COMPLETED");
    assert.deepEqual((await collect(subscription)).slice(1), events.slice(1));
  });

  test(`${Transport.name}: it cancels a running task`, async () => {
    const client = await connect({ polling: true });
    const task = await client.sendMessage(request("conformance", "wait", { messageId: "test-resubscribe-message-id" }));
    assert.equal(task.status.state, TaskState.TASK_STATE_WORKING);
    assert.equal((await client.cancelTask({ id: task.id })).status.state, TaskState.TASK_STATE_CANCELED);
  });

  test(`${Transport.name}: it receives pushes`, { timeout: 60_000 }, async (context) => {
    const receiver = createServer().listen(0, "127.0.0.1");
    context.after(() => receiver.close());
    await once(receiver, "listening");
    const pushes = on(receiver, "request");
    const url = `http://127.0.0.1:${receiver.address().port}/`;
    const client = await connect({ pushNotificationConfig: TaskPushNotificationConfig.fromJSON({ url, token: "t" }) });
    const task = await client.sendMessage(request("echo", "hello"));
    for await (const [push, response] of pushes) {
      const { value: update } = StreamResponse.fromJSON(await json(push)).payload;
      response.end();
      assert.deepEqual([update.taskId, push.headers["x-a2a-notification-token"]], [task.id, "t"]);
      if (update.status?.state === TaskState.TASK_STATE_COMPLETED) break;
    }
  });

  test(`${Transport.name}: refusals arrive as the SDK's own errors`, async () => {
    await assert.rejects((await connect()).getTask({ id: "made-up" }), TaskNotFoundError);
    await assert.rejects((await connect({ token: "wrong" })).getTask({ id: "made-up" }), /token is not valid/);
  });
}

for (const folder of ["", "/v1.0", "/skills/query"]) {
  test(`the card below "${folder}" is signed with the key that it points to`, async () => {
    const verify = verifyAgentCardSignature(async (kid, jku) => {
      const { keys } = await (await fetch(jku)).json();
      return keys.find((key) => key.kid === kid);
    });
    const card = await (await fetch(`${writ.url}${folder}/.well-known/agent-card.json`)).json();
    await verify(card);
    await assert.rejects(verify({ ...card, name: "another" }));
  });
}
