"""What Writ adds to a call to an MCP server on loopback, beside a client that does nothing but write and read."""

import json
import socket
import sys
import time
from contextlib import ExitStack
from statistics import median, quantiles
from typing import Any
from urllib.parse import urlsplit

from servers import ROOT, Writ, listening
from wrk import Call, send

ROUNDS = 20
CALLS = 200
ARGUMENTS = {"path": "/docs/handbook/leave.md"}


class Connection:
    def __init__(self, stack: ExitStack, call: Call) -> None:
        url = urlsplit(call.url)
        self.socket = stack.enter_context(socket.create_connection((url.hostname, url.port)))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies = stack.enter_context(self.socket.makefile("rb"))
        headers = {**call.all_headers(), "Host": url.netloc, "Content-Length": len(call.body)}
        lines = [f"POST {url.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", call.body]
        self.request = "\r\n".join(lines).encode()

    def result(self) -> Any:
        self.socket.sendall(self.request)
        head = [line.lower() for line in iter(self.replies.readline, b"\r\n")]
        length = next(int(line.split(b":")[1]) for line in head if line.startswith(b"content-length"))
        return json.loads(self.replies.read(length))["result"]

    def gaps(self) -> list[float]:
        """For a task: what each of its calls answered, in milliseconds."""
        return [
            int(step["ok"]) / 1000 for step in json.loads(self.result()["task"]["artifacts"][0]["parts"][0]["text"])
        ]

    def milliseconds(self) -> float:
        began = time.monotonic()
        self.gaps()
        return (time.monotonic() - began) * 1000


def mcp_calls(stack: ExitStack) -> None:
    _, port = listening(stack, [sys.executable, f"{ROOT}/benches/peers/mcp_server.py", "PORT"])
    url, writ = f"http://127.0.0.1:{port}/mcp", Writ(stack)
    writ.run(f"mcp-server add gaps --url {url} --allow-private")
    writ.run(f"skill add {ROOT}/tests/fixtures/mcp-reach.wasm --yes --expose")
    writ.run("grant mcp-reach mcp gaps/gap path=/docs/**")
    writ.serve()
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "gap", "arguments": ARGUMENTS}}
    bare = Connection(stack, Call(url, body=json.dumps(request)))
    none, one, many = (
        Connection(stack, writ.call("mcp-reach", body=send(json.dumps([["gaps/gap", ARGUMENTS]] * calls))))
        for calls in [0, 1, CALLS]
    )
    direct, through, first = list[float](), list[float](), list[float]()
    for _ in range(ROUNDS):
        direct += [int(bare.result()["content"][0]["text"]) / 1000 for _ in range(CALLS)][1:]
        through += many.gaps()[1:]
        first += [one.milliseconds() - none.milliseconds() for _ in range(CALLS // 4)]
    own = median(direct)
    print(f"  a call from a bare client: {own:.2f} ms")
    for name, times in [("a call from a skill", through), ("the first call of a task", first)]:
        more, p99 = median(times) - own, quantiles(times, n=100)[98]
        print(f"  {name}: {more:.2f} ms more (target: under 1), {median(times) / own:.1f} times; p99 {p99:.2f} ms")
    writ.run("audit verify")
