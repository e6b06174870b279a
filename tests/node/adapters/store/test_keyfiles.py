"""Private keys on disk."""

import os
import stat

import pytest
import trio

from holon_node.adapters.store.keyfiles import KeyFiles
from holon_node.core.errors import HolonError
from holon_protocol.identity import Key


def saved(folder):
    """A new key, and its file."""
    keys, key = KeyFiles(folder, first_use=True), Key(os.urandom(32))
    before = set(folder.iterdir())
    trio.run(keys.save, key)
    (file,) = set(folder.iterdir()) - before
    return key, file


def test_keys_outlive_the_process_in_files_for_the_owner_alone(tmp_path):
    node_key = KeyFiles(tmp_path, first_use=True).node_key()
    key, _ = saved(tmp_path)
    again = KeyFiles(tmp_path, first_use=False)
    assert again.node_key().seed == node_key.seed
    assert again.load(key.public).seed == key.seed
    assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()] == [0o600, 0o600]


def test_a_lost_node_key_is_not_replaced_in_silence(tmp_path):
    with pytest.raises(HolonError, match=r"node\.key cannot be used"):
        KeyFiles(tmp_path, first_use=False)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "why"),
    [(b"", "damaged"), (b"abcd", "damaged"), (b"\xff\xfe" * 32, "damaged"), (b"00" * 32, "another key")],
)
def test_a_bad_key_file_is_named_with_its_fault(tmp_path, content, why):
    key, file = saved(tmp_path)
    file.write_bytes(content)
    with pytest.raises(HolonError, match=why) as refusal:
        KeyFiles(tmp_path, first_use=False).load(key.public)
    assert str(file) in refusal.value.problem


def test_a_key_that_cannot_be_saved_leaves_no_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(5, "Input/output error")

    keys = KeyFiles(tmp_path, first_use=True)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(HolonError, match="Input/output error"):
        trio.run(keys.save, Key(os.urandom(32)))
    assert [file.name for file in tmp_path.iterdir()] == ["node.key"]


async def test_what_is_staged_can_be_read_at_once_and_goes_if_it_is_never_saved(tmp_path):
    keys, kept, dropped = KeyFiles(tmp_path, first_use=True), Key(os.urandom(32)), os.urandom(32)
    saves = [keys.stage(kept), keys.stage_secrets("kept", {"A": "1"})]
    others = [keys.stage(Key(dropped)), keys.stage_secrets("dropped", {"B": "2"})]
    assert keys.load(Key(dropped).public).seed == dropped and keys.secrets("dropped") == {"B": "2"}
    assert [file.name for file in tmp_path.iterdir()] == ["node.key"]
    others.clear()
    for save in saves:
        await save()
    for each in (keys, KeyFiles(tmp_path, first_use=False)):
        assert each.find(kept.public).seed == kept.seed and each.secrets("kept") == {"A": "1"}
        assert each.find(Key(dropped).public) is None and not each.secrets("dropped")
