"""Puts servers under load with wrk, in interleaved rounds, and prints the medians."""

import json
import os
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

ROUNDS = int(os.environ.get("ROUNDS", "3"))
SECONDS = int(os.environ.get("ROUND_SECONDS", "5"))
CONNECTIONS = 64


def rpc(method: str, params: object) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, separators=(",", ":"))


def send(text: str) -> str:
    return rpc("SendMessage", {"message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": text}]}})


@dataclass
class Call:
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    body: str = send("hello")
    expect: str = "TASK_STATE_COMPLETED artifactId hello"
    proofs: Path | None = None

    def all_headers(self) -> dict[str, str]:
        return {"Content-Type": "application/json", "A2A-Version": "1.0", **self.headers}


@dataclass
class Result:
    calls: float
    rate: float
    p50_ms: float
    p99_ms: float


def load(call: Call, seconds: int = SECONDS, connections: int = CONNECTIONS) -> Result:
    """Fails if any reply is wrong."""
    headers = [f"-H{name}: {value}" for name, value in call.all_headers().items()]
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", f"-s{Path(__file__).parent}/call.lua"]
    env = {**os.environ, "BODY": call.body, "EXPECT": call.expect} | (
        {"PROOFS": str(call.proofs)} if call.proofs else {}
    )
    printed = subprocess.check_output(["wrk", *options, *headers, call.url], env=env, text=True)
    calls, micros, p50, p99, wrong = map(int, printed.rpartition("result")[2].split())
    if wrong or not calls:
        raise SystemExit(f"{wrong} of {calls} replies from {call.url} were wrong")
    return Result(calls, calls / micros * 1e6, p50 / 1000, p99 / 1000)


def load_together(calls: list[Call]) -> Result:
    """They share the connections. The latencies are the worst one's."""
    with ThreadPoolExecutor(len(calls)) as pool:
        each = list(pool.map(lambda call: load(call, connections=CONNECTIONS // len(calls)), calls))
    p50, p99 = max(one.p50_ms for one in each), max(one.p99_ms for one in each)
    return Result(sum(one.calls for one in each), sum(one.rate for one in each), p50, p99)


def interleave(runs: dict[str, Callable[[], Result]]) -> dict[str, Result]:
    rounds = [{name: run() for name, run in runs.items()} for _ in range(ROUNDS)]
    medians = {}
    for name in runs:
        each = [vars(results[name]) for results in rounds]
        medians[name] = found = Result(**{key: median(one[key] for one in each) for key in each[0]})
        spread = ", ".join(f"{one['rate']:,.0f}" for one in each)
        print(
            f"{name:32}{found.rate:8,.0f} calls/s  p50 {found.p50_ms:6.1f} ms  p99 {found.p99_ms:6.1f} ms  ({spread})"
        )
    return medians
