import gc
import weakref
from contextlib import suppress

import pytest
import trio

from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.tables import View, bytes_table
from holon_node.core.transaction import Transaction
from holon_node.core.writer import LATER_S, Writer
from tests.kit.ports import Store

TABLE = bytes_table("table")


async def test_waiting_decisions_share_a_commit_see_each_other_and_fail_alone(nursery, autojump_clock):
    store, acted, outcomes = Store(), [], {}
    writer = Writer(View(store))

    def append(letter, transaction):
        transaction.put(TABLE, b"word", (transaction.get(TABLE, b"word") or b"") + letter)
        transaction.after_commit(letter, lambda: acted.append((letter, View(store).get(TABLE, b"word"))))
        if letter == b"x":
            raise ValueError

    async def submit(letter):
        try:
            await writer.decide(lambda transaction: append(letter, transaction))
            outcomes[letter] = "stored"
        except ValueError:
            outcomes[letter] = "failed"

    for letter in (b"a", b"x", b"b"):
        nursery.start_soon(submit, letter)
        await trio.sleep(1)
    nursery.start_soon(writer.run)
    await trio.sleep(1)
    assert outcomes == {b"a": "stored", b"x": "failed", b"b": "stored"}
    assert acted == [(b"a", b"ab"), (b"b", b"ab")]
    assert writer.commits == 1


def appending(letter):
    def append(transaction):
        transaction.put(TABLE, b"word", (transaction.get(TABLE, b"word") or b"") + letter)
        if letter == b"x":
            raise HolonError("refused", "Not that one.")

    return append


async def test_a_decision_for_later_goes_first_in_the_next_commit_or_gets_its_own(nursery, autojump_clock):
    store = Store()
    writer = Writer(View(store))
    nursery.start_soon(writer.run)
    assert writer.decide_later(appending(b"a")) and writer.decide_later(appending(b"x"))
    await trio.sleep(LATER_S / 2)
    await writer.decide(appending(b"b"))
    assert (store.get("table", b"word"), writer.commits) == (b"ab", 1)
    await trio.sleep(1)
    taken = [writer.decide_later(appending(b"c")) for _ in range(100)]
    await trio.sleep(1.1 * LATER_S)
    assert not all(taken)
    assert (store.get("table", b"word"), writer.commits) == (b"ab" + b"c" * sum(taken), 2)


async def test_a_last_decision_sees_its_whole_batch_unless_its_maker_failed(nursery, autojump_clock):
    store = Store()
    writer = Writer(View(store))

    async def submit(letter, last):
        def decide(transaction):
            transaction.decide_last(appending(last))
            appending(letter)(transaction)

        with suppress(HolonError):
            await writer.decide(decide)

    for letter, last in ((b"a", b"1"), (b"x", b"2"), (b"b", b"x"), (b"c", b"3")):
        nursery.start_soon(submit, letter, last)
        await trio.sleep(1)
    nursery.start_soon(writer.run)
    await trio.sleep(1)
    assert (store.get("table", b"word"), writer.commits) == (b"abc13", 1)


async def test_nothing_acts_on_a_commit_that_failed(nursery, autojump_clock):
    store, acted = Store(), []
    store.full = True
    writer = Writer(View(store))
    nursery.start_soon(writer.run)

    def decide(transaction):
        transaction.put(TABLE, b"key", b"value")
        transaction.after_commit("act", lambda: acted.append(True))

    with pytest.raises(HolonError, match="disk is full"):
        await writer.decide(decide)
    assert not acted and not store.contents()


async def test_a_caller_that_gave_up_before_its_turn_decides_nothing(nursery, autojump_clock):
    store = Store()
    writer = Writer(View(store))
    with trio.move_on_after(1):
        await writer.decide(lambda transaction: transaction.put(TABLE, b"early", b""))
    nursery.start_soon(writer.run)
    with trio.move_on_after(0.0005):  # during the commit
        await writer.decide(lambda transaction: transaction.put(TABLE, b"begun", b""))
    await writer.decide(lambda transaction: transaction.put(TABLE, b"last", b""))
    assert set(store.tables["table"]) == {b"begun", b"last"}


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_inside_a_transaction_sees_its_puts_and_deletes(reverse):
    store = Store()
    store.tables["table"] = {b"p1": b"old", b"p2": b"old", b"p4": b"old", b"q1": b"old"}
    transaction = Transaction(View(store))
    for key, value in {b"p0": b"new", b"p2": None, b"p3": b"new", b"p4": b"new", b"q2": b"new"}.items():
        transaction.put(TABLE, key, value)
    rows = [(b"1", b"old"), (b"3", b"new"), (b"4", b"new")]
    assert list(transaction.scan(TABLE, b"p", after=b"0", reverse=reverse)) == (
        rows[::-1] if reverse else rows
    )


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("90s", 90),
        ("5m", 300),
        ("1h30m", 5400),
        ("2 hours", 7200),
        (" 2\u00a0Hours ", 7200),
        ("1.5h", 5400),
        (".5s", 0.5),
        ("1 day and 1 s", 86401),
        (90, 90),
    ],
)
def test_durations_read_as_people_write_them(written, seconds):
    assert duration_ms(written) == seconds * 1000


@pytest.mark.parametrize(
    "written", ["", "30", "-5m", "0s", "1 month", "5m!", "99 weeks 9999 weeks", float("nan")]
)
def test_a_doubtful_duration_is_refused(written):
    with pytest.raises(ValueError, match="duration"):
        duration_ms(written)


def test_a_comma_in_a_duration_is_a_decimal_one_unless_it_could_mark_thousands():
    assert duration_ms("1,5h") == 90 * 60_000
    with pytest.raises(ValueError, match=r"1\.5h or 1500h"):
        duration_ms("1,500h")


async def test_a_stored_batch_is_freed_without_the_garbage_collector(nursery, autojump_clock):
    writer, batches = Writer(View(Store())), []
    nursery.start_soon(writer.run)

    def decide(transaction):
        batches.append(weakref.ref(transaction))
        transaction.put(TABLE, b"key", b"value")
        transaction.before_commit("sign", lambda: transaction)
        transaction.after_commit("send", lambda: transaction)

    gc.disable()
    try:
        await writer.decide(decide)
        await writer.decide(decide)
        assert batches[0]() is None
    finally:
        gc.enable()


async def test_a_file_is_saved_before_its_commit_and_deleted_before_the_answer(nursery, autojump_clock):
    store, seen = Store(), []
    writer = Writer(View(store))
    nursery.start_soon(writer.run)

    async def look(what):
        await trio.sleep(3)
        seen.append((what, store.get("table", b"word")))

    async def fail():
        raise HolonError("storage", "The key could not be saved.")

    def decide(word, save, transaction):
        transaction.put(TABLE, b"word", word)
        transaction.before_store(save)
        transaction.after_store(lambda: look("deleted"))
        if word == b"refused":
            raise ValueError

    with pytest.raises(HolonError, match="could not be saved"):
        await writer.decide(lambda transaction: decide(b"lost", fail, transaction))
    with pytest.raises(ValueError):
        await writer.decide(lambda transaction: decide(b"refused", lambda: look("saved"), transaction))
    await writer.decide(lambda transaction: decide(b"kept", lambda: look("saved"), transaction))
    assert seen == [("saved", None), ("deleted", b"kept")]
