"""pip, unable to start another program.

`--only-binary` does not cover a wheel that depends on a URL. pip would fetch that source and run its build.
"""

import runpy
import sys
from pathlib import Path
from typing import Any


def refuse_programs(event: str, arguments: tuple[Any, ...]) -> None:
    # pip asks `keyring` for the password of a private index.
    if event == "subprocess.Popen" and Path(arguments[0]).name != "keyring":
        raise PermissionError("Writ builds no package from source")


sys.addaudithook(refuse_programs)
runpy.run_module("pip", run_name="__main__", alter_sys=True)
