"""The comparisons that `benches/compare` runs. Every ratio is within one run."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from chart import chart
from mcp_calls import mcp_calls
from proofs import KeyPeer
from servers import BENCH, ROOT, Writ, listening, post, postgres
from suspended import suspended
from waiting import first_token, waiting
from wrk import SECONDS, Call, Result, interleave, load, load_together, rpc, send

WASMTIME = "serve -O pooling-allocator=y,pooling-pagemap-scan=auto -O pooling-memory-keep-resident=2097152"
PEERS = {
    "Rust SDK": [f"{BENCH}/rust-sdk-echo", "PORT"],
    "wasmtime serve": [
        f"{BENCH}/bin/wasmtime",
        *WASMTIME.split(),
        "-O",
        "pooling-table-keep-resident=65536",
        "--addr=127.0.0.1:PORT",
        f"{BENCH}/http-echo.wasm",
    ],
    "JavaScript SDK": ["node", f"{BENCH}/echo.mjs", "PORT"],
    "Python SDK": [sys.executable, f"{ROOT}/benches/peers/echo.py", "PORT"],
}


def ratio(what: str, value: float, target: str) -> None:
    print(f"  {what}: {value:.2f} (target: {target})")


def peers(stack: ExitStack) -> None:
    writ, guests = Writ(stack), Writ(stack)
    guests.add_written_in("python")
    guests.add_written_in("js")
    servers = {"Writ": writ.serve(), "Writ, Python and JavaScript skills": guests.serve()}
    calls = {
        "Writ": writ.call(),
        "Writ, JavaScript skill": guests.call("js"),
        "Writ, Python skill": guests.call("python"),
    }
    production = {**os.environ, "NODE_ENV": "production"}
    for name, command in PEERS.items():
        servers[name], port = listening(stack, command, env=production, stderr=subprocess.DEVNULL)
        calls[name] = Call(f"http://127.0.0.1:{port}/")
    calls["wasmtime serve"].expect = send("hello")
    most, keyed = {name: load(call, 2).rate for name, call in calls.items()}["Writ"], KeyPeer(writ)

    def with_proofs() -> Result:
        return load(keyed.calls(int(1.3 * most * SECONDS)))

    found = interleave({"Writ, key peer": with_proofs, **{name: partial(load, call) for name, call in calls.items()}})
    for one, other, target in [
        ("Writ", "Rust SDK", "1.1"),
        ("Writ", "wasmtime serve", "0.9"),
        ("Writ", "JavaScript SDK", "6"),
        ("Writ", "Python SDK", "50"),
        ("Writ, key peer", "Writ", "0.7"),
        ("Writ, Python skill", "Python SDK", "3"),
        ("Writ, JavaScript skill", "JavaScript SDK", "1.5"),
    ]:
        ratio(f"{one} to {other}", found[one].rate / found[other].rate, target)
    ratio("p99, Writ to Rust SDK", found["Writ"].p99_ms / found["Rust SDK"].p99_ms, "0.8 at most")
    print("  peak memory:", "; ".join(f"{name} {server.peak_mb():.0f} MB" for name, server in servers.items()))
    (BENCH / "throughput.svg").write_text(chart(found))
    writ.run("audit verify")


def fresh(_: ExitStack) -> None:
    """Each round has new servers, so that neither holds the tasks of the rounds before."""
    for _round in range(5):
        with ExitStack() as stack:
            writ = Writ(stack)
            writ.serve()
            ours = load(writ.call(), 3)
        with ExitStack() as stack:
            port = listening(stack, PEERS["Rust SDK"], stderr=subprocess.DEVNULL)[1]
            theirs = load(Call(f"http://127.0.0.1:{port}/"), 3)
        rates = f"Writ {ours.rate:,.0f} calls/s, Rust SDK {theirs.rate:,.0f}"
        print(f"  {rates}: {ours.rate / theirs.rate:.2f}; p99 {ours.p99_ms / theirs.p99_ms:.2f}")


def spin(stack: ExitStack) -> None:
    writ = Writ(stack)
    writ.run(f"skill add {ROOT}/tests/fixtures/probe.wasm --yes --expose")
    writ.serve()

    def beside_spinners() -> Result:
        message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "spin"}]}
        start = writ.call(
            "probe", body=rpc("SendMessage", {"message": message, "configuration": {"returnImmediately": True}})
        )
        tasks = [post(start)["result"]["task"]["id"] for _ in range(32)]
        result = load(writ.call())
        for task in tasks:
            assert post(writ.call(body=rpc("CancelTask", {"id": task})))["result"], "it was still spinning"
        return result

    quiet, busy = interleave({"quiet": lambda: load(writ.call()), "32 calls spin": beside_spinners}).values()
    ratio("p99, busy to quiet", busy.p99_ms / quiet.p99_ms, "3 at most")


def serve_a_million(writ: Writ) -> None:
    server, calls = writ.serve(), 0.0
    while calls < 1e6:
        calls += load(writ.call(), 10).calls
    print(f"peak memory after {calls:,.0f} calls: {server.peak_mb():.0f} MB")


def memory(stack: ExitStack) -> None:
    serve_a_million(Writ(stack))
    print("  (target: under 100)")


def scale(stack: ExitStack) -> None:
    empty, full = Writ(stack), Writ(stack)

    def pack(number: int) -> str:
        (full.folder / f"{number}.md").write_text(
            f"---\nname: s{number}\ndescription: Echoes.\nrequired_tools: []\n---\n"
        )
        packed = full.run(f"pack {ROOT}/guest-skills/dist/echo.wasm {number}.md -o {number}.wasm")
        return f'[agents.main.skills.s{number}]\ndigest = "{packed["digest"]}"\nexposure = "exposed"\n'

    full.run("policy export -o policy.toml")
    with (full.folder / "policy.toml").open("a") as policy, ThreadPoolExecutor() as pool:
        policy.writelines(pool.map(pack, range(1000)))
        policy.writelines(
            f'[agents.main.peers.p{n}]\nkind = "token"\nenabled = true\nscope = ["s{n % 1000}"]\n'
            for n in range(10_000)
        )
    full.run("policy apply policy.toml " + " ".join(f"{number}.wasm" for number in range(1000)))
    empty.serve()
    began = time.time()
    serve_a_million(full)
    among_them = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime((began + 3 * time.time()) / 4))

    runs: dict[str, Callable[[], Result]] = {}
    for name, host in [("empty", empty), ("full", full)]:
        get = replace(host.call(), body=rpc("GetTask", {"id": post(host.call())["result"]["task"]["id"]}))
        runs |= {f"send, {name}": partial(load, host.call()), f"get, {name}": partial(load, get)}
    found = interleave(runs)
    for call in ["send", "get"]:
        ratio(
            f"time to {call}, full to empty", found[f"{call}, empty"].rate / found[f"{call}, full"].rate, "1.25 at most"
        )
    an_hour_ago = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 3600))
    filters: dict[str, dict[str, object]] = {
        "no filter": {},
        "a state that all have": {"status": "TASK_STATE_COMPLETED"},
        "a state that none has": {"status": "TASK_STATE_FAILED"},
        "a time before all": {"statusTimestampAfter": an_hour_ago},
        "a state, and a time among them": {"status": "TASK_STATE_COMPLETED", "statusTimestampAfter": among_them},
    }
    for name, params in filters.items():
        page = load(full.call(body=rpc("ListTasks", params), expect="nextPageToken totalSize"), 1, 1)
        print(f"  the first page of a list with {name}: {page.p50_ms:.1f} ms, p99 {page.p99_ms:.1f} ms")
    print(f"  {full.run('audit verify')['records']:,} records")
    filtered = f"task list --state completed --skill echo --since {among_them}"
    for line in ["status", "task list", filtered, "report", "audit verify"]:
        began = time.monotonic()
        with subprocess.Popen([os.environ["WRIT"], *line.split()], env=full.env, stdout=subprocess.DEVNULL) as child:
            _, status, used = os.wait4(child.pid, 0)
        assert status == 0, line
        print(f"  writ {line}: {time.monotonic() - began:.2f} s, {used.ru_maxrss * 1024 / 1e6:.0f} MB at most")


def on_postgres(stack: ExitStack) -> None:
    database, url = postgres(stack)
    alone, shared, calls = Writ(stack), Writ(stack, url), []
    alone.serve()
    for _ in range(3):
        shared.serve()
        calls.append(shared.call())
    runs = {
        "PostgreSQL, one server": partial(load, calls[0]),
        "PostgreSQL, three servers": partial(load_together, calls),
    }
    interleave({"SQLite": partial(load, alone.call()), **runs})

    def counters() -> list[float]:
        sql = "SELECT pg_current_wal_lsn() - '0/0', pg_database_size(current_database())"
        return [
            database.processor_seconds() * 1e6,
            *map(float, subprocess.check_output(["psql", "-XAtc", sql, url]).split(b"|")),
        ]

    before, count = counters(), load_together(calls).calls
    micros, logged, stored = ((after - first) / count for first, after in zip(before, counters(), strict=True))
    print(
        f"  a call costs the database {micros:.0f} µs of processor time, {logged:.0f} bytes of log, {stored:.0f} stored"
    )
    shared.run("audit verify")


COMPARISONS = {
    "peers": peers,
    "fresh": fresh,
    "spin": spin,
    "waiting": waiting,
    "first-token": first_token,
    "mcp": mcp_calls,
    "suspended": suspended,
    "memory": memory,
    "scale": scale,
    "postgres": on_postgres,
}
for chosen in sys.argv[1:] or COMPARISONS:
    print(f"\n{chosen}", flush=True)
    with ExitStack() as running:
        COMPARISONS[chosen](running)
