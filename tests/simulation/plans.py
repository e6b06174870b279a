"""What a seed's run is made of. Each seed leaves out a different half, so that no fault hides another."""

import random
from dataclasses import dataclass, replace

# With how often each is picked, if the seed has it at all.
WORK = {
    "send": 4,
    "send_many": 0.8,
    "send_together": 0.6,
    "offer": 3,
    "act_on_task": 4,
    "connect": 0.7,
    "disconnect": 0.4,
    "allow": 0.6,
    "change_key": 0.4,
    "move": 0.7,
    "switch": 4,
    "wake": 3,
    "order": 4,
    "publish": 6,
    "mail": 2,
}
FAULTS = {
    "lose": 1,
    "delay": 1,
    "reset": 1,
    "partition": 1,
    "kill": 0.7,
    "crash_at_commit": 2,
    "stop": 0.4,
    "fill_disk": 1,
    "jump_clock": 1,
    "restore": 3,
    "lie": 2,
    "trouble_device": 1.5,
    "downgrade": 1,
}
_LATENCIES_S, _FLUSHES_S = (0.001, 0.02, 0.2), (0, 0.01, 0.1)
LONG_EVERY = 25
PUMPS_EVERY = 199  # such a seed costs as much as ten others. A prime, so that few are also long

# The share of seeds that have it, where that is not a half. What costs much is rarer.
_SHARES = {
    **{"send": 0.8, "offer": 0.6, "connect": 1, "act_on_task": 1, "move": 0.2, "switch": 0.2},
    **{"wake": 0.1, "order": 0.17, "publish": 0.17, "mail": 0.1},
    **{"restore": 0.4, "lie": 0.25, "trouble_device": 0.7, "downgrade": 0.3},
}


@dataclass(frozen=True)
class Plan:
    holons: int
    machines: int
    steps: int
    pace_s: float  # the longest pause between two steps
    latency_s: float
    flush_s: float
    work: dict[str, float]
    faults: dict[str, float]
    fault_share: float
    permissions: str
    is_followed: bool  # a program reads each history as it grows
    is_pumps: bool  # it plays the waterworks, which have work and faults of their own

    def has(self, names):
        if self.is_pumps:
            return set(names) <= {"pumps"}
        return set(names) <= {*self.work, *self.faults, *["follow"] * self.is_followed}

    @property
    def hop_s(self):
        """About the time for a command to be stored, sent, stored there and acknowledged."""
        return 4 * (self.latency_s + self.flush_s) + 0.05


def for_pumps(plan, seed):
    """Drawn apart, so that a change to WORK or FAULTS leaves these costly seeds as they were."""
    chance = random.Random(f"pumps 5141 {seed}")
    return replace(plan, latency_s=chance.choice(_LATENCIES_S), flush_s=chance.choice(_FLUSHES_S))


def plan_of(seed):
    chance = random.Random(f"plan {seed}")

    def some(table):
        kept = [name for name in table if chance.random() < _SHARES.get(name, 0.5)]
        return {name: round(table[name] * chance.uniform(0.5, 2), 2) for name in kept}

    work = some(WORK)
    faults = some(FAULTS)
    if "offer" not in work:
        del work["act_on_task"]
        work.setdefault("send", WORK["send"])
    if "switch" not in work:
        faults.pop("trouble_device", None)
    streams = ",stream:log,stream:readings" * ("publish" in work)
    holons = chance.choice([2, 2, 2, 3])
    return Plan(
        holons=holons,
        machines=chance.choice([2, holons]),
        steps=chance.randint(12, 24) * (4 if seed % LONG_EVERY == 0 else 1),
        pace_s=chance.choice([8, 20] if "switch" in work else [0.3, 3, 8]),
        latency_s=chance.choice(_LATENCIES_S),
        flush_s=chance.choice(_FLUSHES_S),
        work=work,
        faults=faults or {"crash_at_commit": 1},
        fault_share=chance.uniform(0.15, 0.4),
        permissions=chance.choice(["message,task", "message,task,evidence"]) + streams,
        is_followed=chance.random() < 0.4,
        is_pumps=seed % PUMPS_EVERY == 0,
    )
