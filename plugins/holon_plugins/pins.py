"""Which packages a folder plugin may carry: pure-Python wheels that its requirements.txt pins by hash."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import packaging.requirements  # as modules, which a node loads only when it uses them
import packaging.utils

from holon_plugins.errors import Failure

REQUIREMENTS, WHEELS = "requirements.txt", "wheels"
PYTHON_VERSION = "3.14"  # of the sandbox
PIN_IT = "`holon-node plugin pin FOLDER PACKAGE` fetches a package and pins it."

_HASH = re.compile(r"\s--hash[= ]\s*sha256:([0-9a-fA-F]{64})\b")
_SANDBOX = {
    "python_version": PYTHON_VERSION,
    "python_full_version": f"{PYTHON_VERSION}.0",
    "sys_platform": "wasi",
    "platform_system": "wasi",
    "platform_machine": "wasm32",
}


@dataclass(frozen=True)
class Pin:
    name: str
    version: str
    sha256: str

    def __str__(self) -> str:
        return f"{self.name}=={self.version} --hash=sha256:{self.sha256}"


@dataclass(frozen=True)
class Wanted:
    """One line of requirements.txt."""

    requirement: "packaging.requirements.Requirement"
    hashes: frozenset[str]

    @property
    def name(self) -> str:
        return packaging.utils.canonicalize_name(self.requirement.name)

    @property
    def is_pinned(self) -> bool:
        exact = [each.operator == "==" and "*" not in each.version for each in self.requirement.specifier]
        return exact == [True] and bool(self.hashes)


def pin_of(file_name: str, sha256: str) -> Pin:
    try:
        name, version, _, tags = packaging.utils.parse_wheel_filename(file_name)
    except packaging.utils.InvalidWheelFilename:
        raise Failure("invalid", f"{file_name} is not named as a wheel is. Remove it. {PIN_IT}") from None
    if not any(each.abi == "none" and each.platform == "any" for each in tags):
        fix = "The sandbox runs only pure Python, whose wheels end in -none-any.whl."
        raise Failure("invalid", f"{file_name} has native code. {fix}")
    return Pin(name, str(version), sha256)


def read_requirements(text: str) -> Iterator[Wanted]:
    """Reads what pip-compile and uv write, too. A line for another Python or platform is passed over."""
    for written in re.sub(r"\\[ \t]*\r?\n", " ", text).splitlines():
        if not (line := re.sub(r"(^|\s)#.*", "", written).strip()):
            continue
        try:
            requirement = packaging.requirements.Requirement(_HASH.sub("", line))
            applies = requirement.marker is None or requirement.marker.evaluate(_SANDBOX)
        except (packaging.requirements.InvalidRequirement, ValueError, KeyError, RecursionError):
            requirement = None
        if requirement is None or requirement.url:
            fix = "Give a name, like markdown or markdown==3.7, with no path, URL or option."
            raise Failure("invalid", f"{line[:100]!r} does not name a package. {fix}")
        if applies:
            yield Wanted(requirement, frozenset(each.lower() for each in _HASH.findall(line)))


def check_pins(requirements: str, carried: Sequence[Pin]) -> None:
    wheels = {each.name: each for each in carried}
    if len(wheels) < len(carried):
        raise Failure("invalid", f"{WHEELS}/ has two versions of one package. Remove one.")
    pin_them = "Run `holon-node plugin pin FOLDER`."
    for wanted in read_requirements(requirements):
        if not wanted.is_pinned:
            problem = f"{wanted.requirement} in {REQUIREMENTS} is not pinned to a version and a hash."
            raise Failure("invalid", f"{problem} {pin_them}")
        wheel = wheels.pop(wanted.name, None)
        if wheel is None or not wanted.requirement.specifier.contains(wheel.version, prereleases=True):
            problem = f"{wanted.requirement} is not in {WHEELS}/, and a node downloads no packages."
            raise Failure("invalid", f"{problem} {pin_them}")
        if wheel.sha256 not in wanted.hashes:
            problem = (
                f"The wheel of {wheel.name} has the SHA-256 {wheel.sha256}, which is not the pinned one."
            )
            raise Failure("invalid", f"{problem} {pin_them}")
    for name in wheels:
        raise Failure("invalid", f"{name} is in {WHEELS}/, but is not pinned in {REQUIREMENTS}. {PIN_IT}")
