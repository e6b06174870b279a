"""An error's next step, as somebody at the page reads it."""

import pytest

from holon_node.dashboard.advice import for_the_page
from tests.node.dashboard.visitors import visitor

ROLES = ("view", "operate", "own")


class Login:
    def __init__(self, role):
        self.has = lambda needed: ROLES.index(role) >= ROLES.index(needed)


@pytest.mark.parametrize(
    ("role", "advice", "shown"),
    [
        ("view", "See `holon-node outputs`. Check its power.", "See the Overview. Check its power."),
        ("view", "`holon-node peers --all` lists them.", "The Network page lists them."),
        ("operate", "Run `holon-node output vent off` first.", "Switch vent off on the Overview first."),
        ("operate", "Mend it, and run `holon-node stop-all` again.", "Mend it, and press Stop all again."),
        ("own", "`holon-node arm` lets it switch.", "Arming on the Overview lets it switch."),
        ("operate", "`holon-node arm` lets it switch.", "Ask the node's owner."),
        ("operate", "Wait. Run `holon-node repair`. Or `holon-node verify`.", "Wait. Ask the node's owner."),
        ("view", "See `holon-node sensors --scan`.", "Ask the node's owner."),
        ("operate", "Give a later --deadline.", "Give a later “deadline”."),
        (
            "own",
            "Run `holon-node repair`.",
            "Run `holon-node repair`. Commands are typed in a terminal, on the node's machine.",
        ),
        ("view", "", ""),
    ],
)
def test_advice_names_the_page_where_the_page_can_do_it(role, advice, shown):
    assert for_the_page(advice, Login(role)) == shown


async def test_an_error_that_reaches_the_page_speaks_of_the_page(cluster):
    anna = await visitor(await cluster.machine(), "anna", "operate")
    error = (await anna.post("task.accept", id="0" * 8)).json()["error"]
    assert error["fix"].startswith("The Inbox lists them.")
