"""The JavaScript peer against the vectors."""

import json
import subprocess
from pathlib import Path

import cbor2
import pytest

from tests.interop.parties import PATIENCE, Json

VECTORS = Path(__file__).parents[2] / "specs" / "vectors"

VECTOR_FILES = """
    ages bundled bundles cards cbor channels checkpoints envelopes fingerprints frames history keys kinds
    machine-tickets parcels receipts records seats shapes streams tasks tickets transcripts
"""
KINDS_IN_SCOPE = ("channel.", "connection.", "message", "task.", "stream.", "sensors.")
FRAMES_IN_SCOPE = ("hello", "ping", "pong", "envelope", "find", "found")


def is_outside_the_core(name: str, case: Json) -> bool:
    if name == "frames":
        frame_type = cbor2.loads(bytes.fromhex(case["hex"]))["t"]
        return isinstance(frame_type, str) and frame_type not in FRAMES_IN_SCOPE
    return name == "kinds" and not case["kind"].startswith(KINDS_IN_SCOPE)


@pytest.mark.parametrize("name", VECTOR_FILES.split())
def test_the_spec_alone_gives_what_each_vector_expects(bundles: Path, name: str) -> None:
    path = VECTORS / f"{name}.json"
    cases = json.loads(path.read_text(encoding="utf-8"))
    printed = subprocess.check_output(["node", bundles / "vectors.js", path], text=True, timeout=PATIENCE)
    assert cases
    for case, found in zip(cases, map(json.loads, printed.splitlines()), strict=True):
        if found.get("unknown"):
            assert is_outside_the_core(name, case), case["name"]
            continue
        if "steps" in case:
            case["steps"] = [{"state": step["state"], "refused": step["refused"]} for step in case["steps"]]
        assert found, case["name"]
        assert found == {key: case[key] for key in found}, case["name"]
