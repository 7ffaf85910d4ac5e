"""Skills in each language, from `writ new` to a call by the official client, and the worked examples."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import anyio
import httpx
import pytest
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_text_message
from a2a.types import Role, SendMessageRequest, TaskState
from google.protobuf import json_format

pytestmark = pytest.mark.anyio
GUESTS = Path(__file__).parent / "../../guest-skills"


@pytest.fixture
def author(tmp_path):
    """Runs a command in a new folder, with no home, and returns all that it printed."""

    def run(line, code=0):
        command = [os.environ["WRIT"], "--home", tmp_path / "no-home", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def install(writ):
    """`install(source)` adds a skill, and gives a function that sends it text and returns the task."""
    token = writ.run("peer add author --token")["token"]
    names = []

    def install(source):
        names.append(name := writ.run(f"skill add {source} --yes --expose")["name"])

        async def send(text):
            http = httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60)
            async with await create_client(f"{writ.url}/skills/{name}", ClientConfig(False, httpx_client=http)) as to:
                request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
                (event,) = [event async for event in to.send_message(request)]
                return event.task

        return send

    yield install
    for name in names:
        writ.run(f"skill remove {name} --yes")
    writ.run("peer remove author")


@pytest.fixture
def model(writ, mock):
    answer = json.dumps({"choices": [{"message": {"content": "You said: hello"}}]})
    writ.run(f"model add mock --url {mock(lambda *_: ('application/json', answer))} --allow-private")


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize("language", ["rust", "python", "js", "prompt"])
async def test_a_new_skill_builds_installs_and_answers(language, author, install, tmp_path):
    author(f"new in-{language} --lang {language} --tools kv")
    author(f"build in-{language} -o skill.wasm")
    task = await install(tmp_path / "skill.wasm")("hello")
    assert task.artifacts[0].parts[0].text == "You said: hello"


@pytest.mark.parametrize(
    ("language", "file", "old", "new"),
    [
        ("rust", "src/lib.rs", "log!(", 'writ_skill::kv::get("k")?; log!('),
        ("python", "skill.py", "def run", "from wit_world.imports import kv\ndef run"),
        ("js", "skill.js", "/** @type", 'import * as kv from "writ:skill/kv@1.0.0";\n/** @type'),
    ],
)
def test_an_undeclared_tool_fails_the_build_by_name(language, file, old, new, author, tmp_path):
    author(f"new sly --lang {language}")
    source = tmp_path / "sly" / file
    source.write_text(source.read_text().replace(old, new))
    assert re.search("TOOL_NOT_DECLARED: .* the tool kv", author("build sly", code=1))
    assert not (tmp_path / "sly/sly.wasm").exists()


NOSY = """
import os, socket

def attempt(action):
    try:
        return repr(action())
    except OSError:
        return "nothing"

def run(request):
    print("file:", attempt(lambda: open({file!r}).read()))
    print("root:", attempt(lambda: os.listdir("/")))
    print("variables:", dict(os.environ))
    print("socket:", attempt(lambda: socket.socket().connect(("127.0.0.1", {port}))))
    return 1 / 0
"""


def test_python_finds_no_file_variable_or_socket_and_run_shows_its_traceback(author, mock, tmp_path):
    author("new nosy --lang python")
    port = mock(lambda *_: ("text/plain", "")).rsplit(":", 1)[1]
    (tmp_path / "nosy/skill.py").write_text(NOSY.format(file=str(tmp_path / "nosy/SKILL.md"), port=port))
    said = author("run nosy hello", code=1)
    for line in ["file: nothing", "root: nothing", "variables: {}", "socket: nothing", "SKILL_CRASHED"]:
        assert line in said
    assert re.search(r'skill.py", line 15.*ZeroDivisionError', said, re.DOTALL)


async def test_the_python_example_type_checks_and_remembers(install, tmp_path):
    folder = shutil.copytree(GUESTS / "python/csv-stats", tmp_path / "csv-stats")
    send = install(folder)
    env = {**os.environ, "MYPYPATH": ".writ/python:.writ/types"}
    checked = ["skill.py", ".writ/python/writ_skill.py", ".writ/python/writ_entry.py"]
    await anyio.run_process(["mypy", "--strict", "--follow-imports=silent", *checked], cwd=folder, env=env, stdout=None)

    await send("day,visits\r\nMon,100\r\nTue,200")
    described = json_format.MessageToDict((await send("day,visits\nWed,180")).artifacts[0].parts[0].data)
    assert described == {"visits": {"count": 1, "min": 180, "median": 180, "max": 180, "mean": 180, "moved": 30}}
    assert (await send("day\nMon")).status.message.parts[0].text.endswith("no column holds only numbers")
    assert (await send("day")).status.state == TaskState.TASK_STATE_INPUT_REQUIRED


async def test_the_javascript_example_type_checks_and_keeps_to_its_rules(writ, install, mock, tmp_path):
    folder = shutil.copytree(GUESTS / "js/link-check", tmp_path / "link-check")
    send = install(folder)
    await anyio.run_process(["tsc", "--project", "jsconfig.json", "--checkJs"], cwd=folder, stdout=None)

    site = mock(lambda *_: ("text/plain", ""))
    writ.run(f"grant link-check http HEAD {site}/open/** --allow-private")
    task = await send(f"See [this]({site}/open/a), and {site}/closed.")
    assert task.artifacts[0].parts[0].text == "1 ok, 0 broken, 1 not checked"


EITHER_WAY = """
import { Failure, textOf } from "./.writ/writ-skill.js";

function answer(words) {
  if (words.endsWith("fail")) throw new Failure(`cannot ${words}`);
  return words.endsWith("crash") ? words.missing.key : words;
}

export const run = (request) =>
  textOf(request).startsWith("later") ? Promise.resolve(textOf(request)).then(answer) : answer(textOf(request));
"""


async def test_a_javascript_skill_answers_fails_and_crashes_alike_with_a_promise_or_without(author, install, tmp_path):
    author("new either --lang js")
    (tmp_path / "either/skill.js").write_text(EITHER_WAY)
    send = install(tmp_path / "either")
    for when in ["now", "later"]:
        assert (await send(when)).artifacts[0].parts[0].text == when
        assert (await send(f"{when} fail")).status.message.parts[0].text.endswith(f"cannot {when} fail")
        assert (await send(f"{when} crash")).status.message.parts[0].text.endswith("the skill crashed")


@pytest.mark.skipif("PAGES" not in os.environ, reason="needs PAGES")
@pytest.mark.usefixtures("model")
async def test_the_skill_of_ethos_walk_through_works_unchanged(author, install, tmp_path):
    page = (Path(os.environ["PAGES"]) / "ethos.txt").read_text()
    skill_md = re.search(r"<<'EOF'\n(.*?)^EOF$", page, re.DOTALL | re.MULTILINE)[1]
    (tmp_path / "SKILL.md").write_text(skill_md)
    assert (await install(tmp_path)("status?")).status.state == TaskState.TASK_STATE_COMPLETED

    (tmp_path / "SKILL.md").write_text(skill_md.replace("required_tools: []\n", ""))
    assert "A2A_SKILL_TOOLS_UNDECLARED" in author("build", code=1)
