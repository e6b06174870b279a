import os
import py_compile
import sys
from importlib import import_module
from pathlib import Path

import pytest

from holon_node.assembly.plain_modules import plain_modules


@pytest.fixture
def source(tmp_path, monkeypatch):
    """The module `garden.bed`, whose bytecode was compiled in another folder."""
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "garden").mkdir()
    (tmp_path / "garden/__init__.py").touch()
    (path := tmp_path / "garden/bed.py").write_text("def size(): return 1")
    by_time = py_compile.PycInvalidationMode.TIMESTAMP
    py_compile.compile(path, dfile="/elsewhere/bed.py", invalidation_mode=by_time)
    yield path
    for name in ("garden", "garden.bed"):
        sys.modules.pop(name, None)


def imported():
    with plain_modules():
        return import_module("garden.bed")


def test_cached_bytecode_is_used_and_names_the_source(source, monkeypatch):
    import_module("garden")
    monkeypatch.setattr("importlib.machinery.SourceFileLoader.get_code", None)
    bed = imported()
    assert (bed.size(), bed.__file__, bed.size.__code__.co_filename) == (1, str(source), str(source))
    assert Path(bed.__cached__).exists()


@pytest.mark.parametrize(("text", "later_s"), [("def size(): return 2", 5), ("def size(): return  2", 0)])
def test_a_changed_source_is_compiled_again(source, text, later_s):
    changed_at = source.stat().st_mtime + later_s
    source.write_text(text)
    os.utime(source, (changed_at, changed_at))
    assert imported().size() == 2


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_missing_or_empty_bytecode_is_no_obstacle(source, spoil):
    spoil(next(source.parent.glob("__pycache__/bed.*")))
    assert imported().size() == 1


def test_a_package_comes_before_a_module_of_its_name(source):
    source.with_suffix("").mkdir()
    (source.with_suffix("") / "__init__.py").write_text("def size(): return 3")
    assert imported().size() == 3
