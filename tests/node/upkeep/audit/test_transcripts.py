"""A history leaves the node as a file that verifies alone, and that shows any change."""

import io
import json
import tracemalloc

import cbor2
import pytest
from typer.testing import CliRunner

from holon_node import HolonError
from holon_node.cli.app import app
from holon_node.upkeep.audit import transcript_files, verification
from holon_node.upkeep.audit.transcript_files import verify_file
from holon_protocol import transcripts
from holon_protocol.errors import Invalid
from scripts.specs.vectors import history as vectors
from scripts.specs.vectors import parts
from tests.kit.cluster import settle
from tests.node.upkeep.retention.time_skips import WEEK, days_pass, flipped, key_of, rows


def events_in(data):
    return [cbor2.loads(event) for event in transcripts.Reader(io.BytesIO(data).read).events()]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "alder.transcript"


async def test_it_verifies_alone_with_gaps_peers_and_earlier_seats(cluster, file):
    a, b = await cluster.pair()
    await a.apply(WEEK)
    await a.emit("note")
    await days_pass(8, a)
    for holon, other in ((a, b), (b, a)):
        await holon.send(other.name, "before")
        await settle()
        await holon.key.change()
        await holon.send(other.name, "after")
        await settle()
    written = await a.transcript(str(file))
    (stored,), (read,) = (await a.verify()).holons, verify_file(file).holons
    assert read == stored.model_copy(update={"name": file.name})
    assert (read.problem, read.epoch, read.pruned > 0) == (None, 2, True)
    assert (written.events, written.pruned, written.size_bytes) == (
        read.events,
        read.pruned,
        file.stat().st_size,
    )
    events = events_in(file.read_bytes())
    assert [(each["seq"], each["type"]) for each in events] == [
        (each.seq, each.type) for each in await a.history()
    ]
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_flipped_bit_or_a_cut_is_noticed_all_through_the_file():
    whole = vectors.transcript_cases()[0]["hex"]
    assert len(events_in(whole)) == 3
    for place in range(0, len(whole), 5):
        for damaged in (flipped(whole, place), whole[:place]):
            with pytest.raises(Invalid):
                events_in(damaged)


async def test_a_history_that_grows_meanwhile_is_written_as_it_stood(cluster, file, monkeypatch):
    monkeypatch.setattr(verification, "_BETWEEN_PAUSES", 1)
    a = await cluster.holon("alder")
    await a.emit("note")
    before, pause = len(await a.history()), transcript_files.TranscriptWriter.pause

    async def grow(scribe):
        await a.key.change()
        await a.emit("note")
        await pause(scribe)

    monkeypatch.setattr(transcript_files.TranscriptWriter, "pause", grow)
    await a.transcript(str(file))
    assert len(events_in(file.read_bytes())) == before < len(await a.history())


async def test_a_seat_is_repeated_once_the_reader_has_forgotten_it(cluster, file, monkeypatch):
    a, b = await cluster.pair()
    await cluster.connect(a, c := await cluster.holon("cedar"))
    for sender in (b, c, b):
        await sender.send("alder", "hello")
        await settle()
    await a.transcript(str(file))
    monkeypatch.setattr(transcripts, "SEATS", 1)
    assert "unknown seat" in verify_file(file).holons[0].problem
    await a.transcript(str(file))
    assert verify_file(file).ok


async def test_neither_writing_nor_verifying_holds_the_whole_history(cluster, file):
    a = await cluster.holon("alder")
    for _ in range(100):
        await a.emit("note", {"text": "x" * 200_000})
    tracemalloc.start()
    try:
        written = await a.transcript(str(file))
        assert verify_file(file).ok
        assert tracemalloc.get_traced_memory()[1] < written.size_bytes / 5
    finally:
        tracemalloc.stop()


async def test_a_damaged_history_or_a_bad_place_changes_no_file(cluster, file, tmp_path):
    a = await cluster.holon("alder")
    await a.transcript(str(file))
    (notes := tmp_path / "notes").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for place, problem in [
        (notes, "not a transcript"),
        (tmp_path / "no" / "x", "could not write"),
        ("x", "whole path"),
    ]:
        with pytest.raises(HolonError, match=problem):
            await a.transcript(str(place))
    key = key_of(a, 1)
    rows(a, "events")[key] = flipped(rows(a, "events")[key], 40)
    with pytest.raises(HolonError, match="broken at event 1"):
        await a.transcript(str(file))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_command_verifies_a_file_with_no_home(file, tmp_path):
    def verify(data, *more):
        file.write_bytes(data)
        return CliRunner().invoke(app, ["--home", str(tmp_path / "none"), "verify", str(file), *more])

    whole = vectors.transcript_cases()[0]["hex"]
    assert f"the history of {parts.ADA}" in verify(whole).output
    cut = verify(whole[:-1], "--json")
    assert (cut.exit_code, json.loads(cut.output)["holons"][0]["broken_at"]) == (1, 5)
    assert "not a transcript" in str(verify(b"notes").exception)
    assert not (tmp_path / "none").exists()
