"""An MCP server on the official Python SDK: on stdio or, with `http`, behind a bearer token."""

import os
import sys
from pathlib import Path

import anyio
from hosting import serve
from mcp.server.mcpserver import Context, Image, MCPServer
from pydantic import BaseModel

server = MCPServer("tracker", log_level="WARNING")
remembered = []


class Issue(BaseModel):
    project: str
    labels: list[str]
    revision: str | None


@server.tool()
def create_issue(project: str, ctx: Context, labels: list[str] | None = None) -> Issue:
    """Files an issue."""
    return Issue(project=project, labels=labels or [], revision=ctx.protocol_version)


@server.tool()
def logo() -> Image:
    return Image(data=b"a picture", format="png")


@server.tool()
def remember(word: str) -> str:
    remembered.append(word)
    return " ".join(remembered)


@server.tool()
async def wait(marker: str) -> str:
    Path(marker).write_text("waiting")
    try:
        await anyio.sleep(90)
    except anyio.get_cancelled_exc_class():
        Path(marker).write_text("cancelled")
        raise
    return "waited"


@server.tool()
def crash() -> str:
    print("out of cheese", file=sys.stderr, flush=True)
    os._exit(3)


if sys.argv[1:] == ["http"]:
    serve(lambda _: server.streamable_http_app())
else:
    server.run()
