"""AgentHealth's own example files. `agenthealth.txt` in the folder PAGES holds them."""

import json
import os
import re
from pathlib import Path

import httpx
import pytest

pytestmark = pytest.mark.skipif("PAGES" not in os.environ, reason="needs PAGES")


def test_each_example_is_healthy_with_only_its_origin_changed(writ, caller, mock, tmp_path, monkeypatch):
    def answer(path, body):
        """An agent that needs no token, and has its card at both of the examples' paths."""
        headers = {"Authorization": f"Bearer {writ.token}", "Content-Type": "application/json"}
        target = writ.root + path.replace("/metadata/", "/.well-known/")
        reply = httpx.request("POST" if body else "GET", target, headers=headers, content=body, trust_env=False)
        return "application/json", json.dumps(reply.json() | ({} if body else {"securityRequirements": []})).replace(
            writ.root, url
        )

    url = mock(answer)
    monkeypatch.setenv("AGENT_TOKEN", "a-token")
    examples = re.findall(
        r"^version: v1\n(?:.+\n?)+", Path(os.environ["PAGES"], "agenthealth.txt").read_text(), re.MULTILINE
    )
    assert len(examples) == 5
    for example in examples:
        (tmp_path / "check.yaml").write_text(re.sub(r"http://localhost:9000|https://agent\.example\.com", url, example))
        report = json.loads(caller(f"health check {tmp_path}/check.yaml --format json"))
        assert (report["status"], "functional" in report["checks"]) == ("HEALTHY", "functional" in example)
