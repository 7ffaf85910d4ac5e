"""The interpreter of a Python skill: the contract's handler, around the `run` of /skill/skill.py."""

import _io
import atexit
import contextlib
import gc
import os
import sys
from types import ModuleType

import writ_skill
from wit_world import exports
from writ_runtime import snapshot

SOURCE = "/skill/skill.py"


class Handler(exports.Handler):
    def run(self, request: writ_skill.Request) -> writ_skill.Outcome:
        snapshot.begin_call()
        os.chdir("/skill")
        try:
            return writ_skill.handle(load_and_run, request)
        finally:
            end_as_a_process_does()


def load_and_run(request: writ_skill.Request) -> writ_skill.Result:
    """It is loaded in every call, so that its top level sees the settings, and the interpreter does not depend on it.

    An `import` would search folders first, which doubles the cost of a short call.
    """
    skill = sys.modules["skill"] = ModuleType("skill")
    skill.__file__ = SOURCE
    with open(SOURCE, "rb", buffering=0) as file:
        exec(compile(file.read(), SOURCE, "exec"), vars(skill))  # noqa: S102
    result: writ_skill.Result = skill.run(request)
    return result


def end_as_a_process_does() -> None:
    """The instance is dropped after the call, so what a file that was left open still buffers would be lost."""
    atexit._run_exitfuncs()
    # These are only the objects of this call, since those of the snapshot are frozen.
    for file in [found for found in gc.get_objects() if issubclass(type(found), _io._IOBase)]:
        with contextlib.suppress(ValueError):
            file.flush()
    # An archive is whole only once it is closed.
    getattr(sys.modules.get("skill"), "__dict__", {}).clear()


snapshot.prepare()
