"""Serves an ASGI app on a free loopback port, behind the bearer token in TOKEN, and prints its URL."""

import os
import socket

import uvicorn
from starlette.responses import Response


def serve(make_app):
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    app, wanted = make_app(url), (b"authorization", f"Bearer {os.environ['TOKEN']}".encode())

    async def guarded(scope, receive, send):
        is_open = scope["type"] == "lifespan" or scope["path"].startswith("/.well-known/")
        is_let_in = is_open or wanted in scope["headers"]
        await (app if is_let_in else Response(status_code=401))(scope, receive, send)

    print(url, flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="warning")).run([listener])
