"""A child's own copy of its parent's workspace, as a git worktree. All of this blocks."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from holon_node.core.errors import HolonError
from holon_protocol.values import Value

FOLDER = "holon-worktrees"  # in the repository's .git, where no tool and no `git status` meets it
PATCH_BYTES = 16 * 1024 * 1024
GIT_S = 600

_PLAIN = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "commit.gpgSign=false")
_AUTHOR = ("-c", "user.name=holon-node", "-c", "user.email=holon-node@invalid")
_DIFF = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv")


class Worktree(Value):
    path: str
    repository: str  # its .git
    own_git: str  # from here, since the child's commands could rewrite the link to it
    prefix: str  # where the workspace lies in it
    base: str  # the commit that holds what the child started from


class Change(Value):
    path: str  # in the workspace
    added: int | None = None  # lines; None for a binary file
    removed: int | None = None


def _git(folder: str | Path, *arguments: str, given: bytes = b"", **variables: str) -> bytes:
    """No command gets a filter: even `write-tree` runs one, on a file as new as the index."""
    return _run(folder, *arguments, given=given, **_unfiltered(folder, **variables))


def _run(folder: str | Path, *arguments: str, given: bytes, **variables: str) -> bytes:
    environment = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
    try:
        done = subprocess.run(
            ["git", *_PLAIN, *_AUTHOR, *arguments],
            cwd=folder,
            env={**environment, "LC_ALL": "C", **variables},
            input=given,
            capture_output=True,
            timeout=GIT_S,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HolonError(
            "refused", f"git could not be run in {folder}: {error}.", "Is it installed?"
        ) from None
    if done.returncode:
        raise HolonError(
            "refused", f"git {arguments[0]}: {done.stderr.decode(errors='replace').strip()[-600:]}"
        )
    return done.stdout


def _unfiltered(folder: str | Path, **variables: str) -> dict[str, str]:
    """A filter is a program, which the workspace's own files may choose, configure or even be."""
    listed = _run(folder, "config", "--list", "--name-only", "-z", given=b"", **variables)
    keys = os.fsdecode(listed).split("\0")
    drivers = {each.rpartition(".")[0] for each in keys if each.startswith("filter.")}
    blanked = [f"{each}.{key}" for each in drivers for key in ("clean", "smudge", "process", "required")]
    for number, key in enumerate(blanked):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": ""}
    return variables | {"GIT_CONFIG_COUNT": str(len(blanked))}


def _git_text(folder: str | Path, *arguments: str, **variables: str) -> str:
    return os.fsdecode(_git(folder, *arguments, given=b"", **variables)).removesuffix("\n")


def place_in_repository(workspace: Path) -> tuple[str, str]:
    """Its top, and the way from there. git would take files that code wrote for a bare repository."""
    for top in (workspace, *workspace.parents):
        if (top / ".git").exists():
            return str(top), "".join(f"{each}/" for each in workspace.relative_to(top).parts)
    fix = "Run `git init` there, or choose another mode."
    raise HolonError("refused", f"The workspace {workspace} is not in a git repository.", fix)


def _snapshot(top: str, git: str) -> str:
    """The files as they are, committed or not, as a tree. An index of our own leaves the user's alone."""
    with tempfile.TemporaryDirectory(prefix="holon-index-") as folder:
        index = Path(folder) / "index"
        if (theirs := Path(git) / "index").exists():
            shutil.copy2(theirs, index)
        variables = {"GIT_INDEX_FILE": str(index), "GIT_DIR": git, "GIT_WORK_TREE": top}
        _git_text(top, "add", "--all", **variables)
        return _git_text(top, "write-tree", **variables)


def create(workspace: Path, name: str) -> Worktree:
    top, prefix = place_in_repository(workspace)
    git, common = (
        _git_text(top, "rev-parse", option) for option in ("--absolute-git-dir", "--git-common-dir")
    )
    repository = Path(top, common).resolve()
    path = repository / FOLDER / name
    head = _git_text(top, "rev-list", "--ignore-missing", "--max-count=1", "HEAD", "--")
    parents = ("-p", head) if head else ()
    base = _git_text(
        top, "commit-tree", _snapshot(top, git), *parents, "-m", "The workspace, as a child got it"
    )
    shutil.rmtree(path, ignore_errors=True)  # what a crash left
    _git_text(top, "worktree", "add", "--force", "--force", "--detach", str(path), base)
    (path / prefix).mkdir(parents=True, exist_ok=True)
    own_git = _git_text(path, "rev-parse", "--absolute-git-dir")
    return Worktree(path=str(path), repository=str(repository), own_git=own_git, prefix=prefix, base=base)


def changes(worktree: Worktree) -> tuple[tuple[Change, ...], bytes]:
    """What differs from its start, within the workspace, and that as a patch."""
    trees = worktree.base, _snapshot(worktree.path, worktree.own_git)
    within = (f"--relative={worktree.prefix}",) if worktree.prefix else ()
    counted = _git_text(worktree.repository, *_DIFF, *within, "--numstat", "-z", *trees)
    patch = _git(worktree.repository, *_DIFF, *within, "--patch", "--binary", *trees)
    if len(patch) > PATCH_BYTES:
        raise HolonError("refused", f"Its changes take more than {PATCH_BYTES >> 20} MiB.")
    rows = [each.split("\t", 2) for each in counted.split("\0") if each]
    if not all(path.isprintable() for _, _, path in rows):
        raise HolonError("refused", "It made a file whose name cannot be shown.")
    found = (Change(path=path, added=_lines(plus), removed=_lines(minus)) for plus, minus, path in rows)
    return tuple(found), patch


def _lines(counted: str) -> int | None:
    return None if counted == "-" else int(counted)


def remove(worktree: Worktree) -> None:
    """Not `git worktree prune`, which would also forget the user's worktrees on an unmounted disk."""
    for folder in (worktree.path, worktree.own_git):
        shutil.rmtree(folder, ignore_errors=True)


def apply(workspace: Path, patch: bytes, skipped: Sequence[str]) -> None:
    """All of it or none. It stages and commits nothing."""
    top, prefix = place_in_repository(workspace)
    options = [f"--directory={prefix}"] if prefix else []
    options += ["--exclude=" + re.sub(r"([*?\[\\])", r"\\\1", prefix + each) for each in skipped]
    _git(top, "apply", "--whitespace=nowarn", *options, given=patch)
