"""Replays what the real Pi and EYAS sent. VECTORS is the folder that holds the recordings."""

import json
import os
from pathlib import Path

import httpx
import pytest

pytestmark = pytest.mark.skipif("VECTORS" not in os.environ, reason="VECTORS is not set")


def replay(writ, client):
    """Yields the JSON of each recorded request, and of its reply. Only the host, the agent and the token are changed."""
    for sent in json.loads((Path(os.environ["VECTORS"]) / "peers.json").read_text())["client_requests"]:
        if sent["client"] == client:
            headers = {name: value.replace("test-token", writ.token) for name, value in sent["headers"].items()}
            del headers["host"]
            url = writ.root + sent["path"].replace("/a2a/host", "/a2a/examples")
            reply = httpx.request(sent["method"], url, headers=headers, content=sent["body"], trust_env=False)
            assert reply.status_code == 200
            yield json.loads(sent["body"] or "null"), reply.json()


def test_pi_finds_its_interface_and_the_text_of_the_first_artifact(writ):
    (_, discovered), (_, card), (sent, reply) = replay(writ, "pi")
    assert "echo" in [skill["id"] for skill in discovered["skills"]]
    assert next(each["url"] for each in card["supportedInterfaces"] if each["protocolBinding"] == "JSONRPC") == writ.url
    message, task = sent["params"]["message"], reply["result"]["task"]
    assert (reply["id"], task["contextId"]) == (sent["id"], message["contextId"])
    assert task["artifacts"][0]["parts"][0]["text"] == message["parts"][0]["text"]


def test_eyas_gets_a_flat_task_and_plain_errors(writ):
    (_, card), (sent, reply), *unknown = replay(writ, "eyas")
    assert "health" in [skill["id"] for skill in card["skills"]]
    assert (reply["id"], reply["result"]["status"], reply["result"]["result"]) == (sent["id"], "completed", "ok")
    assert [reply["error"]["code"] for _, reply in unknown] == [-32001, -32001]


def test_the_client_reads_what_the_real_pi_server_answered(caller, mock):
    replies = json.loads((Path(os.environ["VECTORS"]) / "peers.json").read_text())["pi_server_replies"]
    replies = {reply["name"]: reply["body"] for reply in replies}

    def answer(_, body):
        if not body:
            return "application/json", replies["card"].replace("http://127.0.0.1:43012", url)
        sent = json.loads(body)
        text = replies[sent["method"]].replace('"id":1,', f'"id":"{sent["id"]}",')
        return "text/event-stream" if text.startswith("data:") else "application/json", text

    url = mock(answer)
    caller(f"peer add --url {url} --no-credential --allow-private")
    caller("peer enable pi")
    assert caller("call pi ping") == caller("call pi ping --stream") == "pong\n"
