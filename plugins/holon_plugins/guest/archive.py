"""Imports modules and reads data from a folder plugin's files, which stay with the host until they are used.

The plugin's own files appear under /plugin, and those of its packages under /packages. The host compiles a
package's modules, so that an instance pays for neither the time nor the memory of that.
"""

import builtins
import errno
import io
import marshal
import os
import posixpath
import sys
from binascii import a2b_base64
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from types import CodeType, ModuleType
from typing import Any

import failures
from holon._host import call

OWN, PACKAGES = "/plugin", "/packages"

files: set[str] = set()
_folders: dict[str, set[str]] = {}  # the names in each


class File:
    """A file or a folder, as `importlib.resources` and `importlib.metadata` want one."""

    def __init__(self, path: str) -> None:
        self._path = posixpath.normpath(path)
        self.name = posixpath.basename(self._path)

    def __fspath__(self) -> str:
        return self._path

    __str__ = __fspath__

    @property
    def parent(self) -> "File":
        return self.joinpath("..")

    def joinpath(self, *names: str) -> "File":
        return File(posixpath.join(self._path, *names))

    __truediv__ = joinpath

    def files(self) -> "File":
        return self

    def is_file(self) -> bool:
        return self._path in files

    def is_dir(self) -> bool:
        return self._path in _folders

    def iterdir(self) -> Iterator["File"]:
        return map(self.joinpath, sorted(_folders.get(self._path, ())))

    def read_bytes(self) -> bytes:
        if not self.is_file():
            raise FileNotFoundError(errno.ENOENT, "The plugin has no such file", self._path)
        return a2b_base64(call("archive.read", {"path": self._path}))

    def read_text(self, encoding: str | None = None, errors: str | None = None) -> str:
        return str(self.open("r", encoding=encoding, errors=errors).read())

    def open(
        self,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> Any:
        if set(mode) - set("rbt"):
            raise OSError(errno.EROFS, "A plugin cannot change its own files", self._path)
        content = io.BytesIO(self.read_bytes())
        return content if "b" in mode else io.TextIOWrapper(content, encoding or "utf-8", errors, newline)


def source_of(path: str) -> str:
    """One of the plugin's own modules, whose lines a traceback shows."""
    if path not in failures.sources:
        failures.sources[path] = call("archive.source", {"path": path})
    return failures.sources[path]


class Importer:
    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        places = [f"{each}/{name.rpartition('.')[2]}" for each in path or sys.path]
        for place in places:
            for origin in (f"{place}/__init__.py", f"{place}.py"):
                if origin in files:
                    return self.spec(name, origin)
        if portions := [each for each in places if each in _folders]:
            namespace = ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
            namespace.submodule_search_locations = portions
            return namespace
        return None

    def spec(self, name: str, origin: str) -> ModuleSpec:
        spec = ModuleSpec(name, self, origin=origin)  # type: ignore[arg-type]
        spec.has_location = True
        if origin.endswith("/__init__.py"):
            spec.submodule_search_locations = [posixpath.dirname(origin)]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ and module.__spec__.origin:
            exec(self._code(module.__spec__.origin), vars(module))

    def _code(self, path: str) -> CodeType:
        if path.startswith(OWN):
            return compile(source_of(path), path, "exec", dont_inherit=True)
        code: CodeType = marshal.loads(a2b_base64(call("archive.code", {"path": path})))
        return code

    def get_data(self, path: str) -> bytes:
        return File(path).read_bytes()

    def get_resource_reader(self, name: str) -> File:
        module = sys.modules[name]
        return File(module.__path__[0] if hasattr(module, "__path__") else f"{module.__file__}/..")

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        from importlib.metadata import PathDistribution

        wanted = (getattr(context, "name", None) or "").lower().replace("-", "_").replace(".", "_")
        for each in File(PACKAGES).iterdir():
            if each.name.endswith(".dist-info") and wanted in ("", each.name.lower().partition("-")[0]):
                yield PathDistribution(each)


importer = Importer()


def mount(paths: list[str]) -> None:
    files.update(paths)
    for path in paths:
        while path:
            path, _, name = path.rpartition("/")
            _folders.setdefault(path, set()).add(name)
    # The component has a part of dateutil built in, which must not hide a plugin's own copy.
    carried = {name.removesuffix(".py") for name in _folders.get(PACKAGES, ())} & {"dateutil", "six"}
    for name in [each for each in sys.modules if each.partition(".")[0] in carried]:
        del sys.modules[name]
    sys.path[:] = [PACKAGES]
    sys.meta_path.insert(sys.meta_path.index(PathFinder), importer)
    vars(builtins)["open"] = vars(io)["open"] = _open


_open_elsewhere = io.open


def _open(file: Any, *arguments: Any, **options: Any) -> Any:
    """Many packages open their data by a path that they build from `__file__`."""
    if isinstance(file, str | os.PathLike) and os.fspath(file).startswith((f"{OWN}/", f"{PACKAGES}/")):
        return File(os.fspath(file)).open(*arguments, **options)
    return _open_elsewhere(file, *arguments, **options)
