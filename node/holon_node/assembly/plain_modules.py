"""A shorter way to import the usual module: a `.py` file in a package, whose cached bytecode is up to date.

Python's own way is made for every case, and for a node's 1,500 modules that costs a tenth of the start.
Any other module, and any doubt, is still left to it.
"""

import _imp
import marshal
import os
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import MAGIC_NUMBER
from io import FileIO
from types import CodeType

_HEADER = struct.Struct("<4sIII")  # PEP 552: the magic number, no flags, and the source's time and size


def _bytecode_of(source: str) -> str:
    folder, _, file = source.rpartition("/")
    return f"{folder}/__pycache__/{file.removesuffix('.py')}.{sys.implementation.cache_tag}.pyc"


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        with suppress(OSError, struct.error), FileIO(_bytecode_of(self.path)) as file:
            source, cached = os.stat(self.path), memoryview(file.readall())  # noqa: PTH116 (pathlib is slow)
            if _HEADER.unpack_from(cached) == (MAGIC_NUMBER, 0, int(source.st_mtime), source.st_size):
                code: CodeType = marshal.loads(cached[_HEADER.size :])
                vars(_imp)["_fix_co_filename"](code, self.path)  # it may have been compiled elsewhere
                return code
        return super().get_code(fullname)


class _Finder:
    def __init__(self) -> None:
        self._modules: dict[str, set[str]] = {}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        last = name.rpartition(".")[2]
        if not isinstance(path, list) or len(path) != 1 or last not in self._modules_in(path[0]):
            return None
        source = f"{path[0]}/{last}.py"
        spec = ModuleSpec(name, _Loader(name, source), origin=source)
        spec.has_location, spec.cached = True, _bytecode_of(source)
        return spec

    def _modules_in(self, folder: str) -> set[str]:
        if folder not in self._modules:
            self._modules[folder] = set()
            with suppress(OSError):
                files = os.listdir(folder)  # noqa: PTH208 (pathlib is slow)
                # A folder or an extension module of the same name comes first.
                rivals = {each.partition(".")[0] for each in files if not each.endswith((".py", ".pyi"))}
                self._modules[folder] = {each[:-3] for each in files if each.endswith(".py")} - rivals
        return self._modules[folder]


@contextmanager
def plain_modules() -> Iterator[None]:
    """Applies to the modules that are imported meanwhile."""
    finder = _Finder()
    if not sys.flags.optimize and sys.pycache_prefix is None:  # which keep bytecode under other names
        sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        yield
    finally:
        with suppress(ValueError):
            sys.meta_path.remove(finder)
