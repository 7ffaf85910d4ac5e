"""The server is killed at every step of a task with three effects, in each language and on each store."""

import contextlib
import json
import os
import pty
import shutil
import subprocess
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from deployment import ROOT, Host, postgres, wait_for

LANGUAGES = ["rust", "python", "js", "prompt"]
TOOLS = "fs-read,fs-write,http,progress"
REQUESTS = ["a", "b", "pay1", "after1", "pay2", "after2", "pay3", "after3"]
MODEL_CALLS = [f"model{number}" for number in range(6)]


class World(ThreadingHTTPServer):
    """The site and the model of all tasks. A task is known by the name in its URL, and a request by its step."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies = defaultdict(list)
        # The steps whose first request is never answered.
        self.traps = set()
        self.has_ended = threading.Event()
        self.on_request = lambda: None

    def handle_error(self, *_):
        """A killed server breaks its connections."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        name, step, reply = think(body) if self.path.endswith("/completions") else (*self.path.split("/")[1:], {})
        seen = self.server.bodies[name, step]
        seen.append(body)
        self.server.on_request()
        if (name, step) in self.server.traps and len(seen) == 1:
            self.server.has_ended.wait()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST

    def log_message(self, *_):
        """Hundreds of lines would hide a failure."""


def think(question):
    """As a model that has the prompt skill do what the other guests do. Returns the task's name, the step and the reply."""
    messages = json.loads(question)["messages"]
    url = next(line for said in messages for line in (said["content"] or "").splitlines() if line.startswith("pay "))[
        4:
    ]
    name = url.rsplit("/", 1)[1]

    def get(step):
        return "http_request", {"url": f"{url}/{step}"}

    def pay(number):
        return [
            ("http_request", {"url": f"{url}/pay{number}", "method": "POST", "body": f"sum {number}"}),
            ("fs_append", {"path": f"out/{name}", "text": f"{number}\n"}),
            ("progress_status", {"text": f"paid {number}"}),
            get(f"after{number}"),
        ]

    rounds = [
        [("progress_status", {"text": "start"}), get("a"), get("b")],
        *map(pay, [1, 2, 3]),
        [("fs_read", {"path": f"out/{name}"})],
    ]
    done = sum(said["role"] == "assistant" for said in messages)
    if done < len(rounds):
        calls = [
            {"id": f"c{done}-{place}", "function": {"name": function, "arguments": json.dumps(arguments)}}
            for place, (function, arguments) in enumerate(rounds[done])
        ]
        message = {"tool_calls": calls}
    else:
        told = {said["tool_call_id"]: said["content"] for said in messages if said["role"] == "tool"}
        payments = [[f"sum {n}", "ok" if "HTTP 200" in told[f"c{n}-0"] else told[f"c{n}-0"]] for n in [1, 2, 3]]
        lines = "".join(f"{line}\n" for line in told["c4-0"].splitlines() if line.isdigit())
        message = {"content": json.dumps({"payments": payments, "file": lines})}
    return name, f"model{done}", {"choices": [{"message": message}], "usage": {"total_tokens": 10}}


@pytest.fixture(scope="module")
def skills(tmp_path_factory):
    """The file of each language's guest."""
    host = Host(tmp_path_factory.mktemp("skills"))
    for language in LANGUAGES[1:]:
        host.run(f"new in-{language} --lang {language} --tools {TOOLS}")
        folder = host.folder / f"in-{language}"
        (folder / "SKILL.md").write_text(
            f"---\nname: in-{language}\ndescription: Pays.\nrequired_tools: [{TOOLS}]\n---\nPay as you are told."
        )
        for source in folder.glob("skill.*"):
            shutil.copy(Path(__file__).with_name("resumable") / source.name, source)
        host.run(f"build {folder.name} -o {language}.wasm")
    host.pack(ROOT / "tests/fixtures/resumable.wasm", "in-rust", f"description: Pays.\nrequired_tools: [{TOOLS},kv]")
    (host.folder / "in-rust.wasm").rename(host.folder / "rust.wasm")
    return {language: host.folder / f"{language}.wasm" for language in LANGUAGES}


@pytest.fixture(scope="module")
def world():
    with World() as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.has_ended.set()
        server.shutdown()


class Deployment(Host):
    def start_task(self, world, language, name):
        self.rpc(world, language, name, "message:send", configuration={"returnImmediately": True}).raise_for_status()

    def events_of(self, world, language, name):
        """A send that repeats its key is given the task's events from the first."""
        lines = self.rpc(world, language, name, "message:stream").text.splitlines()
        return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]

    def rpc(self, world, language, name, method, **more):
        parts, metadata = [{"text": f"pay {world.url}/{name}"}], {"skillId": f"in-{language}"}
        body = {"message": {"messageId": name, "role": "ROLE_USER", "parts": parts, "metadata": metadata}, **more}
        headers = {"Authorization": f"Bearer {self.token}", "Idempotency-Key": name}
        return httpx.post(
            f"{self.url}/a2a/main/rest/{method}", json=body, headers=headers, trust_env=False, timeout=120
        )


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def host(request, tmp_path_factory, skills, world):
    with contextlib.ExitStack() as stack:
        store = {"WRIT_STORE": stack.enter_context(postgres())()} if request.param == "postgres" else {}
        host = Deployment(tmp_path_factory.mktemp(request.param), **store)
        (host.folder / "home/writ.toml").write_text("[limits]\nlease = '5s'")
        (host.folder / "out").mkdir()
        host.run(f"model add small --url {world.url} --allow-private")
        for language, file in skills.items():
            skill = host.run(f"skill add {file} --yes --expose")["name"]
            host.run(f"grant {skill} http '* {world.url}/**' --allow-private")
            host.run(f"grant {skill} fs-read out=out")
            host.run(f"grant {skill} fs-write out=out")
            if language == "prompt":
                host.run(f"skill targets {skill} out/**")
            else:
                host.run(f"skill durable {skill}")
        host.token = host.run("peer add alice --token --rate unlimited")["token"]
        host.store = request.param
        stack.callback(host.stop)
        host.serve()
        yield host


def outcomes_of(host, world, language, name):
    """Checks what holds wherever the task was killed. Returns whether it knew each payment to be made, and its file."""
    events = host.events_of(world, language, name)
    statuses = [event["statusUpdate"]["status"] for event in events if "statusUpdate" in event]
    assert statuses[-1]["state"] == "TASK_STATE_COMPLETED", (name, statuses[-1])
    said = [status["message"]["parts"][0]["text"] for status in statuses if "message" in status]
    assert said == ["start", "paid 1", "paid 2", "paid 3"], name
    text = ""
    for update in [event["artifactUpdate"] for event in events if "artifactUpdate" in event]:
        text = text * update.get("append", False) + "".join(part["text"] for part in update["artifact"]["parts"])
    result = json.loads(text)
    for number, (body, outcome) in enumerate(result["payments"], 1):
        # The body that the last run worked out is the one that an earlier run sent.
        assert world.bodies[name, f"pay{number}"] in ([[body]] if outcome == "ok" else [[body], []]), (name, number)
    lines = (host.folder / "out" / name).read_text()
    assert result["file"] == lines
    assert lines.split() == sorted(set(lines.split())), name
    return [outcome == "ok" for _, outcome in result["payments"]], lines


def test_promise_12_a_task_that_is_killed_at_any_step_ends_with_each_effect_done_once(host, world):
    tasks = {
        f"{host.store}-{language}-{step}": (language, step)
        for language in LANGUAGES
        for step in REQUESTS + MODEL_CALLS * (language == "prompt")
    }
    for name, (language, step) in tasks.items():
        world.traps.add((name, step))
        host.start_task(world, language, name)
    wait_for(lambda: all(world.bodies[name, step] for name, (_, step) in tasks.items()))
    host.stop()
    host.serve()

    for name, (language, step) in tasks.items():
        known, lines = outcomes_of(host, world, language, name)
        assert (known, lines) == ([step != f"pay{number}" for number in [1, 2, 3]], "1\n2\n3\n"), name
        assert [len(world.bodies[name, f"pay{number}"]) for number in [1, 2, 3]] == [1, 1, 1], name
        if language == "prompt":
            asked = [len(world.bodies[name, call]) for call in MODEL_CALLS]
            assert asked == [1 + (call == step) for call in MODEL_CALLS], name


def test_promise_12_so_does_one_that_is_killed_three_times_in_the_middle_of_its_work(host, world):
    tasks = {f"{host.store}-{language}-busy{number}": language for number in range(8) for language in LANGUAGES}
    all_have_begun, enough = threading.Event(), threading.Semaphore(0)
    world.on_request = lambda: (all_have_begun.wait(), enough.release())
    for name, language in tasks.items():
        host.start_task(world, language, name)
    all_have_begun.set()
    for _ in range(3):
        # Of about 300 requests in all.
        assert all(enough.acquire(timeout=90) for _ in range(70))
        host.stop()
        while enough.acquire(blocking=False):
            pass
        host.serve()

    for name, language in tasks.items():
        outcomes_of(host, world, language, name)


@pytest.mark.parametrize(("typed", "is_allowed"), [("y", True), ("", False)])
def test_writ_run_asks_on_the_terminal(tmp_path, typed, is_allowed):
    command = [
        os.environ["WRIT"],
        "run",
        "example:notes",
        "set door 4711",
        "--grant",
        "kv",
        "--confirm",
        "--home",
        "no",
    ]
    ours, its = pty.openpty()
    with subprocess.Popen(command, cwd=tmp_path, stdin=its, stderr=its, stdout=subprocess.PIPE, text=True) as run:
        os.close(its)
        shown = b""
        while b"Allow it?" not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, f"{typed}\n".encode())
        assert ("saved door" in run.stdout.read()) == is_allowed
    os.close(ours)
    assert b"4711" in shown
