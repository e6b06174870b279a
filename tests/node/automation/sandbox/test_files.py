"""Files, by folder."""

import os

import pytest

from holon_node.automation.sandbox.capabilities.files import Place
from tests.node.automation.sandbox.guests import error, value


@pytest.fixture
def folder(tmp_path):
    for name in ("granted/inner", "granted-not", "home"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "granted-not/private").write_text("private")
    (tmp_path / "granted/note").write_text("grüß", encoding="utf-8")
    (tmp_path / "granted/door").symlink_to(tmp_path / "granted-not")
    (tmp_path / "granted/shortcut").symlink_to("../granted-not/private")
    (tmp_path / "granted/dangling").symlink_to("../granted-not/new")
    (tmp_path / "granted/inner/alias").symlink_to("../note")
    return tmp_path / "granted"


async def test_files_are_read_written_listed_and_removed(holon, folder):
    source = """
    files.write("new/log", "a")
    files.write("new/log", b"b", append=True)
    seen = files.read("inner/alias"), files.read_bytes("new/log", offset=1).decode(), files.list("new")
    files.remove("inner/alias")
    files.remove("never-there")
    seen[0], seen[1], [(each.name, each.kind, each.size) for each in seen[2]]
    """
    assert await value(holon, source, may=[f"files:{folder}"]) == ["grüß", "b", [["log", "file", 2]]]
    assert list((folder / "inner").iterdir()) == []
    assert (folder / "note").exists()


@pytest.mark.parametrize(
    "path", ["../granted-not/private", "door/private", "shortcut", "dangling", "door/a/b"]
)
@pytest.mark.parametrize("call", ["files.read({!r})", "files.write({!r}, 'x')", "files.remove({!r})"])
async def test_a_path_or_a_link_that_leaves_its_folder_is_refused(holon, folder, call, path):
    assert "leads out of the granted folder" in await error(holon, call.format(path), may=[f"files:{folder}"])
    outside = folder.with_name("granted-not")
    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("private", "private")]


def test_a_link_put_in_after_the_check_is_not_followed(folder):
    for path in ("door/private", "shortcut"):
        with (
            pytest.raises(OSError, match=r"directory|symbolic"),
            Place(folder, folder / path).opened(os.O_RDONLY),
        ):
            pass


async def test_what_cannot_be_done_is_named(live, folder):
    os.mkfifo(folder / "pipe")
    (folder / "big").write_bytes(bytes(5 << 20))
    for source, words in {
        "files.write('note', 'x')": "0 granted folders",
        f"files.write('{folder}/note', 'x')": f"lacks the grant files.write:{folder}",
        f"files.read('{folder}-not/private')": f"lacks the grant files.read:{folder}-not",
        "files.read('missing')": "No such file",
        "files.read('pipe')": "not a plain file",
        "files.read('inner')": "not a plain file",
        "files.read('big')": "offset and length",
    }.items():
        assert words in await error(live, source, may=[f"files.read:{folder}"])


async def test_no_grant_covers_the_nodes_own_home(live, folder):
    (folder.parent / "home/key").write_text("private")
    for path in (folder.parent / "home/key", *filter(os.path.exists, ["/proc/self/status"])):
        source = f"files.read({str(path)!r})"
        assert "belongs to the node" in await error(live, source, may=["files.read:/"])
