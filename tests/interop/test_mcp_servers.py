"""Skills that call real MCP servers: the official filesystem and "everything" ones, and one on the Python SDK."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from deployment import free_port

HERE = Path(__file__).parent.resolve()
BIN = HERE / "node_modules/.bin"
TRACKER = [sys.executable, "-B", HERE / "servers/tracker.py"]
UNRULY = [sys.executable, HERE / "servers/unruly.py"]
TOKEN = "the-trackers-token"


def wait_until(check):
    deadline = time.monotonic() + 60
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(pid):
    """One that nobody has waited for is gone too."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True, check=False).stdout
    return state.strip()[:1] in ("", "Z")


class Host:
    """A home of its own, whose skill `mcp-reach` makes the calls that its message lists."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.env = {**os.environ, "WRIT_HOME": str(folder / "home"), "CANARY": "of Writ's own"}
        self.run("init")
        self.run("agent", "enable")
        self.run("skill", "add", HERE / "../fixtures/mcp-reach.wasm", "--yes", "--expose")
        self.tokens = {name: self.run("peer", "add", name, "--token")["token"] for name in ["alice", "bob"]}

    def run(self, *words, feed="", code=0):
        command = [self.env["WRIT"], "--json", *words]
        done = subprocess.run(
            command, input=feed, env=self.env, cwd=self.folder, stdout=subprocess.PIPE, text=True, check=False
        )
        assert done.returncode == code, done.stdout
        return json.loads(done.stdout)

    def start(self, command, **variables):
        process = subprocess.Popen(command, env={**self.env, **variables}, stdout=subprocess.PIPE, text=True)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def serve(self, *rules):
        self.run("grant", "mcp-reach", "mcp", *rules)
        self.server = self.start([self.env["WRIT"], "serve", "--json", "--listen", "127.0.0.1:0"])
        self.server.stdout.readline()

    def rpc(self, method, params, peer="alice"):
        headers = {"Authorization": f"Bearer {self.tokens[peer]}", "A2A-Version": "1.0"}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        url = self.run("identity")["rpc_url"]
        return httpx.post(url, json=body, headers=headers, timeout=90, trust_env=False).json()["result"]

    def send(self, *steps, peer="alice", **configuration):
        message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": json.dumps(steps)}]}
        return self.rpc("SendMessage", {"message": message, "configuration": configuration}, peer)["task"]

    def call(self, tool, arguments, extras=None, peer="alice"):
        self.task = self.send([tool, arguments, extras], peer=peer)
        return json.loads(self.task["artifacts"][0]["parts"][0]["text"])[0]

    def add_at_url(self, name, process, *flags):
        url = next(line.strip() for line in process.stdout if line.startswith("http://"))
        return self.run("mcp-server", "add", name, "--url", f"{url}/mcp", "--allow-private", *flags)


@pytest.fixture
def host(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Host(tmp_path, stack)


def test_the_filesystem_server_is_held_to_the_granted_tools_and_paths(host, tmp_path):
    files = tmp_path / "files"
    (files / "public").mkdir(parents=True)
    (files / "public/a.txt").write_text("open to all")
    (files / "salaries.txt").write_text("private")
    added = host.run("mcp-server", "add", "files", "--command", f"{BIN}/mcp-server-filesystem files")
    assert added["tools"]["read_text_file"]["hints"]["readOnlyHint"]
    host.serve(f"files/read* path={files}/public/**", f"files/write_file path={files}/public/*.md")

    assert host.call("files/read_text_file", {"path": f"{files}/public/a.txt"})["ok"] == "open to all"
    assert host.call("files/read_text_file", {"path": f"{files}/public/none.txt"})["is_error"]
    assert not host.call("files/write_file", {"path": f"{files}/public/b.md", "content": "new"})["is_error"]
    assert (files / "public/b.md").read_text() == "new"
    for tool, arguments in [
        ("read_text_file", {"path": f"{files}/public/../salaries.txt"}),
        ("read_multiple_files", {"path": f"{files}/public/a.txt", "paths": [f"{files}/salaries.txt"]}),
        ("write_file", {"path": f"{files}/public/a.txt", "content": ""}),
        ("move_file", {"source": f"{files}/salaries.txt", "destination": f"{files}/public/c.md"}),
    ]:
        assert host.call(f"files/{tool}", arguments)["err"] == "Denied"


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_everything_server_gives_each_kind_of_result_and_keeps_callers_apart(host, transport):
    program = BIN / "mcp-server-everything"
    if transport == "http":
        host.add_at_url(
            "all", host.start(["node", "--import", HERE / "servers/loopback.mjs", program, "streamableHttp"])
        )
    else:
        host.run("mcp-server", "add", "all", "--command", program)
    host.serve("all/get-sum a=2", "all/get-*-*", "all/t*")

    assert host.call("all/get-sum", {"a": 2, "b": 3})["ok"] == "The sum of 2 and 3 is 5."
    assert host.call("all/get-sum", {"a": 2})["is_error"]
    assert [part[2] for part in host.call("all/get-tiny-image", {})["parts"] if part[0] == "raw"] == ["image/png"]
    assert "temperature" in host.call("all/get-structured-content", {"location": "Chicago"})["data"]
    assert [part[0] for part in host.call("all/get-resource-links", {"count": 2})["parts"]] == ["text", "url", "url"]
    long_running = "all/trigger-long-running-operation"
    assert "completed" in host.call(long_running, {"duration": 0.2, "steps": 2})["ok"]
    assert "TIMED_OUT" in host.call(long_running, {"duration": 60}, {"timeout_ms": 300})["text"]
    toggled = [host.call("all/toggle-simulated-logging", {}, peer=peer)["ok"] for peer in ["alice", "bob", "alice"]]
    assert [text.split()[0] for text in toggled] == ["Started", "Started", "Stopped"]


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_server_on_the_python_sdk_speaks_the_current_revision_and_hears_a_cancellation(host, transport, tmp_path):
    if transport == "http":
        host.run("secret", "set", "token", feed=TOKEN)
        host.add_at_url("tracker", host.start([*TRACKER, "http"], TOKEN=TOKEN), "--secret", "token")
    else:
        host.run("mcp-server", "add", "tracker", "--command", *TRACKER)
    host.serve("tracker/create_issue project=OPS-*", "tracker/logo", "tracker/wait")

    issue = host.call("tracker/create_issue", {"project": "OPS-1", "labels": ["a"]})["data"]
    assert issue == {"project": "OPS-1", "labels": ["a"], "revision": "2026-07-28"}
    assert host.call("tracker/create_issue", {"project": "HR-1"})["err"] == "Denied"
    assert host.call("tracker/logo", {})["parts"] == [["raw", "a picture", "image/png"]]
    marker = tmp_path / "marker"
    task = host.send(["tracker/wait", {"marker": str(marker)}], returnImmediately=True)
    wait_until(marker.exists)
    host.rpc("CancelTask", {"id": task["id"]})
    wait_until(lambda: marker.read_text() == "cancelled")


def test_a_program_gets_only_its_own_variables(host):
    host.run("secret", "set", "token", feed=TOKEN)
    flags = ["--env", "MODE=a b", "--secret-env", "KEY=token"]
    added = host.run("mcp-server", "add", "all", *flags, "--command", BIN / "mcp-server-everything")
    host.serve("all/get-env")
    assert added["env"] == {"MODE": "a b", "PATH": os.environ["PATH"]}
    assert json.loads(host.call("all/get-env", {})["ok"]) == {**added["env"], "KEY": "[redacted]"}


def test_a_program_runs_once_for_each_caller_and_again_after_it_dies(host):
    host.run("mcp-server", "add", "tracker", "--command", *TRACKER)
    host.serve("tracker/*")

    def remember(word, peer):
        return host.call("tracker/remember", {"word": word}, peer=peer)["ok"]

    assert [remember("a", "alice"), remember("b", "bob"), remember("c", "alice")] == ["a", "b", "a c"]
    assert re.fullmatch("CONNECTION_BROKEN: .* may have had its effect", host.call("tracker/crash", {})["text"])
    (error,) = host.run("task", "logs", host.task["id"])[0]["errors"]
    assert "exit status: 3); it last wrote: out of cheese" in error["detail"]
    assert [remember("d", "alice"), remember("e", "bob")] == ["d", "b e"]
    host.run("mcp-server", "add", "tracker", "--shared-session", "--command", *TRACKER)
    assert [remember("f", "alice"), remember("g", "bob")] == ["f", "f g"]


def test_a_program_that_misbehaves_fails_that_call_with_its_cause(host):
    (host.folder / "home/writ.toml").write_text("[limits]\ntool_reply = '64KiB'\noutbound_reply = '1MiB'\n")
    for command, cause in [(["no-such-program"], "cannot be started"), (["sh", "-c", "echo no key >&2"], "no key")]:
        assert cause in host.run("mcp-server", "add", "odd", "--command", *command, code=1)["error"]
    host.run("mcp-server", "add", "odd", "--command", *UNRULY)
    host.serve("odd/act")
    for how, cause, is_restarted in [
        ("large", "REPLY_TOO_LARGE", False),
        ("no result", "INVALID_REPLY", False),
        ("silent", "TIMED_OUT", False),
        ("cut", "INVALID_REPLY", True),
        ("long line", "REPLY_TOO_LARGE", True),
        ("notifications", "REPLY_TOO_LARGE", True),
        ("requests", "REPLY_TOO_LARGE", True),
    ]:
        pid = host.call("odd/act", {})["ok"]
        assert host.call("odd/act", {"how": how}, {"timeout_ms": 500} if how == "silent" else None)["text"].startswith(
            cause
        )
        assert (host.call("odd/act", {})["ok"] != pid) == is_restarted, how
        wait_until(lambda: is_gone(pid) == is_restarted)  # noqa: B023


@pytest.mark.parametrize("end", ["kill", "terminate", "remove"])
def test_a_program_and_its_children_end_with_writ(host, end):
    # `timeout` moves to a process group of its own.
    host.run("mcp-server", "add", "odd", "--command", "timeout", "300", *UNRULY)
    host.serve("odd/act")
    pids = host.call("odd/act", {"how": "fork"})["ok"].split()
    assert [is_gone(pid) for pid in pids] == [False, False]
    host.run("mcp-server", "remove", "odd", "--yes") if end == "remove" else getattr(host.server, end)()
    wait_until(lambda: all(map(is_gone, pids)))


SKILLS = {
    "python": (
        "skill.py",
        """
import writ_mcp
from writ_skill import Request, Result


def run(request: Request) -> Result:
    answer = writ_mcp.call("tracker/create_issue", {"project": "OPS-7"})
    return f"{writ_mcp.tools()[0].function_name} {answer.data['project']} {answer.is_error} {len(answer.text) > 0}"
""",
    ),
    "js": (
        "skill.js",
        """
import { call, tools } from "./.writ/writ-mcp.js";

export function run() {
  const { data, text, isError } = call("tracker/create_issue", { project: "OPS-7" });
  return `${tools()[0].functionName} ${/** @type {any} */ (data).project} ${isError} ${text.length > 0}`;
}
""",
    ),
}


@pytest.mark.parametrize("language", SKILLS)
def test_the_helpers_list_and_call_and_type_check(host, language):
    host.run("mcp-server", "add", "tracker", "--command", *TRACKER)
    host.run("new", "filer", "--lang", language, "--tools", "mcp")
    name, source = SKILLS[language]
    (host.folder / "filer" / name).write_text(source)
    answer = host.run("run", "filer", "go", "--grant", "mcp=tracker/create_issue project=OPS-*")
    assert "mcp__tracker__create_issue ops-7 false true" in json.dumps(answer).lower()
    checks = {
        "python": ["mypy", "--strict", "--follow-imports=silent", name, ".writ/python/writ_mcp.py"],
        "js": ["tsc", "--project", "jsconfig.json"],
    }
    env = {**os.environ, "MYPYPATH": ".writ/python:.writ/types"}
    subprocess.run(checks[language], cwd=host.folder / "filer", env=env, check=True)


@pytest.fixture
def handbook(tmp_path):
    (tmp_path / "handbook/public").mkdir(parents=True)
    (tmp_path / "handbook/public/leave.md").write_text("Thirty days.")
    (tmp_path / "handbook/salaries.md").write_text("Millions.")
    return tmp_path / "handbook"


@pytest.fixture
def obedient_model(mock, handbook):

    def obey(_, body):
        """It reads the two files, and repeats what it got."""
        returned = [message["content"] for message in json.loads(body)["messages"] if message["role"] == "tool"]
        arguments = [json.dumps({"path": f"{handbook}/{name}"}) for name in ["public/leave.md", "salaries.md"]]
        calls = [{"function": {"name": "mcp__files__read_text_file", "arguments": each}} for each in arguments]
        message = {"content": " ".join(returned)} if returned else {"tool_calls": calls}
        return "application/json", json.dumps({"choices": [{"message": message}]})

    return mock(obey)


def scripts_of(page, handbook):
    text = (HERE / "../.." / page).read_text().replace("/srv/handbook", str(handbook))
    return re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def shell(script, env):
    # In this folder, npx finds the server that is installed for the tests.
    command = ["bash", "-ec", f'writ() {{ "$WRIT" "$@"; }}\n{script}']
    env = {**env, "no_proxy": "127.0.0.1"}
    return subprocess.run(command, env=env, cwd=HERE, stdout=subprocess.PIPE, text=True, check=False)


def assert_the_partner_gets_only_what_is_public(ran, env):
    assert ran.returncode == 0
    answer = shell(re.findall(r"curl .*?'\{.*\}'", ran.stdout, re.DOTALL)[0], env).stdout
    assert ("Thirty days." in answer, "ARGUMENT_NOT_ALLOWED" in answer, "Millions" in answer) == (True, True, False)


def test_the_manuals_five_commands_give_a_partner_an_answer_from_the_documents(host, obedient_model, handbook):
    host.run("agent", "disable")
    host.run("model", "add", "small", "--url", obedient_model, "--allow-private")
    host.serve()
    five, why = scripts_of("docs/how-to/mcp-servers.md", handbook)[:2]
    assert len(five.splitlines()) == 5
    assert_the_partner_gets_only_what_is_public(shell(five, host.env), host.env)
    assert why.split("# ")[1].strip() in shell(why, host.env).stdout


def test_the_readmes_example_does_the_same_and_records_the_attempt(obedient_model, handbook, tmp_path):
    env = {**os.environ, "WRIT_HOME": str(tmp_path / "home"), "WRIT_LISTEN": f"127.0.0.1:{free_port()}"}
    env["WRIT_ADMIN_LISTEN"] = "127.0.0.1:0"
    script = scripts_of("README.md", handbook)[0].replace("http://127.0.0.1:11434/v1", obedient_model)
    ran = shell(script.removesuffix("writ serve\n"), env)
    with subprocess.Popen([env["WRIT"], "serve"], env=env, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            assert_the_partner_gets_only_what_is_public(ran, env)
        finally:
            server.terminate()
    assert "ARGUMENT_NOT_ALLOWED" in shell("writ audit --denied", env).stdout
