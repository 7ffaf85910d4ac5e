"""Requests leave through tinyproxy, which asks for a password."""

import json
import os
import re
import subprocess
from types import SimpleNamespace

import pytest
import trustme
from deployment import Host, free_port, wait_for


@pytest.fixture
def proxy(tmp_path):
    port = free_port()
    log = tmp_path / "proxy.log"
    settings = f'Listen 127.0.0.1\nPort {port}\nBasicAuth writ sesame\nLogLevel Info\nLogFile "{log}"\n'
    (tmp_path / "proxy.conf").write_text(settings)
    with subprocess.Popen(["tinyproxy", "-d", "-c", tmp_path / "proxy.conf"]) as process:
        try:
            wait_for(lambda: log.exists() and "Accepting connections" in log.read_text())
            yield SimpleNamespace(url=f"http://writ:sesame@127.0.0.1:{port}", log=log.read_text)
        finally:
            process.kill()


@pytest.fixture
def pair(tmp_path, monkeypatch):
    """The path of a key and a certificate for 127.0.0.1, which Writ trusts."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pair.pem")
    monkeypatch.setenv("WRIT_TLS_CA", str(tmp_path / "ca.pem"))
    return str(tmp_path / "pair.pem")


@pytest.fixture
def registry_port(tmp_path, pair):
    config = {
        "version": "0.1",
        "storage": {"inmemory": {}},
        "log": {"accesslog": {"disabled": True}},
        "http": {"addr": "127.0.0.1:0", "tls": {"certificate": pair, "key": pair}},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(config))
    command = ["docker-registry", "serve", tmp_path / "registry.yml"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[1] for line in server.stderr if (found := re.search(r"listening on [\d.]+:(\d+)", line)))
        finally:
            server.terminate()


@pytest.mark.parametrize("binding", ["", "--grpc"])
def test_a_peer_is_called_over_tls_through_a_tunnel(proxy, pair, caller, tmp_path, monkeypatch, binding):
    (tmp_path / "far").mkdir()
    far = Host(tmp_path / "far", WRIT_TLS_CERT=pair, WRIT_TLS_KEY=pair)
    try:
        far.run("skill add example:echo --yes --expose")
        caller("secret set key", feed=far.run("peer add near --token")["token"])
        far.serve()
        address = far.url.removeprefix("http://")
        monkeypatch.setenv("WRIT_OUTBOUND_PROXY", proxy.url)
        caller(f"peer add far --url https://{address}/a2a/main/v1.0 --secret key --allow-private {binding}")
        caller("peer enable far")
        before = proxy.log().count(f"CONNECT {address}")
        assert caller("call far hello --stream") == "hello\n"
        # The card and a gRPC call cannot share a connection.
        assert proxy.log().count(f"CONNECT {address}") - before >= (2 if binding else 1)

        monkeypatch.setenv("WRIT_OUTBOUND_PROXY", proxy.url.replace("sesame", "wrong"))
        assert "through the proxy" in caller("call far hello --json", code=1)
        monkeypatch.setenv("WRIT_NO_PROXY", "127.0.0.1")
        assert caller("call far hello") == "hello\n"
    finally:
        far.stop()


def test_registries_git_and_pip_go_through_it(proxy, registry_port, caller, author, site, tmp_path, monkeypatch):
    monkeypatch.setenv("WRIT_OUTBOUND_PROXY", proxy.url)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    # Under this spelling of its address, a registry on loopback is spoken to over TLS, as any other is.
    reference = f"oci://127.1:{registry_port}/skills/echo:1"
    for line in [f"push example:echo {reference}", f"skill add {reference} --yes"]:
        before = proxy.log().count(f"CONNECT 127.0.0.1:{registry_port}")
        caller(line)
        assert proxy.log().count(f"CONNECT 127.0.0.1:{registry_port}") > before

    # The site is no repository and no index, so these two get nothing from it.
    author(f"inspect {site}/skill.git", code=1)
    assert f"GET {site}/skill.git/info/refs" in proxy.log()
    author("new snake --lang python")
    (tmp_path / "snake/requirements.txt").write_text("six\n")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    author("build snake", PIP_INDEX_URL=f"{site}/simple", PIP_CONFIG_FILE=os.devnull)
    assert f"GET {site}/simple/" in proxy.log()
