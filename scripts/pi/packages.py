"""The disk that the emulated Pi has in place of a network: our clones, and what PyPI would give."""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from scripts.pi.image import GUEST, run, stage, write_disk

REPOSITORY = Path(__file__).parents[2]
RELEASE = "b6ea2f7ac5ed4d4e520dc2bc3ed446883a821e10"

_PLATFORMS = ["manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in range(17, 41))]
_PIP = (sys.executable, "-m", "pip", "--quiet")


def disk(work: Path) -> Path:
    """It has `released` and `new`, each a clone with its wheel in `dist`, and `pypi` and `guest`."""
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        tree = Path(scratch)
        shutil.copytree(GUEST, tree / "guest")
        shutil.copytree(stage(work, "released-source", [RELEASE], _build_release), tree / "released")
        listed = ("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        for name in subprocess.check_output(listed, cwd=REPOSITORY, text=True).split("\0"):
            if (REPOSITORY / name).is_file():
                (tree / "new" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(REPOSITORY / name, tree / "new" / name)
        run("uv", "build", "--quiet", "--wheel", "--out-dir", tree / "new/dist", REPOSITORY)
        for version in ("released", "new"):
            shutil.copytree(_dependencies(work, tree / version), tree / "pypi", dirs_exist_ok=True)
        tree.chmod(0o755)
        write_disk(tree, work / "packages", "1G")
    return work / "packages"


def _build_release(folder: Path) -> None:
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=REPOSITORY)
    run("tar", "--extract", input=archive, cwd=folder)
    run("uv", "build", "--quiet", "--wheel", cwd=folder)


def _dependencies(work: Path, source: Path) -> Path:
    """A folder of wheels for the Pi. It holds those for building too, and uv, which install.sh fetches."""
    project = tomllib.loads((source / "pyproject.toml").read_text())
    groups = project["project"]["dependencies"], [*project["build-system"]["requires"], "uv"]
    newest = project["tool"]["uv"]["exclude-newer"]

    def download(folder: Path) -> None:
        for group in groups:
            resolve = ["uv", "pip", "compile", "-", "--quiet", "--no-config", "--exclude-newer", newest]
            resolve += ["--python-version=3.13", "--python-platform=aarch64-manylinux_2_40"]
            resolve += ["--overrides", str(source / "overrides.txt")]
            pins = subprocess.check_output(resolve, input="\n".join(group).encode())
            wanted = ["--python-version=3.13", *(f"--platform={each}" for each in _PLATFORMS)]
            run(*_PIP, "download", "--no-deps", *wanted, "--dest", folder, "-r", "/dev/stdin", input=pins)
        for sdist in folder.glob(
            "*.tar.gz"
        ):  # one that is not plain Python gives a wheel that the Pi refuses
            run(*_PIP, "wheel", "--no-deps", "--wheel-dir", folder, sdist)
            sdist.unlink()

    return stage(work, f"{source.name}-dependencies", [groups, newest], download)
