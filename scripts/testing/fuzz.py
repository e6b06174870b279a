"""Fuzzes the parsers of strangers' bytes with atheris, against a second reading of the specification.

    uv run --group fuzz python -m scripts.testing.fuzz [TARGET]... [--seconds 120]

Each target gets that much CPU time, in turn. An input that fails is written to the current folder, and
`--replay FILE TARGET` runs it again. `--plant` shows that a bug which no vector catches is found.
"""

import argparse
import ast
import os
import random
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

try:
    import atheris
except ImportError:
    sys.exit("This needs atheris, on x86-64 Linux: `uv run --group fuzz python -m scripts.testing.fuzz`.")

LONGEST = 32 * 1024


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="by default, each")
    parser.add_argument("--seconds", type=float, default=120, help="of CPU, for each target")
    parser.add_argument("--runs", type=int, help="end after so many inputs instead")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--together", action="store_true", help="in one process, which shares the time")
    parser.add_argument("--plant", metavar="BUG", help="one of tests/fuzzing/plants.py")
    parser.add_argument("--replay", type=Path, metavar="FILE")
    return parser.parse_args()


def raising_lines(path: str) -> set[int]:
    raises = (each for each in ast.walk(ast.parse(Path(path).read_text())) if isinstance(each, ast.Raise))
    return {each.lineno for each in raises if ast.unparse(each).startswith("raise Invalid(")}


class Campaign:
    """libFuzzer's input is one byte, which picks the target, and then that target's input."""

    def __init__(self, arguments: argparse.Namespace, targets: dict, invalid: type[Exception]) -> None:
        self.arguments, self.invalid = arguments, invalid
        self.corpus = tempfile.TemporaryDirectory()
        self.targets = list(targets.items())
        self.outcomes: Counter[str] = Counter()
        self.refusals: set[tuple[str, int]] = set()
        self.started_s = time.process_time()

    def start(self) -> None:
        for index, (name, target) in enumerate(self.targets):
            for number, seed in enumerate(target.seeds):
                Path(self.corpus.name, f"{name}-{number}").write_bytes(bytes([index]) + seed)
        flags = [f"-seed={self.arguments.seed}", f"-max_len={LONGEST}", "-len_control=0", "-reload=0"]
        command = [sys.argv[0], *flags, "-timeout=60", self.corpus.name]
        atheris.Setup(command, self.run, custom_mutator=self.mutate, custom_crossover=self.cross)
        atheris.Fuzz()

    def mutate(self, data: bytes, most: int, seed: int) -> bytes:
        data, chance = data or b"\0", random.Random(seed)
        _, target = self.targets[data[0] % len(self.targets)]
        if len(data) > 1 and chance.random() < 0.1:
            return data[:1] + atheris.Mutate(data[1:], most - 1)
        # The corpus fills with what is refused early, so go back to a seed now and then.
        start = chance.choice(target.seeds) if chance.random() < 0.3 else data[1:]
        changed = target.mutate(start, chance)
        return (data[:1] + changed)[:most]

    def cross(self, first: bytes, second: bytes, most: int, seed: int) -> bytes:
        return self.mutate(first, most, seed)

    def run(self, data: bytes) -> None:
        name, target = self.targets[(data or b"\0")[0] % len(self.targets)]
        try:
            target.check(data[1:])
            self.outcomes["accepted"] += 1
        except self.invalid as error:
            self.outcomes["forged" if error.reason in ("forged", "checksum") else "refused"] += 1
            *_, (frame, line) = traceback.walk_tb(error.__traceback__)
            self.refusals.add((frame.f_code.co_filename, line))
        except Exception:
            traceback.print_exc()
            Path(found := f"fuzz-{name}.bin").write_bytes(data[1:])
            self.end(1, f"{name} fails after {self.outcomes.total():,} inputs, on the one in {found}")
        runs, spent_s = self.outcomes.total(), time.process_time() - self.started_s
        if runs >= self.arguments.runs if self.arguments.runs else spent_s >= self.arguments.seconds:
            self.end(0, self.summary(spent_s))

    def summary(self, spent_s: float) -> str:
        runs = self.outcomes.total()
        lines = {(path, line) for path, _ in self.refusals for line in raising_lines(path)}
        missed = " ".join(f"{Path(path).name}:{line}" for path, line in sorted(lines - self.refusals))
        return (
            f"{', '.join(name for name, _ in self.targets)}: {runs:,} inputs in {spent_s:.0f} s of CPU. "
            f"{self.outcomes['accepted'] / runs:.0%} accepted, {self.outcomes['forged'] / runs:.0%} forged. "
            f"{len(self.refusals)} checks refused one. In their files, these never did: {missed}"
        )

    def end(self, status: int, words: str) -> None:
        print(words, flush=True)
        self.corpus.cleanup()
        os._exit(status)  # libFuzzer never returns


def run_in_turn(names: list[str], arguments: argparse.Namespace) -> int:
    """libFuzzer runs once in a process."""
    options = [f"--{key}={value}" for key in ("seconds", "runs", "seed") if (value := vars(arguments)[key])]
    statuses = [
        subprocess.call([sys.executable, "-m", "scripts.testing.fuzz", name, *options]) for name in names
    ]
    return int(any(statuses))


def main() -> None:
    arguments = read_arguments()
    with atheris.instrument_imports(include=["holon_protocol", "holon_trust"]):
        from holon_protocol.errors import Invalid
        from tests.fuzzing.plants import PLANTS
        from tests.fuzzing.targets import TARGETS, Gate
    for step in (Gate._read_header, Gate._read_body):  # noqa: SLF001
        atheris.instrument_func(step)

    if arguments.plant is not None:
        if arguments.plant not in PLANTS:
            sys.exit(f"The bugs are: {', '.join(PLANTS)}.")
        name, plant = PLANTS[arguments.plant]
        plant(setattr)
        arguments.targets = [name]
    names = arguments.targets or list(TARGETS)
    if not set(names) <= TARGETS.keys():
        sys.exit(f"The targets are: {', '.join(TARGETS)}.")
    if arguments.replay is not None:
        try:
            TARGETS[names[0]].check(arguments.replay.read_bytes())
            print("It is rightly accepted.")
        except Invalid as error:
            print(f"It is rightly refused: {error}")
        return
    if len(names) > 1 and not arguments.together:
        sys.exit(run_in_turn(names, arguments))
    Campaign(arguments, {name: TARGETS[name] for name in names}, Invalid).start()


if __name__ == "__main__":
    main()
