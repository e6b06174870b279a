"""A workspace: where code and commands work, what is protected, and who owns what."""

from pathlib import PurePath

import pytest

from holon_node.automation.sandbox import ceilings
from holon_node.automation.sandbox.workspaces import Workspace
from holon_node.core.errors import HolonError
from tests.needs import need_program


@pytest.fixture
def site(tmp_path):
    (folder := tmp_path / "site" / "docs").mkdir(parents=True)
    (folder / "a.md").write_text("A")
    return folder.parent


async def refusal(holon, source, **options):
    return (await holon.code(source, **options)).error.message


async def test_code_and_commands_work_in_the_workspace(live, site):
    await live.apply(f'[workspace]\npath = "{site}"')
    source = "files.write('new/b.md', files.read('docs/a.md') * 2); commands.run(['cat', 'new/b.md']).stdout"
    assert (await live.code(source, may=["command:cat *"])).value == "AA"


async def test_a_grant_for_part_of_it_reaches_only_that_part(holon, site):
    await holon.apply(f'[workspace]\npath = "{site}"')
    (site / "out").symlink_to(site.parent)
    only = {"may": ["workspace.write:notes"], "only": True}
    assert (await holon.code("files.write('notes/1', ''); files.remove('notes/1')", **only)).error is None
    assert "workspace.write" in await refusal(holon, "files.write('notes/../docs/a.md', '')", **only)
    assert "workspace.read" in await refusal(holon, "files.read('docs/a.md')", **only)
    assert "leads out" in await refusal(holon, "files.write('out/x', '')")


async def test_a_protected_path_is_changed_by_no_spelling_link_or_grant(holon, site):
    await holon.apply(f'[workspace]\npath = "{site}"\nprotected = ["*.lock", "/docs"]')
    (site / "alias").symlink_to("docs")
    paths = [
        "docs/a.md",
        "./x/../DOCS/new",
        "alias/a.md",
        "deep/uv.lock",
        ".git/hooks/x",
        f"{site}/docs/a.md",
    ]
    source = f"""
refused = []
for path in {paths!r}:
    for act in (lambda: files.write(path, 'B'), lambda: files.remove(path)):
        try:
            act()
        except Denied as denial:
            refused.append('is protected' in str(denial))
files.write('deep/docs/free', files.read('docs/a.md'))
refused"""
    assert (await holon.code(source, may=[f"files:{site}"])).value == [True] * 2 * len(paths)
    assert (site / "deep/docs/free").read_text() == "A"


async def test_a_granted_git_does_not_take_files_that_code_wrote_for_a_repository(live, site):
    need_program("git")
    await live.apply(f'[workspace]\npath = "{site}"')
    source = """
for each in {'HEAD': 'ref: refs/heads/x', 'objects/x': '', 'refs/x': ''}.items():
    files.write(*each)
commands.run(['git', 'branch'], check=False).stderr"""
    assert "safe.bareRepository" in (await live.code(source, may=["command:git branch"])).value


def test_two_stars_in_a_protected_path_stand_for_any_folders():
    ours = Workspace(holon="", name="", path="/", protected=("**/*.lock", "src/**/keys", "/top"))
    protected = ["uv.lock", "a/b/uv.lock", "src/keys/x", "src/a/b/keys", "top/x", "a/.GIT/config"]
    every = [*protected, "a/src/keys", "src/a", "a/top"]
    assert [each for each in every if ours.protects(PurePath(each))] == protected


async def test_holons_that_share_a_folder_own_separate_paths(holon, site):
    await holon.apply(f'[workspace]\npath = "{site}"\nowns = ["docs"]')
    other = await holon.machine.holon("birch", config=f'[workspace]\npath = "{site}"')
    assert "alder owns it" in await refusal(other, "files.write('docs/a.md', '')")
    assert "owns only docs" in await refusal(holon, "files.write('index.md', '')")
    assert (await other.code("files.write('index.md', '')")).error is None
    await holon.apply("")
    assert (await other.code("files.write('docs/a.md', '')")).error is None


@pytest.mark.parametrize(
    ("table", "words"),
    [('path = "site"', "whole path"), ('path = "/s"\nowns = ["../x"]', "inside"), ('owns = ["a"]', "folder")],
)
async def test_a_wrong_workspace_is_refused(holon, table, words):
    with pytest.raises(HolonError, match=words):
        await holon.apply(f"[workspace]\n{table}")


def test_grants_are_compared_by_what_they_reach():
    held = ["files.read:/srv", "task", "workspace.write:docs", "http:https://a.example"]
    within = ["files.read:/srv/a", "task.offer:water", "workspace.write:docs/x"]
    outside = ["files:/srv", "files.read:/srv2", "workspace.write", "http:https://b.example"]
    assert ceilings.beyond(within + outside, held) == outside
    assert ceilings.common(["workspace", "files:/"], held) == ["files.read:/srv", "workspace.write:docs"]
    assert ceilings.without(["workspace", "saved"], ["workspace.write:src"]) == ["workspace.read", "saved"]
