"""Compares an idle node's memory with that of an earlier commit, to show what unused features cost.

    uv run python -m scripts.benchmarks.idle_memory [COMMIT]

Both run on this environment's libraries, on loopback, with one holon. It needs Linux and git.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from scripts.benchmarks.support.processes import ENVIRONMENT, Node, wait_until
from scripts.benchmarks.support.results import SETTLE_S, Row, say_load

BEFORE_GATEWAYS = "f774c17"
REPOSITORY = Path(__file__).parents[2]

_PACKAGES = ("node", "plugins", "protocol", "trust")


@contextmanager
def node_of(source: Path, home: Path) -> Iterator[Node]:
    environment = ENVIRONMENT | {"PYTHONPATH": ":".join(str(source / each) for each in _PACKAGES)}
    command = [sys.executable, "-P", "-m", "holon_node", "--home", str(home)]
    subprocess.run([*command, "new", "idle"], env=environment, check=True, capture_output=True)
    run = [*command, "run", "--listen", "/ip4/127.0.0.1/tcp/0", "--no-mdns"]
    with (
        home.with_suffix(".log").open("wb") as log,
        subprocess.Popen(run, stderr=log, env=environment) as process,
    ):
        try:
            node = Node(home, process)
            wait_until(node.is_ready, 0.1)
            yield node
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commit", nargs="?", default=BEFORE_GATEWAYS)
    parser.add_argument("--nodes", type=int, default=3, help="of each version")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="holon-benchmark-") as name, ExitStack() as stack:
        folder = Path(name)
        archive = subprocess.check_output(["git", "-C", REPOSITORY, "archive", given.commit, *_PACKAGES])
        subprocess.run(["tar", "--extract", "--directory", folder], input=archive, check=True)
        sources = {"this checkout": REPOSITORY, given.commit: folder}
        # Compiling takes memory, so no node that is measured may have to.
        compile_all = [sys.executable, "-m", "compileall", "-q"]
        subprocess.run(
            [*compile_all, *(source / each for source in sources.values() for each in _PACKAGES)],
            env=ENVIRONMENT,
            check=True,
        )
        nodes = {
            label: [
                stack.enter_context(node_of(source, folder / f"home-{side}-{each}"))
                for each in range(given.nodes)
            ]
            for side, (label, source) in enumerate(sources.items())
        }
        time.sleep(SETTLE_S)
        now, before = (
            Row(f"idle RssAnon: {label}", [each.memory_mb("RssAnon") for each in running], "MB")
            for label, running in nodes.items()
        )
    print(now, before, sep="\n")
    print(f"difference: {now.median - before.median:+.2f} MB")
    print(Row(f"this checkout / {given.commit}", [now.median / before.median], "times", at_most=1))
    say_load()


if __name__ == "__main__":
    main()
