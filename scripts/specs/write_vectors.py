"""Writes specs/vectors/: `uv run python -m scripts.specs.write_vectors`.

It does not import holon_protocol. Cases are built from the words of specs/, and each expectation is
stated here, so that a fault in the package cannot write itself into the vectors.
"""

import json
from pathlib import Path

from scripts.specs.vectors import bundles, evidence, history, identity, reach, rules, shapes, streams, wire

FOLDER = Path(__file__).parents[2] / "specs" / "vectors"


def files() -> dict[str, str]:
    suites = {
        "cbor": wire.cbor_cases(),
        "keys": identity.key_cases(),
        "seats": identity.seat_cases(),
        "cards": identity.card_cases(),
        "envelopes": wire.envelope_cases(),
        "frames": wire.frame_cases(),
        "bundles": bundles.bundle_cases(),
        "bundled": bundles.proof_cases(),
        "kinds": wire.kind_cases(),
        "tickets": identity.ticket_cases(),
        "machine-tickets": identity.machine_ticket_cases(),
        "shapes": shapes.shape_cases(),
        "ages": rules.age_cases(),
        "channels": rules.channel_cases(),
        "streams": streams.subscriber_cases(),
        "tasks": rules.task_cases(),
        "fingerprints": rules.fingerprint_cases(),
        "receipts": evidence.receipt_cases(),
        "answers": evidence.answer_cases(),
        "references": evidence.reference_cases(),
        "records": reach.record_cases(),
        "parcels": reach.parcel_cases(),
        "history": history.history_cases(),
        "checkpoints": history.checkpoint_cases(),
        "transcripts": history.transcript_cases(),
    }
    return {
        f"{name}.json": json.dumps([{"name": ""} | case for case in cases], indent=1, default=bytes.hex)
        + "\n"
        for name, cases in suites.items()
    }


if __name__ == "__main__":
    for file_name, file_text in files().items():
        (FOLDER / file_name).write_text(file_text)
