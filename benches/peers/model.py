"""A chat endpoint on the port that is given. It streams an answer at once, or after 20 s if the prompt says "wait"."""

import asyncio
import json
import re
import resource
import sys

WAIT_SECONDS = 20


def event(**choice: object) -> bytes:
    return f"data: {json.dumps({'choices': [choice]})}\n\n".encode()


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        head = await reader.readuntil(b"\r\n\r\n")
    except asyncio.IncompleteReadError:
        return
    body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head.lower())[0]))
    if b"wait" in body:
        await asyncio.sleep(WAIT_SECONDS)
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
    writer.write(event(delta={"content": "first"}))
    # The first token must be passed on by itself, and not with the end of the answer.
    await asyncio.sleep(0.05)
    writer.write(event(delta={"content": " last"}, finish_reason="stop") + b"data: [DONE]\n\n")
    writer.close()


async def main() -> None:
    await (await asyncio.start_server(answer, "127.0.0.1", int(sys.argv[1]), backlog=4096)).serve_forever()


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
asyncio.run(main())
