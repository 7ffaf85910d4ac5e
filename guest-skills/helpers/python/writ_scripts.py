"""The interpreter of a prompt skill: runs its scripts, and the model's own code, much as `python` on a command line."""

import atexit
import contextlib
import gc
import io
import linecache
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from wit_world import exports
from writ_runtime import snapshot

SKILL = Path("/skill")
# With the exit status, they fit in what the model is shown of one function's output.
STDOUT_BYTES, STDERR_BYTES = 15_000, 4_000


class Python(exports.Python):
    def run_script(self, path: str, arguments: list[str], stdin: str) -> tuple[int, str, str]:
        return run(lambda: execute_script(SKILL / path), [str(SKILL / path), *arguments], stdin)

    def run_code(self, code: str) -> tuple[int, str, str]:
        return run(lambda: execute_code(code), ["-c"], "")


class Output(io.RawIOBase):
    """Keeps the first and the last of what is written, `limit` bytes in all."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.kept = bytearray()
        self.dropped = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.kept += data
        excess = max(len(self.kept) - self.limit, 0)
        del self.kept[self.limit // 2 : self.limit // 2 + excess]
        self.dropped += excess
        return len(data)

    def text(self) -> str:
        gap = f"\n[{self.dropped} bytes left out]\n".encode() if self.dropped else b""
        return (self.kept[: self.limit // 2] + gap + self.kept[self.limit // 2 :]).decode(errors="replace")


def execute_script(path: Path) -> None:
    sys.path.insert(0, str(path.parent))
    # As `python -m` would, so that a script in a package can import its neighbours.
    is_in_package = path.is_relative_to(SKILL) and path.with_name("__init__.py").exists()
    package = ".".join(path.parent.relative_to(SKILL).parts) if is_in_package else None
    execute(path.read_bytes(), str(path), __file__=str(path), __package__=package)


def execute_code(code: str) -> None:
    sys.path[:0] = ["/tmp", str(SKILL / "scripts")]
    linecache.cache["<code>"] = (len(code), None, code.splitlines(keepends=True), "<code>")
    execute(code, "<code>")


def execute(source: str | bytes, name: str, **attributes: str | None) -> None:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(attributes)
    exec(compile(source, name, "exec"), vars(main))  # noqa: S102


def run(program: Callable[[], None], argv: list[str], stdin: str) -> tuple[int, str, str]:
    outputs = Output(STDOUT_BYTES), Output(STDERR_BYTES)
    with as_new_process(argv):
        sys.stdin = io.TextIOWrapper(io.BytesIO(stdin.encode()))
        sys.stdout, sys.stderr = (io.TextIOWrapper(raw, "utf-8", "replace", write_through=True) for raw in outputs)  # type: ignore[type-var]
        status = status_of(program)
    return status, outputs[0].text(), outputs[1].text()


def status_of(program: Callable[[], None]) -> int:
    try:
        program()
    except SystemExit as ended:
        if ended.code is None or isinstance(ended.code, int):
            return (ended.code or 0) & 255
        print(ended.code, file=sys.stderr)
        return 1
    except BaseException as error:  # noqa: BLE001
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0


@contextlib.contextmanager
def as_new_process(argv: list[str]) -> Iterator[None]:
    """One interpreter runs all of a call's scripts, so what a process would take with it is undone."""
    kept = {name: getattr(sys, name) for name in ["argv", "path", "stdin", "stdout", "stderr"]}
    variables = dict(os.environ)
    sys.argv, sys.path = argv, [*sys.path]
    os.environ.setdefault("HOME", "/tmp")
    os.chdir("/tmp")
    snapshot.begin_call()
    try:
        yield
    finally:
        atexit._run_exitfuncs()
        for name, module in list(sys.modules.items()):
            origin = str(getattr(getattr(module, "__spec__", None), "origin", None) or "")
            if name == "__main__" or origin.startswith(("/skill/", "/tmp/")):
                del sys.modules[name]
        # Files that it left open are flushed as they go.
        gc.collect()
        logging.root.handlers.clear()
        logging.root.setLevel(logging.WARNING)
        sys.path_importer_cache.clear()
        vars(sys).update(kept)
        os.environ.clear()
        os.environ.update(variables)


def exit_script(status: int) -> NoReturn:
    raise SystemExit(status)


# The real one would end the whole call.
os._exit = exit_script
snapshot.prepare()
