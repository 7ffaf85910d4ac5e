"""The tool `mcp`, with dictionaries in place of JSON text. A call that is denied or fails raises `Err`."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from wit_world.imports import mcp, types
from wit_world.imports.mcp import tools
from wit_world.imports.types import Part

__all__ = ["Answer", "call", "tools"]


class Answer(NamedTuple):
    """The server's words: untrusted input."""

    text: str
    """Its text parts, a line each."""
    data: Any
    """Its structured content, or None."""
    parts: list[Part]
    is_error: bool


def call(tool: str, arguments: Mapping[str, object] | None = None, timeout_ms: int | None = None) -> Answer:
    """`tool` is SERVER/TOOL."""
    server, _, name = tool.partition("/")
    extras = json.dumps({"timeout_ms": timeout_ms})
    answer = mcp.call(server, name, json.dumps(dict(arguments or {}), allow_nan=False), extras)
    text = "\n".join(part.content.value for part in answer.parts if isinstance(part.content, types.Content_Text))
    return Answer(text, json.loads(answer.structured or "null"), answer.parts, answer.is_error)
