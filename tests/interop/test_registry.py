"""`writ push` and `oci://`, against a real registry on loopback that asks for a password."""

import base64
import json
import re
import subprocess
from types import SimpleNamespace

import bcrypt
import httpx
import pytest


@pytest.fixture
def registry(tmp_path, monkeypatch):
    (tmp_path / "htpasswd").write_bytes(b"ann:" + bcrypt.hashpw(b"sesame", bcrypt.gensalt(4)))
    config = {
        "version": "0.1",
        "log": {"accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "blobs")}},
        "http": {"addr": "127.0.0.1:0"},
        "auth": {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(config))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    command = ["docker-registry", "serve", tmp_path / "registry.yml"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[1] for line in server.stderr if (found := re.search(r"listening on ([\d.:]+)", line)))

            def log_in():
                auths = {address: {"auth": base64.b64encode(b"ann:sesame").decode()}}
                (tmp_path / "config.json").write_text(json.dumps({"auths": auths}))

            yield SimpleNamespace(address=address, log_in=log_in)
        finally:
            server.terminate()


def test_a_signed_skill_travels_by_tag_and_by_digest_in_the_standard_layout(registry, caller, tmp_path, monkeypatch):
    tagged = f"oci://{registry.address}/skills/notes:1"
    caller(f"key new {tmp_path}/key")
    signed = json.loads(caller(f"sign example:notes --key {tmp_path}/key -o {tmp_path}/notes.wasm --json"))
    assert "docker login" in caller(f"push {tmp_path}/notes.wasm {tagged} --json", code=1)
    with monkeypatch.context() as scope:
        scope.setenv("WRIT_REGISTRY_USER", "ann")
        scope.setenv("WRIT_REGISTRY_PASSWORD", "sesame")
        pinned = caller(f"push {tmp_path}/notes.wasm {tagged}").strip()

    assert "docker login" in caller(f"skill add {tagged} --yes --json", code=1)
    registry.log_in()
    assert json.loads(caller(f"skill add {tagged} --yes --json"))["digest"] == signed["digest"]
    url, accept = f"http://{registry.address}/v2/skills/notes/manifests/1", "application/vnd.oci.image.manifest.v1+json"
    manifest = httpx.get(url, auth=("ann", "sesame"), headers={"Accept": accept}, trust_env=False).json()
    assert manifest["config"]["mediaType"] == "application/vnd.wasm.config.v0+json"
    assert [(layer["mediaType"], layer["digest"]) for layer in manifest["layers"]] == [
        ("application/wasm", f"sha256:{signed['digest']}")
    ]

    caller(f"push example:echo {tagged}")
    assert json.loads(caller(f"inspect {tagged} --json"))["name"] == "echo"
    assert json.loads(caller(f"inspect {pinned} --json"))["signer"] == signed["signer"]

    (blob,) = (tmp_path / "blobs").glob(f"**/blobs/sha256/*/{signed['digest']}/data")
    blob.write_bytes(blob.read_bytes().replace(b"notes", b"votes"))
    assert "digest" in json.loads(caller(f"skill add {pinned} --yes --json", code=1))["error"]
