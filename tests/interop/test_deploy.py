"""The files in `docs/deploy`, each run or validated by its own tool. Only addresses and paths are replaced."""

import contextlib
import os
import re
import socket
import ssl
import subprocess
import tomllib
from pathlib import Path

import httpx
import pytest
import trustme
import yaml
from deployment import NOBODY, ROOT, Host, free_port, postgres, wait_for

DEPLOY = ROOT / "docs/deploy"


@contextlib.contextmanager
def running(command, port, **options):
    with subprocess.Popen(command, **options) as process:

        def listens():
            assert process.poll() is None, command
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_for(listens)
            yield process
        finally:
            process.kill()


def message(text, skill):
    return {
        "message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": text}], "metadata": {"skillId": skill}}
    }


def test_nginx_passes_cards_streams_and_the_largest_request(tmp_path):
    port, config, authority = free_port(), (DEPLOY / "nginx.conf").read_text(), trustme.CA()
    url = f"https://localhost:{port}"
    host = Host(tmp_path)
    settings = "\n".join(re.findall(r"^#   (.*)", config, re.MULTILINE))
    (tmp_path / "home/writ.toml").write_text(settings.replace(tomllib.loads(settings)["public_url"], url))
    host.add_probe()
    host.run("skill add example:echo --yes --expose")
    headers = {"Authorization": f"Bearer {host.run('peer add alice --token')['token']}"}
    host.serve()

    certificate, trust = authority.issue_cert("localhost"), ssl.create_default_context()
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "fullchain.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "privkey.pem")
    authority.configure_trust(trust)
    for old, new in {"443": f"127.0.0.1:{port}", "/etc/ssl/writ": tmp_path, "http://127.0.0.1:7420": host.url}.items():
        config = config.replace(old, str(new), 2 if old.startswith("/") else 1)
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders}\n{config} }}"
    )
    from_afar = httpx.HTTPTransport(verify=trust, local_address="127.0.0.9")
    with (
        contextlib.ExitStack() as stack,
        running(["/usr/sbin/nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"], port),
        httpx.Client(base_url=f"{url}/a2a/main", headers=headers, transport=from_afar, timeout=60) as alice,
    ):
        stack.callback(host.stop)
        assert alice.get("/.well-known/agent-card.json").json()["url"] == f"{url}/a2a/main"
        large = "x" * 8_000_000
        task = alice.post("/rest/message:send", json=message(large, "echo")).json()["task"]
        assert task["artifacts"][0]["parts"][0]["text"] == large

        # The first event must come through while its task is still running.
        with alice.stream("POST", "/rest/message:stream", json=message("sleep 25000", "probe")) as stream:
            assert next(stream.iter_lines()).startswith("data:")
            assert len(host.run("task list --state working")) == 1

        alice.post(
            "/rest/message:send", json={}, headers={"Authorization": "Bearer no", "X-Forwarded-For": "192.0.2.1"}
        )
        assert "127.0.0.9" in wait_for(lambda: host.run("audit --denied")["detail"])


def confined(home, writable):
    """What comes before a command to run it as a user who is not root, who can write only to `home`, seen as `writable`."""
    home.mkdir(mode=0o700)
    command = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--die-with-parent", "--unshare-pid"]
    command += ["--tmpfs", "/usr/local/bin", "--ro-bind", os.environ["WRIT"], "/usr/local/bin/writ"]
    command += ["--tmpfs", Path(writable).parent, "--bind", home, writable, "--chdir", "/", "setpriv", "--no-new-privs"]
    if os.geteuid() == 0:
        os.chown(home, NOBODY, NOBODY)
        command += [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    refused = subprocess.run([*command, "touch", "/tmp/written"], capture_output=True, text=True, check=False)
    assert "Read-only file system" in refused.stderr
    return command


def assert_it_serves(prefix, start, variables):
    """A skill is installed, compiled and called there, and `writ doctor` finds no fault."""
    public, admin = free_port(), free_port()
    addresses = {"WRIT_LISTEN": f"127.0.0.1:{public}", "WRIT_ADMIN_LISTEN": f"127.0.0.1:{admin}"}
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", **variables, **addresses}
    env.pop("WRIT_PUBLIC_URL", None)

    def run(line):
        return subprocess.run([*prefix, *line.split()], env=env, stdout=subprocess.PIPE, text=True, check=True).stdout

    for line in start[:-1]:
        run(line)
    with running([*prefix, *start[-1].split()], admin, env=env):
        wait_for(lambda: httpx.get(f"http://127.0.0.1:{admin}/readyz", trust_env=False).status_code == 200)
        run("writ agent enable")
        run("writ skill add example:echo --yes --expose")
        curl = re.search(r"^curl .*", run("writ peer add alice --token"), re.MULTILINE)[0]
        assert "TASK_STATE_COMPLETED" in subprocess.check_output(["sh", "-c", curl], env=env, text=True)
        run("writ doctor")
    # As after a restart.
    for line in start[:-1]:
        run(line)


def test_systemd_takes_the_unit_and_its_commands_serve_without_root_on_a_read_only_system(tmp_path):
    unit = (DEPLOY / "writ.service").read_text()
    (tmp_path / "writ.service").write_text(unit.replace("/usr/local/bin/writ", os.environ["WRIT"]))
    verified = subprocess.run(["systemd-analyze", "verify", tmp_path / "writ.service"], capture_output=True, check=True)
    # An unknown key is only a warning.
    assert b"writ.service" not in verified.stdout + verified.stderr

    keys = dict(re.findall(r"^(\w+)=(.*)", unit, re.MULTILINE))
    prefix = confined(tmp_path / "state", f"/var/lib/{keys['StateDirectory']}")
    assert_it_serves(prefix, [keys["ExecStartPre"], keys["ExecStart"]], dict([keys["Environment"].split("=")]))


def test_the_pods_command_serves_without_root_on_a_read_only_system(tmp_path):
    deployment = next(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    prefix = confined(tmp_path / "volume", container["volumeMounts"][0]["mountPath"])
    with postgres() as new_database:
        secret = {"WRIT_STORE": new_database(), "WRIT_MASTER_KEY": os.urandom(32).hex()}
        variables = {each["name"]: each["value"] for each in container["env"]}
        assert_it_serves(prefix, [" ".join(container["command"])], secret | variables)


@pytest.mark.skipif("KUBERNETES" not in os.environ, reason="KUBERNETES does not name a folder with its programs")
def test_a_kubernetes_api_server_takes_the_manifests_under_its_strictest_profile(tmp_path):
    programs = Path(os.environ["KUBERNETES"], "bin")
    etcd, peers, port = (free_port() for _ in range(3))
    trustme.CA().issue_cert("accounts").private_key_pem.write_to_path(tmp_path / "key")
    (tmp_path / "tokens").write_text("secret,admin,1,system:masters\n")
    store = f"""{programs}/etcd --data-dir data --listen-peer-urls http://127.0.0.1:{peers}
        --listen-client-urls http://127.0.0.1:{etcd} --advertise-client-urls http://127.0.0.1:{etcd}"""
    api = f"""{programs}/kube-apiserver --etcd-servers http://127.0.0.1:{etcd} --cert-dir certs --token-auth-file tokens
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port} --endpoint-reconciler-type none
        --service-account-issuer test --service-account-key-file key --service-account-signing-key-file key"""

    def kubectl(line, feed=None):
        to = f"--kubeconfig /dev/null -s https://127.0.0.1:{port} --token secret --insecure-skip-tls-verify --cache-dir cache"
        command = [programs / "kubectl", *to.split(), *line.split()]
        return subprocess.run(command, cwd=tmp_path, input=feed, capture_output=True, text=True, check=False)

    quietly = {"cwd": tmp_path, "stderr": subprocess.DEVNULL}
    with running(store.split(), etcd, **quietly), running(api.split(), port, **quietly):
        wait_for(lambda: kubectl("label namespace default pod-security.kubernetes.io/warn=restricted").returncode == 0)
        manifests = (DEPLOY / "kubernetes.yaml").read_text()
        apply = "apply --validate=strict --warnings-as-errors --dry-run=server -f -"
        # The check must be able to fail, which it can once the server has seen the label.
        wait_for(lambda: "PodSecurity" in kubectl(apply, manifests.replace("drop: [ALL]", "drop: []")).stderr)
        assert "unknown field" in kubectl(apply, manifests.replace("periodSeconds", "period")).stderr
        applied = kubectl(apply, manifests)
        assert (applied.returncode, applied.stdout.count("created")) == (0, 3), applied.stderr
