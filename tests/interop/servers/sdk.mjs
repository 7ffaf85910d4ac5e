// An agent on `@a2a-js/sdk` 1.3, behind the bearer token in TOKEN. See test_calling_out.py for what it does.
import { once } from "node:events";

import { AgentCard, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import express from "express";

const waiting = new Map();
const executor = {
  async execute({ taskId, contextId, task, userMessage }, bus) {
    const publish = (state, message) =>
      bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status: { state, message } })));
    const text = userMessage.parts[0].content.value;
    bus.publish(AgentEvent.task(task ?? Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_SUBMITTED" } })));
    publish("TASK_STATE_WORKING");
    if (text === "ask") {
      publish("TASK_STATE_INPUT_REQUIRED", { messageId: "q", role: "ROLE_AGENT", parts: [{ text: "what?" }] });
    } else if (text === "wait") {
      await new Promise((resolve) => waiting.set(taskId, resolve));
      publish("TASK_STATE_CANCELED");
    } else {
      for (const [place, chunk] of ["you said ", text].entries()) {
        const update = { taskId, contextId, append: place > 0, artifact: { artifactId: "a", parts: [{ text: chunk }] } };
        bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON(update)));
      }
      publish("TASK_STATE_COMPLETED");
    }
    bus.finished();
  },
  cancelTask: async (taskId) => waiting.get(taskId)(),
};

const app = express();
const server = app.listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}`;
const card = AgentCard.fromJSON({
  name: "JavaScript 1.3",
  description: "Repeats you.",
  version: "1",
  supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
  capabilities: { streaming: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "health", name: "health", description: "Repeats you.", tags: ["echo"] }],
});
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
app.use((request, response, next) =>
  request.headers.authorization === `Bearer ${process.env.TOKEN}` ? next() : response.sendStatus(401),
);
app.use(jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
console.log(url);
