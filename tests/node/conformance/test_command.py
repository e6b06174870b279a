"""`holon-node conform` itself, in this process."""

import io
import json
import sys
import tempfile
from dataclasses import asdict
from functools import partial

import pytest
import trio

import holon_node
from holon_node.assembly import conformance
from holon_node.cli.app import app
from holon_node.conformance.checks import CHECKS
from holon_node.core.errors import HolonError
from tests.node.conformance.tampering import signs
from tests.node.conformance.trials import follow, tampered


def status_of(*words):
    with pytest.raises(SystemExit) as ended:
        app(["conform", *words])
    return ended.value.code


class Owner(io.StringIO):
    """Stands in for stderr, and follows each cue that is printed there."""

    def __init__(self, nursery, target):
        super().__init__()
        self._follow = partial(
            trio.lowlevel.current_trio_token().run_sync_soon, nursery.start_soon, follow, target
        )

    def write(self, text):
        if text.strip():
            self._follow(json.loads(text))
        return len(text)


@pytest.mark.slow
@pytest.mark.trio
async def test_our_node_passes_every_check_over_libp2p(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("HOLON_HOME", str(tmp_path / "none"))
    with tempfile.TemporaryDirectory() as home:  # tmp_path can be too long for the control socket
        async with holon_node.embed(home, listen="/ip4/127.0.0.1/tcp/0", mdns=False, web="off") as node:
            await node.new("tank")
            target = node.holon("tank")
            ticket = (await target.invite(allow="message,task")).ticket
            async with trio.open_nursery() as nursery:
                with monkeypatch.context() as patch:
                    patch.setattr(sys, "stderr", Owner(nursery, target))
                    words = (ticket[:40], ticket[40:], "--cues", "--json", "--timeout", "1m")
                    status = await trio.to_thread.run_sync(status_of, *words)
                nursery.cancel_scope.cancel()
            with pytest.raises(HolonError, match="already been used"):
                await trio.to_thread.run_sync(status_of, ticket, "--timeout", "1m")
    found = [each for rule in json.loads(capsys.readouterr().out)["rules"] for each in rule["checks"]]
    assert [each for each in found if each["outcome"] != "pass"] == []
    assert (status, len(found)) == (0, len(CHECKS))
    assert not (tmp_path / "none").exists()


async def test_a_failure_exits_1_and_the_targets_text_stays_text(cluster, capsys, monkeypatch):
    lie = {
        "fields": {"reason": "policy", "\x1b[2J\n": 1},
        "content": {"detail": "\x1b]0;x\x07\nCHAN-FIT pass"},
    }
    report = await tampered(cluster, **signs(lambda frame, wire: frame.kind == "channel.refusal", **lie))
    monkeypatch.setattr(conformance, "run_conformance", lambda *_: asdict(report))
    assert status_of("ticket") == 1
    printed = capsys.readouterr().out
    assert "VER-UNKNOWN failed\n  sent       an envelope of the kind conform.marker\n" in printed
    assert "\\x1b[2J\\n" in printed and "\\x1b]0;x\\x07\\nCHAN-FIT pass" in printed
    assert all(line.isprintable() for line in printed.split("\n"))


def test_a_timeout_out_of_range_is_wrong_usage():
    assert status_of("ticket", "--timeout", "1h") == 2
