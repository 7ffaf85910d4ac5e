"""Helpers for a Writ skill: a `skill.py` with `run(request)`, which returns text, parts or an outcome.

Tools come from `wit_world.imports`. One that fails raises `Err`, whose `value.value` is the host's text.
"""

import asyncio
import json
import sys
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, cast, get_args

from componentize_py_types import Err
from wit_world.imports import types
from wit_world.imports.types import Outcome, Part, Request

__all__ = [
    "Err",
    "Failure",
    "File",
    "Outcome",
    "Part",
    "Request",
    "Result",
    "ask",
    "data",
    "data_of",
    "file",
    "files_of",
    "setting",
    "text",
    "text_of",
]

Result = str | list[Part] | Outcome


class Failure(Exception):
    """Fails the task. Unlike that of any other exception, its text goes to the caller."""


class File(NamedTuple):
    """The caller chose its name and its media type, so neither is safe as a path."""

    name: str | None
    media_type: str | None
    contents: bytes


def text_of(request: Request) -> str:
    """The message's text parts, a line each."""
    return "\n".join(p.content.value for p in request.message.parts if isinstance(p.content, types.Content_Text))


def data_of(request: Request) -> Any:
    """The message's first data part, or None."""
    found = (p.content.value for p in request.message.parts if isinstance(p.content, types.Content_Data))
    return json.loads(next(found, "null"))


def files_of(request: Request) -> list[File]:
    """The files that came in the message."""
    parts = request.message.parts
    return [File(p.filename, p.media_type, p.content.value) for p in parts if isinstance(p.content, types.Content_Raw)]


def setting(request: Request, key: str) -> str | None:
    """What the operator set with `writ skill set`."""
    settings: dict[str, str] = json.loads(request.extras or "{}").get("settings", {})
    return settings.get(key)


def text(value: str) -> Part:
    return Part(types.Content_Text(value), None, None, None)


def data(value: object) -> Part:
    return Part(types.Content_Data(json.dumps(value, allow_nan=False)), None, None, None)


def file(name: str, media_type: str, contents: bytes) -> Part:
    return Part(types.Content_Raw(contents), media_type, name, None)


def ask(question: str, state: bytes = b"") -> Outcome:
    """Pauses the task until the caller answers. `state` comes back as `request.state`, in a new instance."""
    return types.Outcome_InputRequired(types.Pause([text(question)], state, None))


def handle(run: Callable[[Request], Result], request: Request) -> Outcome:
    try:
        result = run(request)
        if isinstance(result, Coroutine):
            result = asyncio.run(result)
    except Failure as failure:
        return types.Outcome_Failed(str(failure))
    except Err as error:
        return types.Outcome_Failed(error.value.value)
    finally:
        sys.stdout.flush()
    if isinstance(result, str):
        result = [text(result)]
    if isinstance(result, list):
        return types.Outcome_Completed(
            types.Completion([types.Artifact("result", None, None, result, None, None)], None, None)
        )
    if not isinstance(result, get_args(Outcome)):
        raise TypeError(f"run must return text, a list of parts or an outcome, not {type(result).__name__}")
    return cast(Outcome, result)
