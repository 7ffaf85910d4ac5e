"""A real `writ serve --examples`, in a home of its own. WRIT is the path of the program."""

import json
import os
import subprocess
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def writ(tmp_path_factory):
    env = {**os.environ, "WRIT_HOME": str(tmp_path_factory.mktemp("writ") / "home")}
    command = [os.environ["WRIT"], "serve", "--examples", "--json", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as server:
        try:
            examples = json.loads(server.stdout.readline())["examples"]
            yield SimpleNamespace(url=examples["rpc_url"], token=examples["token"])
        finally:
            server.terminate()


@pytest.fixture
def anyio_backend():
    return "asyncio"
