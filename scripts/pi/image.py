"""Builds the emulated Pi's card, and the disk that stands in for PyPI."""

import hashlib
import lzma
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

GUEST = Path(__file__).parent / "guest"
MIRROR = "http://deb.debian.org/debian"
PACKAGES = """
    systemd systemd-sysv udev dbus sudo login procps mawk tzdata python3 python3-venv
    mosquitto mosquitto-clients qemu-guest-agent busybox-static linux-image-arm64
""".split()  # noqa: SIM905
MODULES = ("virtio_blk", "crc32c_generic", "crc16", "mbcache", "jbd2", "ext4")


def run(*command: str | Path, **options) -> None:
    subprocess.run(command, check=True, **options)


def stage(work: Path, name: str, inputs: list[object], build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills. It is called only if no earlier run finished with the same inputs."""
    digest = hashlib.sha256()
    for each in inputs:
        digest.update(each.read_bytes() if isinstance(each, Path) and each.is_file() else repr(each).encode())
    folder = work / f"{name}-{digest.hexdigest()[:12]}"
    if not (folder / "finished").exists():
        for stale in work.glob(f"{name}-{'?' * 12}"):
            shutil.rmtree(stale)
        folder.mkdir(parents=True)
        build(folder)
        (folder / "finished").touch()
    return folder


def debian(work: Path) -> Path:
    """A folder with `kernel`, `initramfs` and `card`, on which Debian 13 installs itself when booted."""

    def build(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            root = Path(scratch, "root")
            wanted = [
                "--include=?essential",
                f"--include={','.join(PACKAGES)}",
                "--skip=essential/unlink,cleanup/apt/cache",
            ]
            run("mmdebstrap", "--variant=extract", "--arch=arm64", *wanted, "trixie", root, MIRROR)
            shutil.copy(next(root.glob("boot/vmlinuz-*")), folder / "kernel")
            _write_initramfs(root, Path(scratch, "initramfs"), folder / "initramfs")
            for unused in ("boot", "usr/lib/modules"):
                shutil.rmtree(root / unused)
            for package in root.glob("var/cache/apt/archives/linux-image-*"):
                package.unlink()
            shutil.copy(GUEST / "first_boot.sh", root)
            write_disk(root, folder / "card", "4G")

    return stage(work, "debian", [PACKAGES, GUEST / "first_boot.sh", GUEST / "initramfs.sh"], build)


def _write_initramfs(root: Path, tree: Path, target: Path) -> None:
    (tree / "modules").mkdir(parents=True)
    shutil.copy(root / "usr/bin/busybox", tree)
    shutil.copy(GUEST / "initramfs.sh", tree / "init")
    for order, name in enumerate(MODULES):
        packed = next(root.glob(f"usr/lib/modules/*/kernel/**/{name}.ko.xz"))
        (tree / f"modules/{order}-{name}.ko").write_bytes(lzma.decompress(packed.read_bytes()))
    names = "\n".join(str(each.relative_to(tree)) for each in sorted(tree.rglob("*")))
    with target.open("wb") as file:
        run("cpio", "--quiet", "--create", "--format=newc", input=names.encode(), stdout=file, cwd=tree)


def write_disk(tree: Path, target: Path, size: str) -> None:
    target.unlink(missing_ok=True)
    run("mkfs.ext4", "-q", "-d", tree, target, size, stdout=subprocess.DEVNULL)
