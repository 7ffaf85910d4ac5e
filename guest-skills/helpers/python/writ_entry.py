"""The interpreter of a Python skill: the contract's handler, around the `run` of /skill/skill.py."""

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
        return writ_skill.handle(load_and_run, request)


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


snapshot.prepare()
