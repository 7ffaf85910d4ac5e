"""Skills in each language, from `writ new` to a call by the official client, and the worked examples."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import anyio
import pytest
from a2a.types import TaskState
from google.protobuf import json_format

pytestmark = pytest.mark.anyio
GUESTS = Path(__file__).parent / "../../guest-skills"


@pytest.fixture
def model(writ, mock):
    answer = json.dumps({"choices": [{"message": {"content": "You said: hello"}}]})
    writ.run(f"model add mock --url {mock(lambda *_: ('application/json', answer))} --allow-private")
    writ.run("model default mock --yes")


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize("language", ["rust", "python", "js", "prompt"])
async def test_a_new_skill_builds_installs_and_answers(language, author, install, tmp_path):
    author(f"new in-{language} --lang {language} --tools kv")
    await anyio.run_process(["agentskills", "validate", tmp_path / f"in-{language}"], stderr=None)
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


async def test_the_python_example_type_checks_and_remembers(install, tmp_path):
    folder = shutil.copytree(GUESTS / "python/csv-stats", tmp_path / "csv-stats")
    send = install(folder)
    env = {**os.environ, "MYPYPATH": ".writ/python:.writ/types"}
    checked = ["skill.py", ".writ/python/writ_skill.py"]
    await anyio.run_process(["mypy", "--strict", "--follow-imports=silent", *checked], cwd=folder, env=env, stdout=None)

    await send("day,visits\r\nMon,100\r\nTue,200")
    described = json_format.MessageToDict((await send("day,visits\nWed,180")).artifacts[0].parts[0].data)
    assert described == {"visits": {"count": 1, "min": 180, "median": 180, "max": 180, "mean": 180, "moved": 30}}
    from_excel = await send(file=("table.csv", "día,años\r\nMon,3\r\n".encode("cp1252")))
    assert list(json_format.MessageToDict(from_excel.artifacts[0].parts[0].data)) == ["años"]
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


@pytest.mark.parametrize("name", ["assistant", "code-review", "research"])
def test_a_prompt_example_is_a_valid_agent_skill(name):
    subprocess.run(["agentskills", "validate", (GUESTS / "prompt" / name).resolve()], check=True)


ORDINARY_JS = """
import { readText, writeFile } from "./.writ/writ-files.js";
import { filesOf } from "./.writ/writ-skill.js";

const failure = (work) => Promise.resolve().then(work).catch((error) => error.code ?? error.name);

export async function run(request) {
  const site = process.env.SITE;
  writeFile("/out/copy", filesOf(request)[0].bytes);
  return JSON.stringify([
    await (await fetch(`${site}/open/moved`)).text(),
    await (await fetch(`${site}/open/echo`, { method: "POST", body: "hello" })).text(),
    await failure(() => fetch(`${site}/closed`, { method: "POST", body: "x".repeat(100_000) })),
    await failure(() => fetch(`${site}/open/away`)),
    readText("own.txt"),
    await failure(() => writeFile("own.txt", "")),
  ]);
}
"""


def test_javascript_has_fetch_files_and_variables(author, site, tmp_path):
    author("new plain --lang js --tools http,fs-write")
    (tmp_path / "plain/skill.js").write_text(ORDINARY_JS)
    (tmp_path / "plain/own.txt").write_text("mine")
    (tmp_path / "out").mkdir()
    grants = f"--grant fs-write=out=out --grant 'http=* {site}/open/**' --allow-private"
    said = author(f"run plain --file plain/own.txt --set SITE={site} {grants}")
    assert '["GET ","POST hello","TypeError","TypeError","mine","EROFS"]' in said
    assert f"writ grant plain http 'POST {site}/closed'" in said
    assert (tmp_path / "out/copy").read_text() == "mine"
    (tmp_path / "plain/skill.js").write_text('export const run = () => "";')
    subprocess.run(["tsc", "--project", "jsconfig.json"], cwd=tmp_path / "plain", check=True)


ORDINARY_RUST = """
use std::{env, fs};

writ_skill::skill!(run);

fn run(_: writ_skill::Request) -> writ_skill::Result {
    fs::copy("own.txt", "/tmp/copy")?;
    fs::write("/out/copy", fs::read_to_string("/tmp/copy")? + &env::var("MORE")?)?;
    Ok(writ_skill::Outcome::text(format!("{:?}", fs::write("/other/file", "").map_err(|error| error.kind()))))
}
"""


def test_rust_has_files_and_variables_on_wasip2_and_says_so_where_that_is_missing(author, tmp_path):
    author("new plain --lang rust --tools fs-write")
    (tmp_path / "plain/src/lib.rs").write_text(ORDINARY_RUST)
    (tmp_path / "plain/own.txt").write_text("mine")
    (tmp_path / "out").mkdir()
    line = "run plain --set MORE=! --grant fs-write=out=out"
    if Path(subprocess.getoutput("rustc --print sysroot"), "lib/rustlib/wasm32-wasip2").exists():
        assert "Err(PermissionDenied)" in author(line)
        assert (tmp_path / "out/copy").read_text() == "mine!"
    else:
        assert "rustup target add wasm32-wasip2" in author(line, code=1)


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
