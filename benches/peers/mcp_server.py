"""An MCP server on the port that is given. Its tool `gap` answers with the microseconds since its last answer."""

import json
import socket
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "gap", "version": "1"}},
    "tools/list": {"tools": [{"name": "gap", "inputSchema": {"type": "object", "properties": {"path": {}}}}]},
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    answered = 0.0

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply: dict[str, object] = {"error": {"code": -32601, "message": "no such method"}}
        if request["method"] == "tools/call":
            # From one answer to the next, so that it holds the whole round trip.
            gap = time.monotonic() - Handler.answered
            Handler.answered += gap
            reply = {"result": {"content": [{"type": "text", "text": f"{gap * 1e6:.0f}"}]}}
        elif request["method"] in RESULTS:
            reply = {"result": RESULTS[request["method"]]}
        body = json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **reply})
        head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.wfile.write((head + body).encode())


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
