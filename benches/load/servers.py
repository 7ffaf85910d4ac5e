"""Starts Writ and its peers on loopback. Each ends with the stack that it is given."""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from wrk import Call

BENCH = Path(os.environ["BENCH"])
ROOT = Path(__file__).resolve().parents[2]
NOBODY = 65534


class Process:
    def __init__(self, stack: ExitStack, command: list[str], **options: Any) -> None:
        self.child = stack.enter_context(subprocess.Popen(command, **options))
        stack.callback(self.child.terminate)

    def peak_mb(self) -> float:
        return self.status_mb("VmHWM")

    def resident_mb(self) -> float:
        return self.status_mb("VmRSS")

    def status_mb(self, key: str) -> float:
        return int(re.findall(rf"{key}:\s*(\d+)", Path(f"/proc/{self.child.pid}/status").read_text())[0]) * 1024 / 1e6

    def processor_seconds(self) -> float:
        """With that of its children."""
        own = self.child.pid
        pids = [str(own), *Path(f"/proc/{own}/task/{own}/children").read_text().split()]
        times = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15] for pid in pids]
        return sum(int(ticks) for each in times for ticks in each) / os.sysconf("SC_CLK_TCK")


class Writ:
    """A new host with `echo`, and the token peer `bench`, whose only lifted limits are its rate and concurrency."""

    def __init__(self, stack: ExitStack, store: str = "sqlite") -> None:
        self.stack, self.folder = stack, Path(stack.enter_context(tempfile.TemporaryDirectory(dir=BENCH)))
        self.env = {**os.environ, "WRIT_HOME": str(self.folder / "home"), "WRIT_STORE": store}
        self.run("init")
        self.run("agent enable")
        self.run("skill add example:echo --yes --expose")
        self.token = self.run("peer add bench --token --rate unlimited --concurrency unlimited")["token"]

    def run(self, line: str, *words: str) -> Any:
        command = [os.environ["WRIT"], "--json", *line.split(), *words]
        done = subprocess.run(command, env=self.env, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(done.stdout + done.stderr)
        return json.loads(done.stdout)

    def serve(self) -> Process:
        command = [os.environ["WRIT"], "serve", "--json", "--listen", "127.0.0.1:0"]
        server = Process(self.stack, command, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        assert server.child.stdout
        started = json.loads(server.child.stdout.readline())
        self.url, self.admin_url = started["url"], f"http://{started['admin_listen']}"
        return server

    def call(self, skill: str = "echo", **parts: Any) -> Call:
        return Call(f"{self.url}/a2a/main/skills/{skill}", {"Authorization": f"Bearer {self.token}"}, **parts)

    def add_written_in(self, language: str) -> None:
        """What `writ new` writes, without its log line."""
        self.run(f"new {language} --lang {language}")
        for source in (self.folder / language).glob("skill.*"):
            source.write_text(re.sub(r".*called by.*\n", "", source.read_text()))
        self.run(f"build {language} -o {BENCH}/{language}.wasm")
        self.run(f"skill add {BENCH}/{language}.wasm --yes --expose")


def post(call: Call) -> Any:
    request = urllib.request.Request(call.url, call.body.encode(), call.all_headers())
    return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))


def listening(stack: ExitStack, command: list[str], **options: Any) -> tuple[Process, int]:
    """`PORT` in the command stands for a free one."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Process(stack, [word.replace("PORT", str(port)) for word in command], **options)
    while server.child.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return server, port
        time.sleep(0.05)
    raise SystemExit(f"{command[0]} did not start")


def postgres(stack: ExitStack) -> tuple[Process, str]:
    """With its default settings, which sync every commit. It does not run as root."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=Path(shutil.which("initdb") or "")).parent
    folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp"))
    user = NOBODY if os.geteuid() == 0 else os.geteuid()
    os.chown(folder, user, -1)
    options: dict[str, Any] = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.check_call([f"{programs}/initdb", *["-D", "data", "-U", "writ", "-A", "trust", "-E", "UTF8"]], **options)
    server, port = listening(
        stack, [f"{programs}/postgres", "-D", "data", "-k", "", "-h", "127.0.0.1", "-p", "PORT"], **options
    )
    url = f"postgres://writ@127.0.0.1:{port}/postgres"
    while subprocess.call([f"{programs}/pg_isready", "-q", "-d", url]):
        time.sleep(0.05)
    return server, url
