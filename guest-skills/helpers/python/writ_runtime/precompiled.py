"""Imports from bytecode that is kept in memory: the standard library, whose files a call does not have, and the skill's
packages, which would take too long to compile in every call."""

import marshal
import sys
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

# These need a screen or an installer.
LEFT_OUT = {"curses", "ensurepip", "idlelib", "pydoc_data", "site-packages", "tkinter", "turtle", "turtledemo", "venv"}

# Compressed, by the path of the source.
_bytecode: dict[str, bytes] = {}
# The paths of the modules that no search of `sys.path` finds, by their names.
_paths: dict[str, str] = {}


def install(libraries: Iterable[str], packages: str, native: str) -> None:
    """`native` is where componentize-py found the extension modules, which it has linked under those paths."""
    for root in libraries:
        for name, path in _modules(root, "*.py"):
            if name.partition(".")[0] not in LEFT_OUT and not path.is_relative_to(packages):
                _compile(path)
                _paths[name] = str(path)
    for _, path in _modules(packages, "*.py"):
        _compile(path)
    _paths.update((name, str(path)) for name, path in _modules(native, "*.so"))
    for _, path in _modules(packages, "*.so"):
        path.unlink()
    SourceFileLoader.get_code = _get_code  # type: ignore[assignment, method-assign]
    # As in CPython, an extension module wins over a source file of the same name.
    sys.meta_path[:] = [_Finder(".so", ExtensionFileLoader), *sys.meta_path, _Finder(".py", SourceFileLoader)]


def names() -> Iterable[str]:
    return _paths.keys()


class _Finder:
    def __init__(self, suffix: str, loader: type[ExtensionFileLoader | SourceFileLoader]) -> None:
        self.suffix = suffix
        self.loader = loader

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not (origin := _paths.get(name, "")).endswith(self.suffix):
            return None
        return spec_from_file_location(name, origin, loader=self.loader(name, origin))


def _modules(root: str, pattern: str) -> Iterator[tuple[str, Path]]:
    for path in sorted(Path(root).rglob(pattern)):
        parts = [*path.relative_to(root).parent.parts, path.name.partition(".")[0]]
        yield ".".join(parts).removesuffix(".__init__"), path


def _compile(path: Path) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            code = compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        # Packages hold templates and old code that are never imported. One that is gets its error then.
        return
    _bytecode[str(path)] = zlib.compress(marshal.dumps(code))


def _get_code(self: SourceFileLoader, fullname: str) -> CodeType:
    path = self.get_filename(fullname)
    kept = _bytecode.get(path)
    code: CodeType = marshal.loads(zlib.decompress(kept)) if kept else self.source_to_code(self.get_data(path), path)
    return code
