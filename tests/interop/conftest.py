"""A real `writ serve --examples`, in a home of its own, and a webhook receiver. WRIT is the path of the program."""

import json
import os
import queue
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def writ(tmp_path_factory):
    env = {**os.environ, "WRIT_HOME": str(tmp_path_factory.mktemp("writ") / "home")}

    def run(line):
        done = subprocess.run([env["WRIT"], "--json", *line.split()], env=env, stdout=subprocess.PIPE, check=True)
        return json.loads(done.stdout)

    command = [env["WRIT"], "serve", "--examples", "--json", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as server:
        try:
            started = json.loads(server.stdout.readline())
            run("agent default examples")
            run("peer set demo --allow-private")
            examples = started["examples"]
            yield SimpleNamespace(root=started["url"], url=examples["rpc_url"], token=examples["token"], run=run)
        finally:
            server.terminate()


@pytest.fixture
def webhook():
    """`take()` gives the headers and the body of the next request."""
    received = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.put((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/", take=lambda: received.get(timeout=60))
        server.shutdown()


@pytest.fixture
def anyio_backend():
    return "asyncio"
