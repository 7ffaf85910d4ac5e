"""Tasks that wait for a model: thousands at once, and the time to the first token."""

import asyncio
import json
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median, quantiles
from urllib.parse import urlsplit

from servers import ROOT, Writ, listening
from wrk import Call, load, send

TASKS = 2_000
# From before the first of them is sent until the last is answered.
LOAD_SECONDS = 25
FIRST_TOKENS = 200


async def seconds_until(call: Call, wanted: str) -> float:
    """On a new connection. It reads the reply to its end."""
    url, began, took, reply = urlsplit(call.url), time.monotonic(), 0.0, b""
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    headers = {**call.all_headers(), "Host": url.netloc, "Content-Length": len(call.body), "Connection": "close"}
    lines = [f"POST {url.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", call.body]
    writer.write("\r\n".join(lines).encode())
    while chunk := await reader.read(65_536):
        reply += chunk
        took = took or (time.monotonic() - began if wanted.encode() in reply else 0.0)
    writer.close()
    if not took:
        raise SystemExit(f"{call.url} answered {reply!r}")
    return took


def serve_prose(stack: ExitStack) -> tuple[Writ, str, dict[str, str]]:
    """Gives the host, the model's URL, and the headers of a peer that has the default limits."""
    writ, (_, port) = Writ(stack), listening(stack, [sys.executable, f"{ROOT}/benches/peers/model.py", "PORT"])
    model = f"http://127.0.0.1:{port}"
    writ.run(f"model add small --url {model} --allow-private")
    (writ.folder / "prose").mkdir()
    (writ.folder / "prose/SKILL.md").write_text(
        "---\nname: prose\ndescription: Talks.\nrequired_tools: []\n---\nBe brief."
    )
    writ.run("skill add prose --yes --expose")
    return writ, model, {"Authorization": f"Bearer {writ.run('peer add crowd --token')['token']}"}


def waiting(stack: ExitStack) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    writ, _, headers = serve_prose(stack)
    server = writ.serve()
    call = Call(writ.call("prose").url, headers, send("wait"))

    async def crowd() -> float:
        began = time.monotonic()
        await asyncio.gather(*(seconds_until(call, '"text":"first last"') for _ in range(TASKS)))
        return time.monotonic() - began

    quiet = load(writ.call(), LOAD_SECONDS)
    with ThreadPoolExecutor() as pool:
        echoes = pool.submit(load, writ.call(), LOAD_SECONDS)
        seconds, busy = asyncio.run(crowd()), echoes.result()
    print(f"  {TASKS:,} tasks completed in {seconds:.1f} s (target: under 30)")
    print(f"  peak memory: {server.peak_mb() * 1e6 / 2**20:.0f} MiB (target: under 1,024)")
    print(f"  another peer's echo: {quiet.rate:,.0f} calls/s, and {busy.rate:,.0f} beside them")
    print(
        f"  its p99: {quiet.p99_ms:.1f} ms, and {busy.p99_ms:.1f}: {busy.p99_ms / quiet.p99_ms:.2f} (target: 3 at most)"
    )
    writ.run("audit verify")


def first_token(stack: ExitStack) -> None:
    writ, model, headers = serve_prose(stack)
    writ.serve()
    chat = json.dumps({"model": "main/prose", "messages": [{"role": "user", "content": "hello"}], "stream": True})
    calls = {
        "the model": Call(f"{model}/chat/completions", body=chat),
        "A2A": Call(writ.call("prose").url, headers, send("hello").replace("SendMessage", "SendStreamingMessage")),
        "chat": Call(f"{writ.url}/v1/chat/completions", headers, chat),
    }

    async def rounds() -> list[dict[str, float]]:
        return [{name: await seconds_until(it, '"first"') for name, it in calls.items()} for _ in range(FIRST_TOKENS)]

    found = asyncio.run(rounds())
    times = {name: [each[name] * 1000 for each in found] for name in calls}
    own = median(times.pop("the model"))
    print(f"  the model itself: {own:.1f} ms")
    for name, each in times.items():
        more, p99 = median(each) - own, quantiles(each, n=100)[98]
        print(f"  through Writ, by {name}: {more:.1f} ms more (target: 10 at most); p99 {p99:.1f} ms")
