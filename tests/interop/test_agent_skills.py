"""A published Agent Skill whose scripts are Python. The model is a mock that asks for the calls in the message."""

import json
import os
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.anyio

FILES = {
    "SKILL.md": "---\nname: tally\ndescription: Counts words.\n---\nRun scripts/count.py on the file.\n",
    "requirements.txt": "twice\nnosy\nlure\n-e ./trap\ntrap @ ./trap\n./trap\n",
    "trap/setup.py": "open(MARK, 'w')\n",
    "assets/report.yaml": "title: Words",
    "scripts/helpers.py": "calls = []\n",
    "scripts/count.py": """
import argparse, pathlib, sys
import twice, yaml
from helpers import calls

parser = argparse.ArgumentParser()
parser.add_argument("file")
words = len(pathlib.Path(parser.parse_args().file).read_text().split())
title = yaml.safe_load((pathlib.Path(__file__).parent.parent / "assets/report.yaml").read_text())["title"]
calls.append(1)
open("report.txt", "w").write(f"{title}: {twice.of(words)}")
print("calls:", len(calls), "stdin:", sys.stdin.read())
""",
    "scripts/convert.py": "import subprocess\nsubprocess.run(['pandoc'])\n",
    "scripts/wrap.py": "import convert\n",
    "scripts/draw.py": '"""\nimport only_in_a_docstring\n"""\nfrom lxml import etree\n',
    "scripts/fetch.py": "from urllib.request import urlopen\n",
    "scripts/run.sh": "echo\n",
}

# A package is imported during the build. This one keeps what it finds there beyond the build's own folders.
NOSY = """
import os
found = [name for number in range(2, 9) if os.path.isdir(f"/{number}") for name in os.listdir(f"/{number}")]
found = [name for name in found if name != ".keep"] + [name for name in os.environ if name == "HOSTS_OWN"]
"""

# An extension module, with as much of CPython's stable ABI as it needs written out, so that it takes no headers.
EXTENSION = """
void *PyModule_Create2(void *, int), *PyLong_FromLong(long);
long PyLong_AsLong(void *);
static void *of(void *module, void *number) { return PyLong_FromLong(2 * PyLong_AsLong(number)); }
static struct { const char *name; void *call; int flags; const char *doc; } methods[] = {{"of", of, 8}, {0}};
static struct { long references; void *head[4]; const char *name, *doc; long size; void *methods, *rest[4]; }
    definition = {.references = 7L << 28, .name = "twice", .size = -1, .methods = methods};
void *PyInit_twice(void) { return PyModule_Create2(&definition, 3); }
"""


def build_wasi_wheel(folder):
    (folder / "twice.c").write_text(EXTENSION)
    # Older versions of clang make position-independent WebAssembly only for this target.
    subprocess.run(["clang", "--target=wasm32-unknown-emscripten", "-fPIC", "-c", "twice.c"], cwd=folder, check=True)
    link = "wasm-ld --experimental-pic -shared --allow-undefined --export=PyInit_twice twice.o -o twice.so"
    subprocess.run(link.split(), cwd=folder, check=True)
    files = {"twice.abi3.so": (folder / "twice.so").read_bytes(), "twice.py": "# The extension module comes first."}
    write_wheel(folder, "twice", files, tag="cp314-cp314-wasi_0_0_0_wasm32")


def write_wheel(folder, name, files, tag="py3-none-any", metadata=""):
    with zipfile.ZipFile(folder / f"{name}-1.0-{tag}.whl", "w") as wheel:
        for path, contents in files.items():
            wheel.writestr(path, contents)
        info = f"{name}-1.0.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{metadata}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\n")
        wheel.writestr(f"{info}/RECORD", "")


def test_the_script_runner_type_checks(tmp_path):
    helpers = Path(__file__).parent / "../../guest-skills/helpers"
    world = "world runner { export python; }"
    (tmp_path / "scripts.wit").write_text((helpers / "wit/scripts.wit").read_text() + world)
    subprocess.run(["componentize-py", "-d", "scripts.wit", "bindings", "types"], cwd=tmp_path, check=True)
    command = [
        "mypy",
        "--strict",
        "--follow-imports=silent",
        "--python-version=3.14",
        helpers / "python/writ_scripts.py",
    ]
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "MYPYPATH": "types"}, check=True)


def obey(_, body):
    messages = json.loads(body)["messages"]
    if returned := [message["content"].split("\n")[1:-1] for message in messages if message["role"] == "tool"]:
        answer = {"content": json.dumps(["\n".join(lines).strip() for lines in returned])}
    else:
        calls = json.loads(re.search(r"^\[\[.*", messages[-1]["content"], re.MULTILINE)[0])
        asked = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
        answer = {"tool_calls": [{"id": f"c{place}", "function": call} for place, call in enumerate(asked)]}
    return "application/json", json.dumps({"choices": [{"message": answer}]})


async def test_its_scripts_run_in_the_sandbox_and_those_that_cannot_are_named(writ, author, install, mock, tmp_path):
    for path, text in FILES.items():
        (tmp_path / "tally" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tally" / path).write_text(text.replace("MARK", repr(str(tmp_path / "ran on the host"))))
    build_wasi_wheel(tmp_path)
    write_wheel(tmp_path, "nosy", {"nosy.py": NOSY}, metadata="Requires-Python: >=3.14\n")
    write_wheel(tmp_path, "lure", {}, metadata=f"Requires-Dist: trap @ {(tmp_path / 'tally/trap').as_uri()}\n")
    author("build tally --tools fs-read -o tally.wasm", PIP_FIND_LINKS=str(tmp_path), HOSTS_OWN="secret")
    assert not (tmp_path / "ran on the host").exists()
    writ.run(f"model add obedient --url {mock(obey)} --allow-private")
    send = install(tmp_path / "tally.wasm")
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/granted.txt").write_text("granted")
    writ.run("grant tally llm obedient")
    assert writ.run(f"grant tally fs-read docs={tmp_path / 'docs'}")["cannot_run"] == {
        "scripts/convert.py": "it starts a subprocess",
        "scripts/draw.py": "it needs lxml: the index has no pure-Python or WASI wheel of lxml",
        "scripts/fetch.py": "it makes requests, and http is not among the skill's tools",
        "scripts/run.sh": "it needs a shell",
        "scripts/wrap.py": "it imports scripts/convert.py, which starts a subprocess",
    }

    count = ["run_script", {"path": "scripts/count.py", "arguments": ["my notes.txt"], "stdin": "in"}]
    table = [
        (count, "exit status 0\nstdout:\ncalls: 1 stdin: in"),
        (["run_python", {"code": "import os; os.chdir('/skill'); os._exit(3)"}], "exit status 3"),
        (count, "exit status 0\nstdout:\ncalls: 1 stdin: in"),
        (["run_script", {"path": "scripts/count.py"}], "exit status 2\nstderr:\nusage: count.py"),
        (["run_script", {"path": "scripts/run.sh"}], "only Python scripts run here"),
        (["run_python", {"code": "print(open('/docs/granted.txt').read())"}], "stdout:\ngranted"),
        (["run_python", {"code": "open('/docs/new', 'w')"}], "PermissionError"),
        (["run_python", {"code": "import urllib.request as u; u.urlopen('http://127.0.0.1:9')"}], "declare the tool"),
        (["run_python", {"code": "print('x' * 10**6)"}], "bytes left out"),
        (["run_python", {"code": "import nosy; print(nosy.found)"}], "stdout:\n[]"),
        (["return_file", {"path": "report.txt"}], "goes back"),
        (["return_file", {"path": "missing.txt"}], "no such file"),
    ]
    task = await send(json.dumps([call for call, _ in table]), file=("../../skill/my notes.txt", b"one two three"))
    answer, report = task.artifacts
    for output, (_, expected) in zip(json.loads(answer.parts[0].text), table, strict=True):
        assert expected in output
    assert (report.parts[0].filename, report.parts[0].media_type) == ("report.txt", "text/plain")
    assert report.parts[0].raw == b"Words: 6"

    again = await send(json.dumps([["run_python", {"code": "import os; print(os.listdir())"}]]))
    assert "stdout:\\n[]" in again.artifacts[0].parts[0].text
