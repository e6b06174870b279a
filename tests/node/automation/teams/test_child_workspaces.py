"""A child in its parent's workspace: in place, read-only, or in a real git worktree."""

import os
import subprocess
import time

import pytest

from holon_node.core.errors import HolonError
from tests.kit.cluster import settle
from tests.needs import need_program
from tests.node.automation.teams.test_children import ended, tracks

WRITE = ["workspace"]


def git(folder, *arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@invalid", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture(params=["", "site"], ids=["at the top", "in a folder"])
def folder(tmp_path, request):
    need_program("git")
    (folder := tmp_path / "repo" / request.param).mkdir(parents=True)
    for name in ("a.txt", "old.txt", "uv.lock"):
        (folder / name).write_text("one\n")
    git(tmp_path / "repo", "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "First")
    return folder


async def parent_in(cluster, folder):
    return await cluster.holon("alder", config=f'[workspace]\npath = "{folder}"\nprotected = ["*.lock"]')


def appender(path, text):
    return tracks(
        "code = 'files.read(\"a.txt\")'",
        'wait_for = { delay = "1m" }',
        f'code = \'files.write("{path}", results.t0 + "{text}"); 1\'',
        may='["workspace"]',
    )


async def test_writers_take_turns_unless_they_own_separate_paths(cluster, tmp_path):
    (tmp_path / "a.txt").write_text("")
    parent = await parent_in(cluster, tmp_path)
    children = [await parent.child.spawn("Add", sources=appender("a.txt", n), owns=["a.txt"]) for n in "123"]
    apart = await parent.child.spawn("Add", sources=appender("b.txt", "b"), owns=["b.txt"])
    stray = await parent.child.spawn("Add", sources=appender("d.txt", "d"), owns=["c.txt"])
    assert [each.state for each in (*children, apart)] == ["working", "waiting", "waiting", "working"]
    assert "owns it until it ends" in (await parent.code("files.write('a.txt', 'x')")).error.message
    await parent.machine.restart()
    await parent.child.wait()
    assert [(tmp_path / name).read_text() for name in ("a.txt", "b.txt")] == ["123", "b"]
    assert "owns only c.txt" in (await parent.child.status(stray.id)).text
    assert (await parent.code("files.write('a.txt', 'x')")).error is None


async def test_a_read_only_child_changes_nothing(cluster, tmp_path):
    (tmp_path / "a.txt").write_text("one")
    parent, mode = await parent_in(cluster, tmp_path), "shared_read_only"
    reader = await parent.child.spawn("Read", code="files.read('a.txt')", allowed=WRITE, mode=mode)
    writer = await parent.child.spawn("Write", sources=appender("a.txt", "!"), mode=mode)
    assert [(await ended(parent, each)).state for each in (reader, writer)] == ["completed", "failed"]
    assert (tmp_path / "a.txt").read_text() == "one"
    with pytest.raises(HolonError, match="could write"):
        await parent.child.spawn("Run", code="1", allowed=["command:ls"], mode=mode)
    with pytest.raises(HolonError, match="not in a git repository"):
        await parent.child.spawn("Copy", code="1", mode="worktree")


EDIT = """
files.write('a.txt', files.read('a.txt') + 'three\\n')
files.write('new/ä b.bin', bytes(range(256)))
files.remove('old.txt')
'Edited'
"""


async def test_a_worktree_keeps_changes_apart_until_the_parent_has_reviewed_and_applied_them(cluster, folder):
    (folder / "a.txt").write_text("one\ntwo, not committed\n")
    parent, before = await parent_in(cluster, folder), git(folder, "status", "--short")
    check = "'three' in files.read('a.txt') and len(changes) == 3"
    child = await parent.child.spawn("Edit", code=EDIT, allowed=WRITE, mode="worktree", check=check)
    found = await ended(parent, child)
    assert (found.text, found.state, found.changed) == ("", "completed", 3)
    assert (
        git(folder, "status", "--short") == before and len(git(folder, "worktree", "list").splitlines()) == 1
    )
    changes = await parent.child.changes(child.id)
    assert [(each.path, each.added) for each in changes.files] == [
        ("a.txt", 1),
        ("new/ä b.bin", None),
        ("old.txt", 0),
    ]
    assert "+three" in changes.diff and "+two" not in changes.diff
    denied = await parent.code(f"child.apply('{child.id}')", may=["child", "workspace.write:new"], only=True)
    assert "lacks the grant" in denied.error.message
    assert await parent.child.apply(child.id, skip=["old.txt"]) == ["a.txt", "new/ä b.bin"]
    assert (folder / "a.txt").read_text() == "one\ntwo, not committed\nthree\n" and (
        folder / "old.txt"
    ).exists()
    assert (folder / "new/ä b.bin").read_bytes() == bytes(range(256))
    assert (
        git(folder, "diff", "--cached") == ""
        and len(git(folder, "log", "--oneline", "--all").splitlines()) == 1
    )


async def test_changes_that_no_longer_fit_are_applied_not_at_all(cluster, folder):
    parent = await parent_in(cluster, folder)
    child = await parent.child.spawn("Edit", code=EDIT + "1 / 0", allowed=WRITE, mode="worktree")
    await ended(parent, child)
    with pytest.raises(HolonError, match="ended as failed"):
        await parent.child.apply(child.id)
    (folder / "a.txt").write_text("uno\n")
    with pytest.raises(HolonError, match="no longer fit"):
        await parent.child.apply(child.id, unfinished=True)
    assert git(folder, "status", "--short").split() == ["M", "a.txt"]


async def test_a_worktree_survives_a_restart_and_is_real(cluster, folder):
    parent = await parent_in(cluster, folder)
    child = await parent.child.spawn("Add", sources=appender("a.txt", "!"), mode="worktree")
    await settle(10)
    assert "holon-worktrees" in git(folder, "worktree", "list")
    await parent.machine.restart()
    assert (await ended(parent, child)).changed == 1


async def test_what_a_command_did_to_a_protected_or_foreign_path_is_not_applied(live, folder):
    await live.apply(f'[workspace]\npath = "{folder}"\nprotected = ["*.lock"]')
    code = "commands.run(['rm', 'uv.lock', 'a.txt', 'old.txt']).status"
    owns = ["a.txt", "uv.lock"]
    child = await live.child.spawn(
        "Rm", code=code, allowed=[*WRITE, "command:rm ..."], mode="worktree", owns=owns
    )
    await ended(live, child)
    objections = [each.objection for each in (await live.child.changes(child.id)).files]
    assert objections == [None, f"{child.name} did not own it", "*.lock is protected"]
    with pytest.raises(HolonError, match="Nothing was applied"):
        await live.child.apply(child.id)
    assert git(folder, "status", "--short") == ""


@pytest.mark.parametrize("folder", ["site"], indirect=True)
@pytest.mark.parametrize("way", ["a bare repository", "an included file"])
async def test_nothing_that_code_writes_makes_the_nodes_git_run_a_program(cluster, folder, tmp_path, way):
    ran = f"touch {tmp_path}/ran; cat"
    config = f'[filter "x"]\nclean = "{ran}"\nsmudge = "{ran}"\nrequired = true\n'
    written = {".gitattributes": "* filter=x\n", "config": config}
    if way == "a bare repository":
        written |= {"HEAD": "ref: refs/heads/x\n", "objects/x": "", "refs/x": ""}
        written["config"] += f"[core]\nrepositoryformatversion = 0\nbare = false\nworktree = {folder}\n"
    else:
        git(folder, "config", "include.path", "../site/config")
    parent = await parent_in(cluster, folder)
    assert (await parent.code(f"for each in {written!r}.items(): files.write(*each)")).error is None
    for name in written:  # git looks again, through the filter, at a file that is no older than its index
        os.utime(folder / name, (time.time() + 60,) * 2)
    above = await parent.code(f"files.write('{folder.parent}/.git/config', '')", may=[f"files:{tmp_path}"])
    assert ".git is protected" in above.error.message
    child = await parent.child.spawn("Edit", code=EDIT, allowed=WRITE, mode="worktree")
    found = await ended(parent, child)
    assert not (tmp_path / "ran").exists() and found.state == "completed"
    assert len(await parent.child.apply(child.id)) == 3 and not (tmp_path / "ran").exists()
