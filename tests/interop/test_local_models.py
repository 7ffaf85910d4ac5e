"""Ollama and llama.cpp, each with a small real model. MODEL_SERVERS has a conda environment for each."""

import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

import httpx
import openai
import pytest
from deployment import free_port
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

OLLAMA = Path(os.environ.get("MODEL_SERVERS", "")) / "ollama/bin/ollama"
LLAMA_CPP = Path(os.environ.get("MODEL_SERVERS", "")) / "llama.cpp/bin/llama-server"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = "512"
FILLER = "The quick brown fox jumps over the lazy dog. "

pytestmark = pytest.mark.skipif(not OLLAMA.exists(), reason="MODEL_SERVERS has no ollama")


@contextlib.contextmanager
def serving(command, ready_url, env=None):
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while True:
                assert server.poll() is None, f"{command[0]} has ended"
                with contextlib.suppress(httpx.HTTPError):
                    httpx.get(ready_url, trust_env=False).raise_for_status()
                    break
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    try:
        snapshot_download(MODEL, allow_patterns=["*config.json", "token*.json", "model.*"], local_dir=folder / "model")
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"{MODEL} cannot be downloaded: {error}")
    (folder / "Modelfile").write_text(f"FROM {folder / 'model'}")
    ollama, llama = f"http://127.0.0.1:{free_port()}", free_port()
    env = {"HOME": str(folder), "OLLAMA_HOST": ollama, "OLLAMA_CONTEXT_LENGTH": CONTEXT, "OLLAMA_NO_CLOUD": "1"}

    def run(*words):
        return subprocess.run([OLLAMA, *words], env=env, capture_output=True, text=True, check=True).stdout

    with serving([OLLAMA, "serve"], ollama, env):
        run("create", "small", "-f", folder / "Modelfile")
        # Ollama has converted the weights to the format that llama.cpp reads.
        weights = re.search(r"^FROM (.*)", run("show", "small", "--modelfile"), re.MULTILINE)[1]
        command = [LLAMA_CPP, "-m", weights, "-c", CONTEXT, "-np", "1", "--port", str(llama)]
        with serving([*command, "--host", "127.0.0.1"], f"http://127.0.0.1:{llama}/health"):
            yield {"Ollama": ollama, "llama.cpp": f"http://127.0.0.1:{llama}"}


@pytest.fixture(params=["Ollama", "llama.cpp"])
def provider(request):
    return request.param


@pytest.fixture
def ask(writ, urls, provider, prose):
    options = "--option max_tokens=12 --option temperature=0"
    writ.run(f"model add small --url {urls[provider]}/v1 --allow-private {options}")
    client = openai.OpenAI(base_url=f"{writ.root}/v1", api_key=writ.token, max_retries=0)

    def ask(*contents, **more):
        messages = [{"role": ["user", "assistant"][n % 2], "content": it} for n, it in enumerate(contents)]
        return client.chat.completions.create(model="examples/prose", messages=messages, **more)

    return ask


def operators_log(writ):
    return str(writ.run(f"task logs {writ.run('task list --skill prose')[0]['id']}"))


def test_the_answer_comes_in_pieces_and_is_bounded_and_counted(ask):
    *chunks, last = ask("Count from one to fifty.", stream=True, stream_options={"include_usage": True})
    assert len([chunk for chunk in chunks if chunk.choices[0].delta.content]) > 1
    assert last.usage.prompt_tokens > 20
    assert 1 < last.usage.completion_tokens <= 12


def test_a_long_prompt_is_answered_if_it_fits_and_fails_if_it_does_not(writ, ask, provider):
    assert ask(FILLER * 20).usage.prompt_tokens > 200
    cause = {"Ollama": "OLLAMA_CONTEXT_LENGTH", "llama.cpp": "exceeds the available context size"}[provider]
    # Each digit is a token. Of a conversation, Ollama drops the oldest messages.
    for contents in [["7" * 600], [FILLER * 30, "I see.", FILLER * 20]]:
        with pytest.raises(openai.APIStatusError):
            ask(*contents)
        assert cause in operators_log(writ)


def test_a_model_that_cannot_see_is_told_of_the_image_and_so_is_the_operator(writ, ask):
    pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
    ask([{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{pixel}"}}])
    assert "cannot see" in operators_log(writ)


def test_model_test_says_that_this_model_answers_and_cannot_use_functions(caller, urls, provider):
    caller(f"model add small --url {urls[provider]}/v1 --allow-private --option temperature=0 --option max_tokens=20")
    checks = json.loads(caller("model test small --json", code=1))["checks"]
    assert [(check["check"], check["ok"]) for check in checks] == [("answer", True), ("function call", False)]
