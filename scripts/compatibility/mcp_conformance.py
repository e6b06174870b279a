"""Runs the official MCP conformance suite against the server of `holon-node mcp`. It needs Node.js 22.

    uv run python -m scripts.compatibility.mcp_conformance

The suite reaches servers only over HTTP, so this serves the same server object on loopback, with a real node
behind it. The suite was written for SDKs: most of its scenarios call fixture tools by name, or use a
capability that we do not declare. Those are counted apart, and any other failure makes this exit 1.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import aclosing
from functools import partial
from pathlib import Path

import hypercorn
import hypercorn.trio
import trio

import holon_node
from holon_node.api.mcp_server.server import HolonServer
from holon_node.api.node_addresses import address_of
from holon_node.api.socket_transport import OverSocket

SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"
REVISIONS = ("2025-11-25", "2026-07-28")
GRANTS = "peers find skill.list trust send task events attachment.read status doctor sensors observe"
SCHEMA = {"type": "object", "properties": {"litres": {"type": "integer", "description": "How much"}}}

NOT_APPLICABLE = {
    "need the suite's fixture tools": (
        "tools-call-.*|elicitation-.*|input-required-result-(?!unsupported-methods).*|json-schema-2020-12"
        "|http-custom-header-server-validation|server-sse-polling"
    ),
    "test a capability that we do not declare": (
        "(prompts|resources|completion|logging|tasks)-.*|sep-2164-resource-not-found"
    ),
}
# Within scenarios that do apply. The first five call fixture tools, and the rest list prompts or resources.
CHECKS_NOT_APPLICABLE = {
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-server-no-log-without-loglevel",
    "sep-2575-server-sends-tools-list-changed-on-subscription",
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
}


async def run_suite(url: str, revision: str, results: Path) -> None:
    command = ["npx", "--yes", SUITE, "server", "--url", url, "--requirements", revision, "-o", str(results)]
    done = await trio.run_process(command, check=False, capture_stdout=True, stderr=subprocess.STDOUT)
    if not await trio.Path(results).exists():
        sys.exit(f"The suite did not run:\n{done.stdout.decode()[-1000:]}")


async def main(folder: Path) -> None:
    home = folder / "home"
    async with holon_node.embed(home, listen=["/ip4/127.0.0.1/tcp/0"], mdns=False, web="off") as node:
        anna, tank = [node.holon((await node.new(name)).id) for name in ("anna", "tank")]
        await tank.skill.set("water", "Fills a can", input_schema=SCHEMA)
        await anna.join((await tank.invite(allow=["task"])).ticket)
        token = (await anna.token.new("suite", may=GRANTS.split())).token
        async with aclosing(OverSocket(address_of(home), token)) as transport, trio.open_nursery() as nursery:
            config = hypercorn.Config.from_mapping(bind=["127.0.0.1:0"], errorlog=None)
            app = HolonServer(transport).streamable_http_app()
            [address] = await nursery.start(partial(hypercorn.trio.serve, app, config))
            for revision in REVISIONS:
                await run_suite(f"{address}/mcp", revision, folder / revision)
            nursery.cancel_scope.cancel()


def judge(results: Path) -> bool:
    """Prints one revision's counts, and says whether all that applies has passed."""
    scenarios: dict[str, list[str]] = {}
    checks: Counter[str] = Counter()
    for file in sorted(results.glob("*/checks.json")):
        name = re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", file.parent.name)
        why = next((why for why, names in NOT_APPLICABLE.items() if re.fullmatch(names, name)), "apply")
        scenarios.setdefault(why, []).append(name)
        for check in json.loads(file.read_text()):
            # Whatever the scenario, each message of ours must fit the protocol's schema.
            if why != "apply" and (check["id"], check["status"]) != ("wire-schema-valid", "FAILURE"):
                continue
            status = "not applicable" if check["id"] in CHECKS_NOT_APPLICABLE else check["status"].lower()
            checks[status] += 1
            if status in ("failure", "warning"):
                print(f"{status}: {name}, {check['id']}: {check.get('errorMessage')}")
    print(f"{results.name}: checks {dict(checks)}")
    for why, names in scenarios.items():
        print(f"  {len(names)} scenarios {why}: {', '.join(names)}")
    return checks["success"] > 0 and not checks["failure"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        trio.run(main, Path(scratch))
        verdicts = [judge(Path(scratch) / revision) for revision in REVISIONS]
    sys.exit(not all(verdicts))
