"""What a folder plugin may hold, and how its packages are pinned."""

import hashlib
import io
import os
import stat
import zipfile

import pytest

from holon_plugins import Failure, Folder, limits, pinning
from holon_plugins.folders import pack, zipped

WHEEL = "tiny-1.0-py3-none-any.whl"


def wheel(files=(), name="tiny", version="1.0", requires=""):
    about = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"
    return zipped(
        {
            f"{name}.py": b"",
            f"{about}/METADATA": metadata.encode(),
            f"{about}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            **dict(files),
        },
        zipfile.ZIP_DEFLATED,
    )


def folder(content, file=WHEEL, lock="tiny==1.0 --hash=sha256:HASH"):
    lock = lock.replace("HASH", hashlib.sha256(content).hexdigest())
    return zipped({"__init__.py": b"", "requirements.txt": lock.encode(), f"wheels/{file}": content})


def with_a_link():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        link = zipfile.ZipInfo("tiny.py")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, "../other.py")
    return buffer.getvalue()


REFUSED = {
    "has native code": lambda: folder(wheel(), "tiny-1.0-cp314-cp314-manylinux_2_28_aarch64.whl"),
    "'tiny/_fast.so.1', which is native code": lambda: folder(wheel({"tiny/_fast.so.1": b""})),
    "'../up.py', which reaches outside": lambda: folder(wheel({"../up.py": b""})),
    "'/top.py', which reaches outside": lambda: zipped({"__init__.py": b"", "/top.py": b""}),
    "is a link": lambda: folder(with_a_link()),
    "tiny>=1 in requirements.txt is not pinned": lambda: folder(wheel(), lock="tiny>=1 --hash=sha256:HASH"),
    "tiny==1.0 in requirements.txt is not pinned": lambda: folder(wheel(), lock="tiny==1.0"),
    "tiny is in wheels/, but is not pinned": lambda: folder(wheel(), lock=""),
    "not the pinned one": lambda: folder(wheel(), lock=f"tiny==1.0 --hash=sha256:{'0' * 64}"),
    "downloads no packages": lambda: folder(wheel(), lock="tiny==2.0 --hash=sha256:HASH"),
    "does not name a package": lambda: folder(wheel(), lock="-r ../other.txt"),
    "larger than 4 MiB": lambda: folder(wheel({"big": bytes(limits.FILE_BYTES + 1)})),
    "too large": lambda: folder(wheel({f"{each}.py": b"" for each in range(limits.FOLDER_FILES)})),
    "not a sound ZIP": lambda: folder(wheel()[:-30]),
    "It has no __init__.py": lambda: zipped({}),
    "no __init__.py": lambda: zipped({"plugin.py": b""}),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_folder_is_refused_with_the_reason(reason):
    with pytest.raises(Failure) as refusal:
        Folder(REFUSED[reason]())
    assert reason in refusal.value.message


def test_pins_and_archives_read_as_other_tools_write_them():
    lock = f"\ufeff# locked\r\nTiny==1.0 \\\r\n  --hash=sha256:{'0' * 64} \\\r\n  --hash=sha256:HASH\r\n"
    lock += "  # via me\r\ncolorama==0.4 ; sys_platform == 'win32'\r\n"
    assert [each.name for each in Folder(folder(wheel(), lock=lock)).pins] == ["tiny"]
    from_a_mac = zipped({"notes/__init__.py": b"", "notes/.DS_Store": b"", "__MACOSX/notes/._x.py": b""})
    assert list(Folder(from_a_mac).files) == ["/plugin/__init__.py"]


def test_packing_leaves_out_what_is_private_or_a_test_and_follows_no_link_outside(tmp_path):
    (plugin := tmp_path / "notes").mkdir()
    (plugin / "__init__.py").touch()
    before = pack(plugin)
    for name in (".env", "test_notes.py", "__pycache__/x.pyc", "env/pyvenv.cfg"):
        (plugin / name).parent.mkdir(exist_ok=True)
        (plugin / name).touch()
    os.utime(plugin / "__init__.py", (0, 0))
    assert pack(plugin) == before
    (tmp_path / "private").touch()
    (plugin / "data").symlink_to(tmp_path / "private")
    with pytest.raises(Failure, match="is a link"):
        pack(plugin)


@pytest.mark.slow
def test_pinning_fetches_what_a_package_needs_and_a_refusal_changes_nothing(tmp_path, monkeypatch):
    (index := tmp_path / "index").mkdir()
    (index / WHEEL).write_bytes(wheel(requires="Requires-Dist: base\n"))
    (index / "base-2.0-py3-none-any.whl").write_bytes(wheel(name="base", version="2.0"))
    (index / "fast-1.0-cp314-cp314-manylinux_2_28_x86_64.whl").write_bytes(wheel(name="fast"))
    for name, value in {"NO_INDEX": "1", "FIND_LINKS": str(index), "CONFIG_FILE": os.devnull}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    (plugin := tmp_path / "notes").mkdir()
    (plugin / "__init__.py").touch()

    assert pinning.pin(plugin, ["tiny"]) == Folder(pinned := pack(plugin)).pins
    assert [each.name for each in Folder(pinned).pins] == ["base", "tiny"]
    with pytest.raises(Failure, match="fast has no pure-Python wheel"):
        pinning.pin(plugin, ["fast"])
    (index / WHEEL).write_bytes(wheel({"tiny.py": b"changed"}))
    with pytest.raises(Failure, match="not what is pinned"):
        pinning.pin(plugin, [])
    assert pack(plugin) == pinned
