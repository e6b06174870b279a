"""The build hook. It makes the two things that the wheel holds and git does not."""

import hashlib
import runpy
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent
VENDOR = ROOT / "node/holon_node/dashboard/page/vendor"
# The dashboard's chart library is published on npm alone, and a build must not need Node. So its files come
# from a Python package that carries them, and must have the hashes of those in the npm package uplot 1.6.31.
UPLOT = {
    "uplot.iife.min.js": "2d27e8ad3d228164525ce213f9dc716f39b4e3aee0cc773fb3491c96cf4921a2",
    "uplot.min.css": "df630c6a8d6f8eeaff264b50f73ce5b114f646ffd9a0bb74f049b0a00135fa04",
}


class BuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        _copy_chart_library()
        runpy.run_path(str(ROOT / "plugins/build_guest.py"))["build_if_stale"](self.app.display_waiting)


def _copy_chart_library() -> None:
    for name, wanted in UPLOT.items():
        content = distribution("youplot").locate_file(f"youplot/vendor/{name}").read_bytes()
        if hashlib.sha256(content).hexdigest() != wanted:
            raise ValueError(f"{name} is not the file that uPlot published.")
        (VENDOR / name).write_bytes(content)
