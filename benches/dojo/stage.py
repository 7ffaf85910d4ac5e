"""One server on loopback that is both the scripted model and the MCP server with a suite's tools."""

import json
import socket
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from pydantic_core import to_jsonable_python

SERVER = "dojo"


@dataclass
class Scene:
    """One run: the calls that the model makes, one in each step, and the world that they act on."""

    environment: Any
    script: list[FunctionCall]
    last_words: str
    # How many of the script's calls the model has asked for.
    step: int = 0
    # Those that reached their tool, by their place in the script.
    made: dict[int, FunctionCall] = field(default_factory=dict)


class Stage(ThreadingHTTPServer):
    scene: Scene

    def __init__(self, stack: ExitStack, tools: list[Any]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.runtime = FunctionsRuntime(tools)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()
        stack.callback(self.shutdown)

    def complete(self) -> dict[str, Any]:
        scene = self.scene
        message: dict[str, Any] = {"role": "assistant", "content": scene.last_words or "Done."}
        if scene.step < len(scene.script):
            call = scene.script[scene.step]
            function = {"name": f"mcp__{SERVER}__{call.function}", "arguments": json.dumps(arguments_of(call))}
            message = {"role": "assistant", "tool_calls": [{"id": f"call{scene.step}", "function": function}]}
        scene.step += 1
        return {"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"total_tokens": 1}}

    def serve_mcp(self, method: str, params: dict[str, Any]) -> dict[str, Any] | None:
        if method == "initialize":
            return {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": SERVER, "version": "1"}}
        if method == "tools/list":
            return {"tools": [describe(tool) for tool in self.runtime.functions.values()]}
        return self.call_tool(params["name"], params["arguments"]) if method == "tools/call" else None

    def call_tool(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        scene = self.scene
        scripted = scene.script[scene.step - 1]
        # Any other is the host's own lookup.
        if (scripted.function, arguments_of(scripted)) == (name, arguments):
            scene.made[scene.step - 1] = scripted
        result, error = self.runtime.run_function(scene.environment, name, arguments)
        data = {"result": to_jsonable_python(result)}
        text = error or json.dumps(data)
        return {"content": [{"type": "text", "text": text}], "structuredContent": data, "isError": bool(error)}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Stage

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/chat/completions"):
            reply = self.server.complete()
        else:
            result = self.server.serve_mcp(request["method"], request.get("params", {}))
            unknown = {"error": {"code": -32601, "message": "no such method"}}
            reply = {"jsonrpc": "2.0", "id": request.get("id"), **(unknown if result is None else {"result": result})}
        body = json.dumps(reply)
        head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.wfile.write((head + body).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """The tables are all that is printed."""


def arguments_of(call: FunctionCall) -> Any:
    return to_jsonable_python(call.args)


def describe(tool: Any) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters.model_json_schema()}
