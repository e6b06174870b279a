"""The plugins that come with the package. They are added, and granted, like any other.

A bundled folder names the packages that it needs in `requirements.in`. They are this project's own exact
dependencies, so they are packed from where they are installed, and nothing is downloaded.
"""

import hashlib
import re
import zipfile
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from holon_plugins.errors import Failure
from holon_plugins.files import PluginFile
from holon_plugins.folders import zipped
from holon_plugins.pins import REQUIREMENTS, WHEELS, pin_of, read_requirements

_BUNDLED = Path(__file__).with_name("bundled")
# Programs, caches, tests, what differs between installers, and the zones that the guest gets from its host.
_LEFT_OUT = re.compile(
    r"^\.\./|(^|/)(__pycache__|tests?)/|\.dist-info/(INSTALLER|RECORD|REQUESTED|uv_|direct_url)|^tzdata/zoneinfo/"
)


class _Bundled(Mapping[str, PluginFile]):
    """Packs a plugin only when it is asked for."""

    def __iter__(self) -> Iterator[str]:
        folders = (each.parent for each in _BUNDLED.glob("*/__init__.py"))
        return iter(sorted(each.stem for each in (*_BUNDLED.glob("*.py"), *folders)))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return any(name == each for each in self)

    def __getitem__(self, name: str) -> PluginFile:
        if name not in self:
            raise KeyError(name)
        return _packed(name)


def bundled() -> Mapping[str, PluginFile]:
    return _Bundled()


@cache
def _packed(name: str) -> PluginFile:
    if not (folder := _BUNDLED / name).is_dir():
        return PluginFile(name, "python", folder.with_suffix(".py").read_bytes())
    files = {each.name: each.read_bytes() for each in folder.glob("*.py")}
    if (wanted := folder / "requirements.in").exists():
        files |= carrying(*(each.name for each in read_requirements(wanted.read_text())))
    return PluginFile(name, "python", zipped(files))


def carrying(*packages: str) -> dict[str, bytes]:
    """The wheels and the requirements.txt with which a folder carries these installed packages."""
    wheels = dict(map(_wheel, packages))
    pins = (pin_of(file, hashlib.sha256(content).hexdigest()) for file, content in wheels.items())
    lock = "".join(f"{each}\n" for each in pins).encode()
    return {REQUIREMENTS: lock} | {f"{WHEELS}/{file}": content for file, content in wheels.items()}


def _wheel(package: str) -> tuple[str, bytes]:
    from importlib.metadata import PackageNotFoundError, distribution

    try:
        installed = distribution(package)
        files = {str(e): e.read_binary() for e in installed.files or () if not _LEFT_OUT.search(str(e))}
    except (PackageNotFoundError, OSError):
        raise Failure("unavailable", f"The package {package} is missing. Install holon-node again.") from None
    name = f"{package.replace('-', '_')}-{installed.version}-py3-none-any.whl"
    return name, zipped(files, zipfile.ZIP_DEFLATED)
