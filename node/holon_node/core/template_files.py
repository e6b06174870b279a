"""A template as files, on disk and in an operation's arguments. The CLI imports this: no heavy imports."""

import re
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from holon_node.core.config_text import FILE_NAME, config_file, read_config
from holon_node.core.errors import HolonError, os_error_as, quoted

MANIFEST = "template.toml"
PLUGINS = "plugins"
FILES = 500
TOTAL_BYTES = 6 * 1024 * 1024

_SHIPPED = Path(__file__).parents[1] / "automation/templates/shipped"
# With its blanks unfilled the text is not yet TOML, so a regular expression finds the files it names.
_NAMED_FILE = re.compile(r"""\bfile["']?\s*=\s*(?:"([^"\n]+)"|'([^'\n]+)')""")


def shipped() -> dict[str, Path]:
    return {each.parent.name: each.parent for each in sorted(_SHIPPED.glob(f"*/{MANIFEST}"))}


def read_folder(path: Path) -> dict[str, str]:
    """Text by path. A compiled plugin's text is its Base64, and a folder plugin's that of its archive."""
    config = config_file(path)
    folder, files = config.parent, {FILE_NAME: read_config(config)}
    named = {each[1] or each[2] for each in _NAMED_FILE.finditer(files[FILE_NAME])}
    plugins = [
        *folder.glob(f"{PLUGINS}/*.py"),
        *folder.glob(f"{PLUGINS}/*.wasm"),
        *folder.glob(f"{PLUGINS}/*.zip"),
    ]
    tests = {each.with_name(f"test_{each.name}") for each in plugins}
    plugins = [each for each in plugins if each not in tests]
    size = 0
    for name in sorted({MANIFEST, *named, *(f"{PLUGINS}/{each.name}" for each in plugins)}):
        with os_error_as("invalid", folder / name, "Make it readable."):
            if not (file := folder / name.replace("\\", "/")).is_file():
                continue  # validation names it, with its line
            _check_inside(file, folder)
            _check_size(size := size + file.stat().st_size, folder)
            files[name] = b64encode(file.read_bytes()).decode() if is_compiled(name) else _text(file)
    for entry in sorted(folder.glob(f"{PLUGINS}/*/__init__.py")):
        _check_inside(entry.parent, folder)
        _check_size(size := size + len(content := _packed(entry.parent)), folder)
        files[f"{PLUGINS}/{entry.parent.name}.zip"] = b64encode(content).decode()
    return files


def _check_size(size_bytes: int, folder: Path) -> None:
    if size_bytes > TOTAL_BYTES:
        problem = f"The template in {folder} is larger than {TOTAL_BYTES >> 20} MiB."
        raise HolonError("invalid", problem, "Add large plugins afterwards, with `plugin add`.")


def _packed(plugin: Path) -> bytes:
    from holon_plugins.errors import Failure
    from holon_plugins.folders import pack

    try:
        return pack(plugin)
    except Failure as failure:
        raise HolonError("invalid", f"{plugin}: {failure.message}") from None


def _text(file: Path) -> str:
    return read_config(file).replace("\r\n", "\n").removeprefix("\ufeff")


def is_compiled(name: str) -> bool:
    return name.endswith((".wasm", ".zip"))


def _check_inside(file: Path, folder: Path) -> None:
    """Somebody else's template must not pull this machine's files into a history."""
    if not file.resolve().is_relative_to(folder.resolve()):
        raise HolonError("invalid", f"{file} lies outside {folder}.", "Copy it into the template.")


def write_folder(folder: Path, files: Mapping[str, str]) -> None:
    """Writes the folder atomically, and never replaces one that has files."""
    import tempfile
    from base64 import b64decode

    for name in files:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            fix = "Move that track's file beside holon.toml, and apply it again."
            raise HolonError("refused", f"{quoted(name)} would lie outside the template.", fix)
    with os_error_as("refused", folder, "Name a new or empty folder."):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".template-") as scratch:
            for name, text in files.items():
                (file := Path(scratch, "new", name)).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(b64decode(text) if is_compiled(name) else text.encode())
            Path(scratch, "new").rename(folder)
