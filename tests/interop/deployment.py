"""A host of its own for a test: on SQLite or PostgreSQL, and if need be behind a proxy that ends TLS."""

import contextlib
import http.client
import itertools
import json
import os
import shlex
import signal
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import trustme

ROOT = Path(__file__).parents[2]
PROBE, REACH = ROOT / "tests/fixtures/probe.wasm", ROOT / "tests/fixtures/reach.wasm"
NOBODY = 65534


def wait_for(check):
    deadline = time.monotonic() + 90
    while not (found := check()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextlib.contextmanager
def postgres():
    """Gives a function that makes a new database, and returns its URL."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path())
    # PostgreSQL does not run as root.
    user = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
    port = free_port()
    base, numbers = f"postgres://writ@127.0.0.1:{port}", itertools.count()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            os.chown(folder, NOBODY, NOBODY)

        def run(program, line):
            return subprocess.run(
                [programs / program, *shlex.split(line)], cwd=folder, capture_output=True, check=False, **user
            )

        def create():
            name = f"host{next(numbers)}"
            wait_for(lambda: run("psql", f"-Xw -c 'CREATE DATABASE {name}' {base}/postgres").returncode == 0)
            return f"{base}/{name}"

        run("initdb", "-D data -U writ -A trust -E UTF8 --no-locale --no-sync").check_returncode()
        command = [programs / "postgres", "-D", "data", "-k", "", "-h", "127.0.0.1", "-p", str(port), "-F"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL, **user) as server:
            try:
                yield create
            finally:
                server.send_signal(signal.SIGQUIT)


@contextlib.contextmanager
def tls_proxy(upstreams):
    """Gives its URL. It offers the servers below /admin, each request at the next one that answers."""
    turns = itertools.count()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body, turn = self.rfile.read(int(self.headers["Content-Length"] or 0)), next(turns)
            for offset in range(len(upstreams)):
                upstream = http.client.HTTPConnection(upstreams[(turn + offset) % len(upstreams)])
                with contextlib.closing(upstream), contextlib.suppress(OSError):
                    upstream.request(self.command, self.path.removeprefix("/admin"), body, self.headers)
                    reply = upstream.getresponse()
                    return self.answer(reply.status, reply.getheaders(), reply.read())
            return self.answer(502, [("Content-Type", "text/html")], b"<h1>Bad Gateway</h1>")

        def answer(self, status, headers, body):
            self.send_response_only(status)
            for name, value in [
                *(each for each in headers if each[0].lower() != "content-length"),
                ("Content-Length", len(body)),
            ]:
                self.send_header(name, value)
            with contextlib.suppress(OSError):
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("localhost").configure_cert(context)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"https://localhost:{server.server_port}/admin"
        finally:
            server.shutdown()


class Host:
    """Its agent `main` is enabled. Commands run in `folder`."""

    def __init__(self, folder, **variables):
        self.folder, self.servers, self.admin_addresses = folder, [], []
        self.env = {**os.environ, "WRIT_HOME": str(folder / "home"), **variables}
        self.run("init")
        self.run("agent enable")

    def run(self, line, feed=""):
        command = [self.env["WRIT"], "--json", *shlex.split(line)]
        return json.loads(
            subprocess.run(
                command, cwd=self.folder, env=self.env, input=feed, stdout=subprocess.PIPE, text=True, check=True
            ).stdout
        )

    def serve(self, admin="127.0.0.1:0"):
        command = [self.env["WRIT"], "serve", "--json", "--listen", "127.0.0.1:0", "--admin-listen", admin]
        self.servers.append(subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE))
        started = json.loads(self.servers[-1].stdout.readline())
        self.admin_addresses.append(started["admin_listen"])
        self.url = f"http://{started['listen']}"

    def stop(self):
        """Returns the admin addresses that the servers had."""
        addresses = self.admin_addresses[:]
        self.admin_addresses.clear()
        while self.servers:
            with self.servers.pop() as server:
                server.kill()
        return addresses

    def pack(self, code, name, lines, options=""):
        (self.folder / "SKILL.md").write_text(f"---\nname: {name}\n{lines}\n---\nIts notes.")
        return self.run(f"pack {code} SKILL.md -o {name}.wasm {options}")

    def add_probe(self, lines="", tools="kv, progress"):
        self.pack(PROBE, "probe", f"description: Does as it is told.\nrequired_tools: [{tools}]\n{lines}")
        return self.run("skill add probe.wasm --yes --expose")

    def send(self, token, text, skill="probe", **more):
        """As a peer, to the last server. Returns the task."""
        message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": text}], "metadata": {"skillId": skill}}
        url, headers = f"{self.url}/a2a/main/rest/message:send", {"Authorization": f"Bearer {token}"}
        return httpx.post(url, json={"message": message, **more}, headers=headers, trust_env=False, timeout=60).json()[
            "task"
        ]


@contextlib.contextmanager
def openid_provider(**variables):
    """Gives its URL, and its process."""
    command, env = ["node", ROOT / "tests/interop/servers/provider.mjs"], {**os.environ, **variables}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(line.strip() for line in process.stdout if line.startswith("http://")), process
        finally:
            process.kill()
