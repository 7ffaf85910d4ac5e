"""The snippets of `docs/how-to/sdks.md`, run as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SNIPPETS = re.findall(
    r"^```(sh|python|js)\n(.*?)^```\n\n.*?prints `(.*?)`",
    (HERE / "../../docs/how-to/sdks.md").read_text(),
    re.DOTALL | re.MULTILINE,
)
RUNNERS = {"sh": ["bash", "-e"], "python": [sys.executable], "js": ["node", "--input-type=module"]}


def test_every_snippet_says_what_it_prints():
    fences = re.findall(r"^```(sh|python|js)$", (HERE / "../../docs/how-to/sdks.md").read_text(), re.MULTILINE)
    assert [language for language, *_ in SNIPPETS] == fences
    assert set(fences) == set(RUNNERS)


@pytest.mark.parametrize(("language", "code", "printed"), SNIPPETS, ids=[language for language, *_ in SNIPPETS])
def test_a_snippet_prints_what_the_manual_says(writ, language, code, printed):
    env = {**os.environ, "A2A_URL": writ.url, "A2A_TOKEN": writ.token, "no_proxy": "127.0.0.1"}
    ran = subprocess.run(
        RUNNERS[language], input=code, env=env, cwd=HERE, stdout=subprocess.PIPE, text=True, check=True
    )
    assert printed in ran.stdout
