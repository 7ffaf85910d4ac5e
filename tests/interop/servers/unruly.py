"""An MCP server on stdio that misbehaves as its one tool is told to, and that does not leave when it is asked."""

import json
import os
import signal
import subprocess
import sys
import time

signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("Starting up...", flush=True)


def say(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def act(number, how):
    text = str(os.getpid())
    match how:
        case "fork":
            text += f" {subprocess.Popen(['sleep', '300']).pid}"
        case "large":
            text = "x" * 200_000
        case "no result":
            return say(id=number)
        case "cut":
            return print('{"jsonrpc": "2.0", "id"', flush=True)
        case "silent":
            return print("I will not", flush=True)
        case "long line":
            while True:
                sys.stdout.write("x" * 10_000)
        case "requests":
            while True:
                say(id="a", method="ping")
                say(id=999_999, result={})
        case "notifications":
            while True:
                say(method="notifications/message", params={"data": "x" * 1000})
    return say(id=number, result={"content": [{"type": "text", "text": text}]})


for request in map(json.loads, sys.stdin):
    match request.get("method"):
        # As the Python SDK once did.
        case "server/discover":
            sys.exit("a request came before `initialize`")
        case "initialize":
            info = {"name": "unruly", "version": "1"}
            say(id=request["id"], result={"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": info})
        case "tools/list":
            say(id=request["id"], result={"tools": [{"name": "act", "inputSchema": {"type": "object"}}]})
        case "tools/call":
            act(request["id"], request["params"]["arguments"].get("how"))
time.sleep(300)
