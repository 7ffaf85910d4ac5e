// An echo agent on the official JavaScript SDK, on the loopback port that its argument names.
import { AgentCard, Task } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { jsonRpcHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import express from "express";

/** @type {import("@a2a-js/sdk/server").AgentExecutor} */
const executor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const artifacts = [{ artifactId: "result", parts: [{ text: userMessage.parts[0].content?.value }] }];
    bus.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_COMPLETED" }, artifacts })));
    bus.finished();
  },
  cancelTask: async () => {},
};

const card = AgentCard.fromJSON({ name: "echo", supportedInterfaces: [{ protocolBinding: "JSONRPC", protocolVersion: "1.0" }] });
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
express().disable("etag").use(jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication })).listen(Number(process.argv[2]), "127.0.0.1");
