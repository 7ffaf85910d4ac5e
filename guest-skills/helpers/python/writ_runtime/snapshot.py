"""Prepares the interpreter during its build. Every call starts from a snapshot of the memory that this leaves.

The build has the standard library at /python, its plan at /0 and the skill's packages at /1. A call has none of those
but the packages, at /python/packages. So they are moved there first, and their `__file__` stays true.
"""

import atexit
import gc
import importlib
import importlib.util
import json
import pkgutil
import shutil
import sys
import weakref
from pathlib import Path

from . import concurrency, network, precompiled, tls

PACKAGES = "/python/packages"
# A module that is imported here costs a call nothing. Any other is loaded when the call asks for it.
COMMON = """_strptime argparse base64 csv dataclasses datetime decimal encodings.cp1252 encodings.idna encodings.utf_8_sig
    hashlib logging random runpy shutil statistics tempfile textwrap traceback urllib.request uuid xml.etree.ElementTree
    zipfile"""
# These wrap C libraries, which an interpreter may lack.
DOUBTFUL = "bz2 ctypes lzma sqlite3"


def prepare() -> None:
    plan = json.loads(Path("/0/plan.json").read_text())
    sys.dont_write_bytecode = True
    shutil.copytree("/1", PACKAGES, copy_function=shutil.copyfile)
    sys.path[:] = ["/python", "/world", "/bundled", "/0", PACKAGES]
    precompiled.install(["/python", "/world", "/bundled"], PACKAGES, native="/1")
    tls.install()
    network.install()
    concurrency.install()
    broken = {}
    for name in [*COMMON.split(), *DOUBTFUL.split(), *plan["preload"]]:
        try:
            importlib.import_module(name)
        except Exception as error:  # noqa: BLE001
            broken[name] = f"{type(error).__name__}: {error}"
    network.adapt_libraries()

    packages = [module.name for module in pkgutil.iter_modules([PACKAGES])] + [p.name for p in Path(PACKAGES).iterdir()]
    modules = {*sys.builtin_module_names, *sys.modules, *precompiled.names(), *packages}
    Path("/0/report.json").write_text(json.dumps({"modules": sorted(modules), "broken": broken}))
    sys.path[:] = ["/skill", PACKAGES]
    sys.path_importer_cache.clear()
    # Only a skill's own exit functions are run. That of `weakref` would turn finalizers off for the next script.
    atexit._clear()
    weakref.finalize._registered_with_atexit = True  # type: ignore[attr-defined]
    # A collection in a call would otherwise touch, and so copy, every page of the snapshot.
    gc.collect()
    gc.freeze()


def begin_call() -> None:
    """componentize-py reseeds `random`. Without this, every call would draw the same numbers from NumPy."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
