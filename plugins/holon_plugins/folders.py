"""A plugin that is a folder: how it is packed into one ZIP archive, and what that archive may hold.

The folder is a Python package. Its `requirements.txt` pins each third-party package by hash, and `wheels/`
holds those packages. Nothing is ever extracted to disk, and the node never downloads a package.
"""

import hashlib
import io
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from holon_plugins import limits
from holon_plugins.errors import Failure
from holon_plugins.files import source_text
from holon_plugins.pins import PIN_IT, REQUIREMENTS, WHEELS, Pin, check_pins, pin_of

# Where the guest sees the plugin's own files, and its packages' files.
OWN, PACKAGES = "/plugin/", "/packages/"

_NATIVE = re.compile(r"\.(so(\.\d+)*|pyd|dylib|dll)$", re.IGNORECASE)
_LITTER = re.compile(r"\..*|__pycache__|__MACOSX|Thumbs\.db|desktop\.ini|.*~")
_TESTS = re.compile(r"tests?|conftest\.py|test_.*\.py")

Reader = Callable[[], bytes]


def pack(folder: Path, *, with_tests: bool = False) -> bytes:
    """Leaves out hidden files, caches and virtual environments. Raises Failure."""
    files: dict[str, bytes] = {}
    left_bytes = limits.FOLDER_BYTES
    try:
        for file in _walk(folder, folder.resolve(), with_tests):
            if (left_bytes := left_bytes - file.stat().st_size) < 0:
                raise _too_large(f"{limits.FOLDER_BYTES >> 20} MiB, with {file.relative_to(folder)}")
            if len(files) == limits.FOLDER_FILES:
                raise _too_large(f"{limits.FOLDER_FILES:,} files")
            files[file.relative_to(folder).as_posix()] = file.read_bytes()
    except OSError as error:
        raise Failure("invalid", f"{error.filename}: {error.strerror}.") from None
    return zipped(files)


def _walk(folder: Path, root: Path, with_tests: bool) -> Iterator[Path]:
    for each in sorted(folder.iterdir()):
        is_test = _TESTS.fullmatch(each.name)
        if _LITTER.fullmatch(each.name) or (is_test and not with_tests):
            continue
        if each.is_symlink() and not (each.is_file() and each.resolve().is_relative_to(root)):
            raise Failure(
                "invalid", f"{each} is a link, and not to a file in the folder. Copy its target in."
            )
        if not each.name.isprintable():
            raise Failure("invalid", f"{str(each)!a} has a name that is not plain text. Rename it.")
        if each.is_file():
            yield each
        elif each.is_dir() and not (each / "pyvenv.cfg").exists():
            yield from _walk(each, root, with_tests)


def zipped(files: Mapping[str, bytes], compression: int = zipfile.ZIP_STORED) -> bytes:
    """The same files give the same bytes, and so the same hash, whenever they were saved."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name], compression)
    return buffer.getvalue()


class Folder:
    """A packed folder that has passed every check. Raises Failure."""

    def __init__(self, content: bytes, *, needs_entry: bool = True) -> None:
        self.files: dict[str, Reader] = {}  # by the path at which the guest sees each
        self.entry = f"{OWN}__init__.py"
        self.pins: list[Pin] = []
        self._left_files, self._left_bytes = limits.FOLDER_FILES, limits.UNPACKED_BYTES
        own = _without_wrapper(self._open(content, "The folder", limits.FOLDER_BYTES))
        if needs_entry and "__init__.py" not in own:
            raise Failure("invalid", "It has no __init__.py, which is where a folder plugin starts. Add one.")
        wheels = {name: own.pop(name)() for name in sorted(own) if name.endswith(".whl")}
        for path, wheel in wheels.items():
            if path.rpartition("/")[0] != WHEELS:
                raise Failure("invalid", f"{path} is not in {WHEELS}/. Remove it. {PIN_IT}")
            self.pins.append(pin_of(path.rpartition("/")[2], hashlib.sha256(wheel).hexdigest()))
        check_pins(source_text(own[REQUIREMENTS](), REQUIREMENTS) if REQUIREMENTS in own else "", self.pins)
        for path, wheel in wheels.items():
            for name, read in self._open(wheel, path, limits.FILE_BYTES).items():
                self.files.setdefault(PACKAGES + re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", name), read)
        self.files |= {OWN + name: read for name, read in own.items()}
        self._check_own({name: len(read()) for name, read in own.items()})

    def source(self, path: str) -> str:
        return source_text(self.files[path](), path.removeprefix(OWN))

    def _check_own(self, sizes: Mapping[str, int]) -> None:
        for name, size in sizes.items():
            most = limits.SOURCE_BYTES if name.endswith(".py") else limits.FILE_BYTES
            if size > most:
                raise Failure("invalid", f"{name} is larger than {most >> 10:,} KiB. Split it up.")
        if sum(size for name, size in sizes.items() if name.endswith(".py")) > limits.FOLDER_SOURCE_BYTES:
            raise _too_large(f"{limits.FOLDER_SOURCE_BYTES >> 20} MiB of its own modules")

    def _open(self, content: bytes, called: str, file_bytes: int) -> dict[str, Reader]:
        with _reading(called):
            archive = zipfile.ZipFile(io.BytesIO(content))
        found: dict[str, Reader] = {}
        for each in archive.infolist():
            name, has = each.filename, f"{called} has {each.filename[:200]!r}, which"
            parts = name.removesuffix("/").split("/")
            if {"", ".", ".."} & set(parts) or "\\" in name or ":" in parts[0]:
                raise Failure("invalid", f"{has} reaches outside its folder.")
            if stat.S_ISLNK(each.external_attr >> 16):
                raise Failure("invalid", f"{has} is a link, and could reach outside its folder.")
            if _NATIVE.search(name):
                raise Failure("invalid", f"{has} is native code. The sandbox runs only pure Python.")
            # Only these two methods can be stopped at the size that the archive declares.
            if each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or each.flag_bits & 1:
                raise Failure("invalid", f"{has} is encrypted or compressed unusually. Use plain ZIP.")
            if name in found or len(name) > 250:
                raise Failure("invalid", f"{has} is there twice, or has a name of over 250 characters.")
            if each.file_size > file_bytes:
                raise Failure(
                    "invalid", f"{has} is larger than {file_bytes >> 20} MiB, the limit for a file."
                )
            if not each.is_dir():
                self._count(each.file_size, called)
                found[name] = partial(_read, archive, each, called)
        return found

    def _count(self, size_bytes: int, called: str) -> None:
        self._left_files -= 1
        self._left_bytes -= size_bytes
        if self._left_files < 0 or self._left_bytes < 0:
            most = f"{limits.FOLDER_FILES:,} files or {limits.UNPACKED_BYTES >> 20} MiB"
            raise _too_large(f"{most} once {called.removeprefix('The ')} is unpacked")


def _without_wrapper(files: dict[str, Reader]) -> dict[str, Reader]:
    """A file manager's archive has the folder itself at its top, and often litter beside it."""
    files = {name: read for name, read in files.items() if not any(map(_LITTER.fullmatch, name.split("/")))}
    tops = {name.partition("/")[0] for name in files}
    if len(tops) == 1 and f"{min(tops)}/__init__.py" in files:
        return {name.partition("/")[2]: read for name, read in files.items()}
    return files


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo, called: str) -> bytes:
    with _reading(called), archive.open(member) as file:
        return file.read(member.file_size)


@contextmanager
def _reading(called: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OSError) as error:
        raise Failure("invalid", f"{called} is not a sound ZIP archive: {str(error)[:200]}.") from None


def _too_large(limit: str) -> Failure:
    return Failure("invalid", f"It is too large: it has more than {limit}. Carry less.")
