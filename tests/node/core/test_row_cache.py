import pytest
import trio

from holon_node.core.errors import HolonError
from holon_node.core.tables import TABLE_BYTES, RowCache, Table, View, bytes_table, often_read
from tests.kit.ports import Store


@pytest.fixture
def decoded():
    return []


@pytest.fixture
def words(decoded):
    return often_read(Table("words", str.encode, lambda raw: decoded.append(raw) or raw.decode()))


async def test_a_row_is_decoded_at_most_once(words, decoded, autojump_clock):
    store = Store()
    store.tables["words"][b"old"] = b"kale"
    view = View(store)
    await view.commit({words: {b"new": "leek"}})
    assert [view.get(words, key) for key in (b"old", b"new") * 2] == ["kale", "leek"] * 2
    assert decoded == [b"kale"]


async def test_a_row_changes_with_its_commit_and_no_sooner(words, nursery, autojump_clock):
    view = View(Store())
    await view.commit({words: {b"bed": "kale", b"pot": "mint"}})
    assert view.get(words, b"tub") is None
    nursery.start_soon(view.commit, {words: {b"bed": "leek", b"pot": None, b"tub": "dill"}})
    await trio.sleep(0.0005)
    assert [view.get(words, key) for key in (b"bed", b"pot", b"tub")] == ["kale", "mint", None]
    await trio.sleep(1)
    assert [view.get(words, key) for key in (b"bed", b"pot", b"tub")] == ["leek", None, "dill"]


async def test_a_commit_that_failed_changes_no_row(words, autojump_clock):
    view = View(store := Store())
    await view.commit({words: {b"bed": "kale"}})
    store.full = True
    with pytest.raises(HolonError):
        await view.commit({words: {b"bed": "leek"}})
    assert view.get(words, b"bed") == "kale"


async def test_plain_bytes_under_a_tables_name_are_seen(words, autojump_clock):
    view = View(Store())
    await view.commit({words: {b"bed": "kale"}})
    await view.commit({bytes_table("words"): {b"bed": b"leek"}, words: {b"pot": "mint"}})
    assert (view.get(words, b"bed"), view.get(words, b"pot")) == ("leek", "mint")


def test_asking_for_rows_that_do_not_exist_takes_bounded_memory():
    rows = RowCache()
    for number in range(TABLE_BYTES // 16):
        rows.note(b"%d" % number, None, None)
    assert len(rows) <= TABLE_BYTES // 128
