"""What suspended tasks cost a server, how soon one goes on, and what keeping a log costs a call."""

import socket
import time
from contextlib import ExitStack
from functools import partial
from statistics import median

from servers import ROOT, Writ, post
from wrk import Call, interleave, load, send

TASKS = 100_000
ACTIONS = 100
RESUMES = 100


def suspended(stack: ExitStack) -> None:
    site = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    url, writ = f"http://127.0.0.1:{site.getsockname()[1]}/pay", Writ(stack)
    writ.run(f"skill add {ROOT}/tests/fixtures/resumable.wasm --yes --expose")
    (writ.folder / "out").mkdir()
    for rule in ["fs-read out=out", "fs-write out=out", f"http POST {url} --allow-private --confirm"]:
        writ.run(f"grant resumable {rule}")
    key = {"Authorization": f"Bearer {writ.run('api-key create bench --scope confirm')['token']}"}
    server = writ.serve()
    # The first load fills the pool and the allocator, as any load does.
    load(writ.call())
    before, tasks = server.resident_mb(), 0.0
    while tasks < TASKS:
        tasks += load(writ.call("resumable", body=send(f"read 0 {url}"), expect="TASK_STATE_AUTH_REQUIRED")).calls
    print(
        f"  {tasks:,.0f} suspended tasks add {server.resident_mb() - before:.1f} MB to {before:.0f} (target: under 20)"
    )

    first_runs, resumes = list[float](), list[float]()
    for _ in range(RESUMES):
        began = time.monotonic()
        task = post(writ.call("resumable", body=send(f"read {ACTIONS - 1} {url}")))["result"]["task"]
        first_runs.append(time.monotonic() - began)
        waits_for = task["status"]["message"]["metadata"]["urn:writ:a2a:v1"]["confirmation"]
        began = time.monotonic()
        post(Call(f"{writ.admin_url}/api/v1/confirmations/{waits_for}/allow", key, "{}"))
        with site.accept()[0] as request:
            resumes.append(time.monotonic() - began)
            request.recv(4096)
            request.sendall(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
    print(
        f"  from a yes to action {ACTIONS}: {median(resumes) * 1000:.1f} ms, at worst {max(resumes) * 1000:.1f} "
        f"(target: under 50); {median(resumes) / median(first_runs):.1f} times the first run"
    )

    empty, durable = Writ(stack), Writ(stack)
    durable.run("skill durable echo")
    hosts = {"echo": empty, "beside the suspended tasks": writ, "made durable": durable}
    for host in [empty, durable]:
        host.serve()
    plain, beside, logged = interleave({name: partial(load, host.call()) for name, host in hosts.items()}).values()
    print(f"  to plain echo: beside them {beside.rate / plain.rate:.2f}, durable {logged.rate / plain.rate:.2f}")
