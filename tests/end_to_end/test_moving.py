"""Moves, backups and keys, on real processes and through the CLI."""

import subprocess

import pytest

from tests.end_to_end.processes import PATIENCE_S, Node, wait_until
from tests.end_to_end.test_crashes import text_of


@pytest.fixture(autouse=True)
def passphrase(monkeypatch):
    monkeypatch.setenv("HOLON_PASSPHRASE", "correct horse battery")


def files_in(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "lock.mdb"
    }


@pytest.mark.slow
def test_a_holon_moves_under_a_stream_of_messages_with_none_lost_or_doubled(running, tmp_path):
    with Node(tmp_path / "new") as new:
        new.start(wait=False)
        tank, pump = running("tank", "pump")
        pump.join(tank)
        ticket = new.ready().run("move", "--here").stdout
        pump.kill()
        outgoing, incoming = [f"out {n}" for n in range(3000)], []
        tank.run("send", "pump", "--lines", stdin=text_of(outgoing))
        pump.start()
        moving = tank.spawn("move", ticket, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        after = 0
        while (after := after + (moving.poll() is not None)) < 50:
            incoming.append(f"in {len(incoming)}")
            pump.call("send", peer="tank", text=incoming[-1])
        assert moving.communicate(timeout=PATIENCE_S)[0].startswith(b"Moved tank")
        pump.delivered()
        new.delivered()
        assert (new.received(), pump.received()) == (incoming, outgoing)
        new.run("verify")
        wait_until(
            lambda: [each.name for each in (tank.home / "keys").iterdir()] == ["node.key"], "its keys go"
        )
        assert not [each for each in (tank, pump, new) if "Traceback" in each.log()]


@pytest.mark.slow
def test_a_stolen_card_is_replaced_from_a_backup_and_bad_input_changes_nothing(
    running, tmp_path, monkeypatch
):
    tank, pump = running("tank", "pump")
    pump.join(tank)
    identity, file, cut = tmp_path / "tank.identity", tmp_path / "home.backup", tmp_path / "cut.backup"
    assert not tank.json("key", "offline", identity)["identity_here"]
    assert tank.json("backup", file)["size_bytes"] == file.stat().st_size
    assert {each.stat().st_mode & 0o777 for each in (identity, file)} == {0o600}
    assert "Stop it first" in tank.run("restore", file, status=1).stderr
    tank.kill()
    before = files_in(tank.home)
    assert "is in use" in tank.run("restore", file, status=1).stderr
    assert files_in(tank.home) == before

    with Node(tmp_path / "card") as card:
        cut.write_bytes(file.read_bytes()[:-21])
        assert "cut short" in card.run("restore", cut, status=1).stderr
        with monkeypatch.context() as patch:
            patch.setenv("HOLON_PASSPHRASE", "wrong")
            assert "not the passphrase" in card.run("restore", file, status=1).stderr
        assert not card.home.exists()
        assert [each["name"] for each in card.json("restore", file, "--new-node")["holons"]] == ["tank"]
        assert card.start().call("status")["holons"][0]["health"] == "held"
        assert card.json("recover", "--stolen", "--identity", identity)["warnings"] == []
        card.call("send", peer="pump", text="back")
        card.delivered()
        assert pump.received() == ["back"]
        tank.start()
        wait_until(lambda: tank.call("status")["holons"][0]["health"] == "held", "the thief's copy is held")
        assert not [each for each in (tank, pump, card) if "Traceback" in each.log()]
