"""Runs each tutorial's commands as they are printed, in one shell, and compares what they print with the page.

A `text` block has lines that the `sh` block before it must print, in which `…` stands for any text.
"""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from deployment import ROOT, free_port

PAGES = sorted((ROOT / "docs/tutorials").glob("*.md"))
STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
MARK = "--- next step ---"


def as_typed(commands):
    """It does what a reader would: notice an exit code that is not the stated one, and wait for a server to start."""
    commands = re.sub(r"^(.*)# exits 1$", r"code=0; \1 || code=$?; test $code = 1", commands, flags=re.MULTILINE)
    if commands.endswith("&\n"):
        commands += 'until grep -q "^admin  " "$PRINTED"; do kill -0 $!; sleep 0.1; done\n'
    return f"echo '{MARK}'\n{commands}"


def test_there_is_one_for_each_role():
    assert [page.stem for page in PAGES] == ["author", "operator", "peer", "reviewer"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_command_works_and_prints_what_the_page_says(page, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    text = page.read_text().replace("127.0.0.1:7420", address)
    steps = STEP.findall(text)
    assert sum(1 + bool(shown) for _, shown in steps) == text.count("```") // 2, "a block is neither run nor compared"

    (tmp_path / "empty").mkdir()
    printed = tmp_path / "printed"
    env = {
        **os.environ,
        "PATH": f"{Path(os.environ['WRIT']).parent}:{os.environ['PATH']}",
        "WRIT_LISTEN": address,
        "WRIT_ADMIN_LISTEN": "127.0.0.1:0",
        "PRINTED": str(printed),
        "no_proxy": "127.0.0.1",
    }
    command = ["bash", "-euo", "pipefail", "-c", "".join(as_typed(commands) for commands, _ in steps)]
    with printed.open("a") as out:
        streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out}
        shell = subprocess.Popen(command, cwd=tmp_path / "empty", env=env, start_new_session=True, **streams)
        try:
            assert shell.wait() == 0, printed.read_text()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)

    for (commands, shown), output in zip(steps, printed.read_text().split(MARK)[1:], strict=True):
        for line in shown.splitlines():
            pattern = ".*".join(map(re.escape, " ".join(line.split()).split("…")))
            assert re.search(pattern, re.sub(" +", " ", output)), f"{commands}did not print\n{line}\nbut{output}"
