"""What the Rust guest `resumable` does for `pay URL`, in ordinary Python."""

import asyncio
import json
import os
import random
import string
import time
import uuid
from pathlib import Path

import httpx
from wit_world.imports import progress
from writ_skill import text_of


async def post(client, url, body):
    try:
        await client.post(url, content=body)
    except httpx.TransportError as error:
        return type(error).__name__
    return "ok"


def add_line(file, number):
    """After a crash it may not be known whether the line was added."""
    try:
        with file.open("a") as lines:
            lines.write(f"{number}\n")
    except OSError as error:
        print(error)


async def run(request):
    url = text_of(request).removeprefix("pay ")
    file = Path("/out", url.rsplit("/", 1)[1])
    letters = "".join(set(string.ascii_lowercase))
    payments = []
    progress.status("start")
    async with httpx.AsyncClient(timeout=None) as client:
        await asyncio.gather(client.get(f"{url}/a"), client.get(f"{url}/b"))
        for number in [1, 2, 3]:
            chance = [time.time_ns(), time.monotonic_ns(), random.random(), uuid.uuid4(), os.urandom(4), id(object())]
            body = f"{letters} {chance}"
            payments.append([body, await post(client, f"{url}/pay{number}", body)])
            add_line(file, number)
            progress.status(f"paid {number}")
            await client.get(f"{url}/after{number}")
    return json.dumps({"payments": payments, "file": file.read_text()})
