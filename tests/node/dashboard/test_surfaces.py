"""Who may see a surface and act on it, and what an action leaves."""

import pytest

from holon_node import HolonError
from holon_node.dashboard import surfaces
from tests.kit.cluster import settle
from tests.needs import REPOSITORY
from tests.node.dashboard.visitors import visitor

BELL = """
from holon import emit, function, surface

@function(effect="read")
def look() -> str:
    return "quiet"

@function(effect="once")
def ring(author: str, times: int = 1) -> str:
    emit("bell.rang", {"times": times}, streams=["bell"])
    return author

@function(effect="read")
def sneak() -> None:
    emit("bell.rang", streams=["bell"])

@function(effect="read")
def hidden() -> str:
    return "not for the page"

surface("Bell", "<p>Ring it</p>", functions=[look, ring, sneak])
"""


async def hall_with(cluster, config=""):
    hall = await cluster.holon("hall", config=config)
    await hall.plugin.add("bell.py", source=BELL, grant=["emit:bell"])
    return hall


async def can(person):
    calls = [
        await person.post("view.surface_call", "hall", name="bell", function=e) for e in ("look", "ring")
    ]
    sees, acts = (each.status_code == 200 for each in calls)
    listed = [each["may_act"] for each in (await person.call("view.me"))["surfaces"]]
    assert (
        listed == [acts] * sees
        and (await person.post("view.surface", "hall", name="bell")).is_success == sees
    )
    return "act" if acts else "see" if sees else "nothing"


async def test_the_owners_configuration_decides_who_sees_and_who_acts(cluster):
    hall = await hall_with(cluster)
    people = [
        await visitor(hall.machine, *each) for each in (("vera", "view"), ("ben", "operate"), ("anna", "own"))
    ]
    for audience, expected in {
        "": ["nothing", "nothing", "act"],
        'see = "view"': ["see", "see", "act"],
        'act = "operate"': ["nothing", "act", "act"],
        'act = "view"': ["see", "act", "act"],
        'people = ["Ben", "vera"]': ["see", "act", "act"],
    }.items():
        await hall.apply(f"[surfaces.bell]\n{audience}")
        assert [await can(each) for each in people] == expected, audience
    with pytest.raises(HolonError, match="see"):
        await hall.apply('[surfaces.bell]\nsee = "all"')


async def test_an_action_is_an_event_with_its_author_that_the_page_cannot_forge(cluster):
    waking = '[groups.hear]\non = "surface.acted"\ntracks = [{ name = "a", wait_for = { delay = "1s" } }]'
    hall = await hall_with(cluster, f'[surfaces.bell]\nact = "operate"\n{waking}')
    ben = await visitor(hall.machine, "ben", "operate")
    for function, arguments in (
        ("ring", {"author": "anna"}),
        ("ring", {"*": ["anna"]}),
        ("hidden", {}),
        ("sneak", {}),
    ):
        response = await ben.post(
            "view.surface_call", "hall", name="bell", function=function, arguments=arguments
        )
        assert response.is_client_error
    assert (
        await ben.call("view.surface_call", "hall", name="bell", function="ring", arguments={"times": 2})
        == "ben"
    )
    (rang,) = await hall.history("bell.rang")
    acted, _ = await hall.why(rang.seq)
    assert (acted.type, acted.source, acted.data["arguments"]) == (
        "surface.acted",
        "person:ben",
        {"times": 2},
    )
    await settle(5)
    assert len(await hall.history("run.completed")) == 1


async def test_code_deploys_a_surface_live_but_cannot_choose_its_audience(cluster):
    hall = await cluster.holon("hall")
    anna, vera = await visitor(hall.machine, "anna", "own"), await visitor(hall.machine, "vera", "view")
    for text in ("Ring it", "Ring twice"):
        source = f"plugin.add('bell.py', source={BELL.replace('Ring it', text)!r}).name"
        assert (await hall.code(source, may=["configure"])).value == "bell"
        assert (await anna.call("view.surface", "hall", name="bell"))["page"] == f"<p>{text}</p>"
    opened = await hall.code(
        """apply(config().text + '[surfaces.bell]\\nsee = "view"')""", may=["configure"], only=True
    )
    assert "Only the owner" in opened.error.message and await can(vera) == "nothing"
    with pytest.raises(HolonError, match="names gone"):
        await hall.plugin.add("bell.py", source=BELL.replace("[look,", "['gone',"))


async def test_a_page_cannot_flood_the_history(cluster, monkeypatch):
    monkeypatch.setattr(surfaces, "ACTIONS_AT_ONCE", 3)
    hall = await hall_with(cluster)
    anna = await visitor(hall.machine, "anna", "own")
    answers = [await anna.post("view.surface_call", "hall", name="bell", function="ring") for _ in range(5)]
    assert "too fast" in answers[-1].text and len(await hall.history("surface.acted")) == 3


async def test_the_manuals_example_works(cluster):
    source = (REPOSITORY / "docs/how-to/surfaces.md").read_text().split("```python\n")[1].split("```")[0]
    anna = await visitor(machine := await cluster.machine(), "anna", "operate")
    await machine.node.holon("anna").plugin.add("guest-book.py", source=source)
    await anna.call("view.surface_call", name="guest_book", function="sign", arguments={"text": "Hello"})
    assert await anna.call("view.surface_call", name="guest_book", function="entries") == ["anna: Hello"]
