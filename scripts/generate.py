"""Rewrites the checked-in files that derive from the declarations of operations, and the manual's reference.

python -m scripts.generate
"""

import subprocess
import sys
from pathlib import Path

from holon_node.assembly.features import FEATURES
from scripts import client_sources, kit_sources
from scripts.client_sources import NOTICE

REPOSITORY = Path(__file__).parent.parent


def offline_operations() -> str:
    offline = [each for feature in FEATURES for each in feature.operations if each.offline]
    return f'''"""What works on a stopped node, for the CLI, which starts without the features.

{NOTICE}
"""

OFFLINE = {{{repr(sorted(each.name for each in offline))[1:-1]}}}
CREATE_A_HOME = {{{repr(sorted(each.name for each in offline if each.creates_home))[1:-1]}}}
'''


def run_module(*command: str, given: str = "") -> str:
    return subprocess.check_output([sys.executable, "-m", *command], input=given, text=True, cwd=REPOSITORY)


def formatted(path: str, source: str) -> str:
    source = run_module("ruff", "check", "-q", "--select=I", "--fix", "--stdin-filename", path, given=source)
    return run_module("ruff", "format", "--stdin-filename", path, given=source)


def sources() -> dict[str, str]:
    texts = {
        **client_sources.sources(),
        **kit_sources.sources(),
        "node/holon_node/cli/offline_operations.py": offline_operations(),
    }
    return {path: formatted(path, text) for path, text in texts.items()}


def write(path: str, text: str) -> None:
    if not (file := REPOSITORY / path).exists() or file.read_text() != text:
        file.write_text(text)
        print("Rewrote", path)


if __name__ == "__main__":
    for source in sources().items():
        write(*source)
    write("tests/permissions.txt", run_module("holon_node", "permissions"))
    run_module("scripts.manual.reference")
