"""Bugs to plant on purpose. No vector shows any of them, so only a mutation can."""

import math
import re
from types import SimpleNamespace

from holon_protocol import bundles, encoding, tickets
from holon_trust import receipts


def anybodys_cancel(patch):
    check = receipts._check_between
    patch(receipts, "_check_between", lambda *given: given[-1] == "cancel" or check(*given))


def infinite_floats(patch):
    patch(encoding, "math", SimpleNamespace(isfinite=lambda value: not math.isnan(value)))


def digits_for_decoration(patch):
    patch(tickets, "_DECORATION", re.compile(tickets._DECORATION.pattern.replace(".-]", ".-0]|-")))


def no_times_in_1970(patch):
    built = bundles._built

    def carelessly(bundle, last, first):
        earlier = tuple(
            each if each.time > 2**34 else each.changed(time=last.time) for each in bundle.earlier
        )
        return built(bundle.changed(earlier=earlier), last, first)

    patch(bundles, "_built", carelessly)


# Each with the target that should find it.
PLANTS = {
    "anybodys-cancel": ("receipt", anybodys_cancel),
    "no-times-in-1970": ("bundle", no_times_in_1970),
    "infinite-floats": ("frame", infinite_floats),
    "loose-ticket-text": ("ticket", digits_for_decoration),
}
