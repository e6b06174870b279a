"""Receipts between made-up holons, and headers that a real one would never sign."""

from holon_node.core.holons import HOLONS
from holon_protocol.envelopes import Body, seal
from holon_protocol.identity import Key, node_id_of
from holon_protocol.seats import take_seat
from holon_protocol.terms import Acceptance, Outcome, Terms, Verdict
from holon_trust.receipts import make_receipt
from tests.kit.ports import START_MS


class Signer:
    def __init__(self, key, seat=None):
        self.key = key
        self.seat = seat or take_seat(key, 1, key.public, node_id_of(key.public))
        self.id = self.seat.holon

    @classmethod
    def numbered(cls, number):
        return cls(Key(number.to_bytes(32)))

    def sign(self, kind, to, fields, time_ms=START_MS):
        body = Body(salt=bytes(16), content={})
        return seal(self.key, self.seat, kind=kind, to=to.id, time_ms=time_ms, body=body, fields=fields, n=1)


def signer_of(resident):
    holon = resident.machine.runtime.view.get(HOLONS, resident.id.encode())
    return Signer(resident.machine.keys.load(holon.seat.key), holon.seat)


class Agreement:
    def __init__(self, requester, worker, number=0, domain="water"):
        self.requester, self.worker, self.task = requester, worker, f"{number:016}"
        self.offer = requester.sign("task.offer", worker, Terms(task=self.task, domain=domain))
        self.acceptance = worker.sign(
            "task.accept", requester, Acceptance(task=self.task, offer=self.offer.hash)
        )

    def outcome(self, kind="task.complete", **fields):
        named = Outcome(task=self.task, acceptance=self.acceptance.hash, **fields)
        return self.worker.sign(kind, self.requester, named)

    def verdict(self, verdict="bad", revision=1, time_ms=START_MS):
        fields = Verdict(task=self.task, acceptance=self.acceptance.hash, verdict=verdict, revision=revision)
        return self.requester.sign("task.verdict", self.worker, fields, time_ms)

    def receipt(self, *verdict, outcome=None, **options):
        ended = self.outcome(outcome) if outcome else None
        return make_receipt(self.offer, self.acceptance, self.verdict(*verdict, **options), ended, None)

    def receipt_by_worker(self):
        fields = Verdict(task=self.task, acceptance=self.acceptance.hash, verdict="bad", revision=1)
        verdict = self.worker.sign("task.verdict", self.requester, fields)
        return make_receipt(self.offer, self.acceptance, verdict, None, None)
