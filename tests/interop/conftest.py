"""A real `writ serve --examples`, in a home of its own, and what else the tests share. WRIT is the path of the program."""

import json
import os
import queue
import shlex
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session", autouse=True)
def user_cache(tmp_path_factory):
    """Interpreters are built once for all tests and workers, and none is left from an earlier run."""
    own = tmp_path_factory.getbasetemp()
    os.environ["XDG_CACHE_HOME"] = str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache")


@pytest.fixture(scope="session")
def writ(tmp_path_factory, user_cache):
    env = {**os.environ, "WRIT_HOME": str(tmp_path_factory.mktemp("writ") / "home")}

    def run(line):
        done = subprocess.run([env["WRIT"], "--json", *shlex.split(line)], env=env, stdout=subprocess.PIPE, check=True)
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
def author(tmp_path):
    """Runs a command in a new folder, with no home, and returns all that it printed."""

    def run(line, code=0, **variables):
        command = [os.environ["WRIT"], "--home", tmp_path / "no-home", *shlex.split(line)]
        env = {**os.environ, **variables}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def install(writ):
    """`install(source)` adds a skill, and gives a function that sends it text, or a named file, and returns the task."""
    # The older SDK, whose tests share this file, has none of these.
    import httpx
    from a2a.client import ClientConfig, create_client
    from a2a.helpers import new_text_message
    from a2a.types import Part, Role, SendMessageRequest

    token = writ.run("peer add author --token")["token"]
    names = []

    def install(source):
        names.append(name := writ.run(f"skill add {source} --yes --expose")["name"])

        async def send(text="", file=None):
            message = new_text_message(text, role=Role.ROLE_USER)
            message.parts.extend([Part(filename=file[0], raw=file[1])] if file else [])
            http = httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60)
            async with await create_client(f"{writ.url}/skills/{name}", ClientConfig(False, httpx_client=http)) as to:
                (event,) = [event async for event in to.send_message(SendMessageRequest(message=message))]
                return event.task

        return send

    yield install
    for name in names:
        writ.run(f"skill remove {name} --yes")
    writ.run("peer remove author")


@pytest.fixture
def site():
    """The URL of a server that answers with the request's method and body, but for the paths that it names."""
    released = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            location = {"/open/moved": "/open/echo", "/open/away": "/closed"}.get(self.path)
            if self.path == "/open/silent":
                released.wait(60)
            self.send_response(302 if location else 200)
            self.send_header("Location", location or "")
            self.end_headers()
            self.wfile.write(f"{self.command} ".encode() + body + b"\n" * (self.path == "/open/stream"))
            if self.path == "/open/stream":
                released.wait(60)

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        released.set()
        server.shutdown()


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
def slow_model():
    """It streams "one ", and the rest of "one two three" only after `release.set()`."""
    release = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for text in ["one ", "two ", "three"]:
                self.event(choices=[{"delta": {"content": text}}])
                release.wait(60)
            self.event(choices=[{"finish_reason": "stop"}], usage={"prompt_tokens": 30, "completion_tokens": 3})

        def event(self, **chunk):
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", release=release)
        release.set()
        server.shutdown()


@pytest.fixture
def prose_folder(tmp_path):
    (tmp_path / "prose").mkdir()
    (tmp_path / "prose/SKILL.md").write_text(
        "---\nname: prose\ndescription: Talks.\nrequired_tools: []\n---\nBe brief."
    )
    return tmp_path / "prose"


@pytest.fixture
def prose(writ, slow_model, prose_folder):
    """The prompt skill `prose`, whose model `small` is the slow one."""
    writ.run(f"model add small --url {slow_model.url} --allow-private")
    writ.run(f"skill add {prose_folder} --yes --expose")
    writ.run("grant prose llm small")
    scope = ",".join(writ.run("peer show demo")["scope"])
    writ.run(f"peer set demo --scope {scope},prose")
    yield slow_model
    writ.run(f"peer set demo --scope {scope}")
    writ.run("skill remove prose --yes")
    writ.run("model remove small --yes")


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
