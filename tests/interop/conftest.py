"""A real `writ serve --examples`, in a home of its own, and what else the tests share. WRIT is the path of the program."""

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
            yield SimpleNamespace(
                root=started["url"],
                admin=f"http://{started['admin_listen']}",
                url=examples["rpc_url"],
                token=examples["token"],
                run=run,
                env=env,
            )
        finally:
            server.terminate()


@pytest.fixture
def caller(tmp_path):
    """Runs a command in a new home whose agent is enabled, and returns what it printed."""

    def run(line, code=0, feed=""):
        command = [os.environ["WRIT"], "--home", tmp_path / "home", *line.split()]
        done = subprocess.run(command, input=feed, stdout=subprocess.PIPE, text=True, check=False)
        assert done.returncode == code, done.stdout
        return done.stdout

    run("init")
    run("agent enable")
    return run


@pytest.fixture
def mock():
    """`mock(answer)` gives the URL of a server that answers with `answer(path, body)`, a media type and a text."""
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                media_type, text = answer(self.path, self.rfile.read(int(self.headers["Content-Length"] or 0)))
                self.send_response(200)
                self.send_header("Content-Type", media_type)
                self.end_headers()
                self.wfile.write(text.encode())

            do_GET = do_HEAD = do_POST

        servers.append(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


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
