"""What metrics add to the node."""

from functools import partial
from typing import Any

from holon_node.core.features import Feature
from holon_node.core.runtime import Runtime


def _exporter(runtime: Runtime) -> Any:
    from holon_node.gateways.metrics.exporter import answer

    return partial(answer, runtime)


METRICS = Feature(routes={"/metrics": _exporter}, token_grants={"metrics": None})
