"""The History's lines, and searching them."""

from datetime import timedelta

import pytest

from holon_node.assembly.features import FEATURES
from holon_node.core.features import Features
from holon_node.dashboard import sentences
from holon_node.dashboard.views import history
from holon_protocol.tickets import BackupTicket, write_backup_ticket
from tests.kit.cluster import settle
from tests.node.dashboard.visitors import visitor
from tests.node.devices.setups import armed

NAP = """
[groups.nap]
on = "bed.tired"
tracks = [
  { name = "doze", wait_for = { event = "bed.woken" }, timeout = "5s", on_failure = "rise" },
  { name = "rise", wait_for = { delay = "1s" } },
]
"""


async def lines(person, holon="bed", **wanted):
    page = await person.call("view.history", holon, **wanted)
    return [(each["headline"], each["said"], each["author"]) for each in page["events"]]


async def headlines(person, holon="bed", **wanted):
    return [headline for headline, _, _ in await lines(person, holon, **wanted)]


async def test_the_history_pages_backwards_and_misses_nothing(cluster, monkeypatch):
    monkeypatch.setattr(history, "SHOWN", 4)
    monkeypatch.setattr(history, "EXAMINED", 5)
    monkeypatch.setattr(history, "_IN_A_TURN", 2)
    bed = await cluster.holon("bed")
    anna = await visitor(bed.machine, "anna", "own")
    for number in range(30):
        await bed.emit(
            "bed.noted", {"text": "dry" if number % 7 else "wet"}, streams=["notes"] * (number % 2)
        )
    noted = (await bed.history("bed.noted"))[::-1]
    for wanted, expected in (
        ({"type": "bed.*"}, noted),
        ({"stream": "notes"}, [each for each in noted if each.streams]),
        ({"words": "WET"}, [each for each in noted if each.data["text"] == "wet"]),
        ({"after": noted[11].seq}, noted[:11]),
    ):
        pages = [await anna.call("view.history", "bed", **wanted)]
        while pages[-1]["before"]:
            pages.append(await anna.call("view.history", "bed", **wanted, before=pages[-1]["before"]))
        assert [each["seq"] for page in pages for each in page["events"]] == [each.seq for each in expected]
        assert len(pages) >= len(expected) / 4 and ("words" not in wanted or len(pages) >= 30 / 5)


async def test_every_line_is_found_by_its_own_words_and_names_who_acted(cluster):
    bed, _ = await armed(cluster)
    ben = await visitor(bed.machine, "ben", "operate")
    await ben.call("outputs.on", "bed", name="valve", seconds="1,5 min")
    await settle(4)
    await ben.call("outputs.off", "bed", name="valve", seconds="1h")
    await ben.call("outputs.auto", "bed", name="valve")
    await bed.emit("bed.noted", {"text": "Die Gießkanne faßt 4.5 l, café"})
    await settle(60)
    assert await lines(ben, stream="outputs", words="by ben") == [
        ("Valve went back to automatic", "", "ben"),
        ("Valve was taken over by hand for 1 h", "", "ben"),
        ("Valve returned to rest after 4 s", "", "ben"),
        ("Valve switched on for 1 min 30 s", "", "ben"),
    ]
    for line in await lines(ben):
        assert line in await lines(ben, words=f"{line[0]} {line[1]}")
    for typed in ("switched on", " Switched  ON ", "“valve switched”", "on switched."):
        assert await headlines(ben, words=typed) == ["Valve switched on for 1 min 30 s"]
    assert await headlines(ben, words="GIESSKANNE cafe 4,5") == ["Bed noted"]
    for typed in ('"switched valve"', "returned on", ".* (", "seconds"):
        assert await headlines(ben, words=typed) == []


async def test_a_line_is_a_summary_in_the_pages_words(cluster):
    bed, _ = await armed(cluster, more='max_on = "1m"' + NAP)
    anna, vera = await visitor(bed.machine, "anna", "own"), await visitor(bed.machine, "vera", "view")
    await bed.apply((await bed.config()).text.replace("1m", "2m"))
    assert (await lines(anna))[0][:2] == (
        "The configuration was changed",
        "outputs.valve.max_on from 1m to 2m",
    )
    assert (await lines(vera))[0][:2] == ("The configuration was changed", "")
    await bed.emit("bed.wrote", {"text": "# On frost\n\n" + "It bites. " * 999})
    await bed.emit("bed.counted", {"snails": 3, "rows": [[]] * 100_000})
    await bed.emit("bed.tired")
    await settle(10)
    assert (await lines(anna, type="bed.wrote"))[0][1] == "On frost …"
    assert len((await anna.post("view.history", "bed")).content) < 20_000
    for person in (anna, vera):
        assert await lines(person, type="run.track_failed") == [
            ("The group nap stopped waiting at doze", "", None)
        ]
        assert await lines(person, type="run.track_failed", routine=False) == []
    await bed.machine.node.stop_all()
    assert not any("`" in each for line in await lines(anna) for each in line[:2])


async def test_an_offer_that_a_node_refused_was_not_turned_down(cluster):
    alder, _ = await cluster.pair(allow="message")
    await alder.task.offer("birch", "Dig", domain="work")
    await settle()
    vera = await visitor(alder.machine, "vera", "view")
    assert await headlines(vera, "alder", type="task.rejected") == ["The node of birch refused the offer"]


async def test_the_history_jumps_to_a_time(cluster):
    bed = await cluster.holon("bed")
    vera = await visitor(bed.machine, "vera", "view")
    for number in range(9):
        await settle(100)
        await bed.emit("bed.noted", {"text": str(number)})
    for number, event in enumerate(await bed.history("bed.noted")):
        until = (event.time + timedelta(seconds=50)).isoformat()
        assert [each[1] for each in await lines(vera, type="bed.noted", until=until)] == [
            str(each) for each in range(number, -1, -1)
        ]
    assert await lines(vera, until="1999-01-01T00:00:00+01:00") == []


@pytest.mark.parametrize("wanted", [{}, {"words": "wet"}, {"stream": "notes"}])
async def test_the_history_pages_forwards_and_misses_nothing(cluster, monkeypatch, wanted):
    monkeypatch.setattr(history, "SHOWN", 3)
    bed = await cluster.holon("bed")
    vera = await visitor(bed.machine, "vera", "view")
    for number in range(30):
        await bed.emit("bed.noted", {"text": "dry" if number % 4 else "wet"}, streams=["notes"])
    pages = [await vera.call("view.history", "bed", **wanted, until="1999-01-01T00:00:00Z")]
    while pages[-1]["start"] <= pages[-1]["newest"]:
        later = await vera.call("view.history_later", "bed", **wanted, start=pages[-1]["start"])
        pages.append(await vera.call("view.history", "bed", **wanted, before=later["before"]))
    monkeypatch.setattr(history, "SHOWN", 99)
    every = [each["seq"] for each in (await vera.call("view.history", "bed", **wanted))["events"]]
    assert {each["seq"] for page in pages for each in page["events"]} == set(every)
    assert 3 < len(pages) <= len(every) / 3 + 2


async def test_an_act_on_a_persons_holon_is_named_as_far_as_that_is_known(cluster):
    bed = await cluster.holon("bed")
    anna, olga = await visitor(bed.machine, "anna", "own"), await visitor(bed.machine, "olga", "own")
    await anna.call("emit", "anna", type="day.noted", data={"person": "olga"})
    await olga.call("emit", "anna", type="day.noted")
    await bed.emit("day.noted", {"person": "olga"})

    async def acted(holon, words=""):
        page = await anna.call("view.history", holon, type="day.noted", words=words)
        return [each["acted"] for each in page["events"]]

    assert await acted("anna") == ["by olga", "as anna"] and await acted("bed") == [""]
    assert await acted("anna", "by anna") == await acted("anna", "as anna") == ["as anna"]
    assert (
        await (await visitor(bed.machine, "ben", "operate")).post("view.history_later", "anna")
    ).status_code == 403


async def test_a_setting_goes_by_its_label_for_those_who_see_the_controls(cluster):
    bed = await cluster.holon("bed", config='[settings]\ndry = 3\n[controls]\ndry.label = "Water below"')
    await bed.set("dry", 4)
    for role, name in (("operate", "“Water below”"), ("view", "dry")):
        person = await visitor(bed.machine, role, role)
        assert await headlines(person, type="config.set") == [f"{name} was changed from 3 to 4."]


async def test_no_kind_of_secret_can_be_found_by_a_viewer(cluster):
    bed = await cluster.holon("bed")
    vera, node = await visitor(bed.machine, "vera", "view"), bed.machine.node
    backup = BackupTicket(node=bed.machine.runtime.node, addresses=(), secret=bytes(range(16)))
    for secret in (
        (await bed.invite()).ticket,
        (await node.parts.invite()).ticket,
        (await node.move.here()).ticket,
        write_backup_ticket(backup),
        (await bed.token.new("app", ["send"])).token,
        (await node.web.link("vera", role="view")).url,
    ):
        await bed.emit("note.made", {"text": f"Use {secret}, please"})
        assert await lines(vera, words=secret[-24:]) == []
        story = await vera.post("view.story", "bed", seq=(await bed.history("note.made"))[-1].seq)
        assert "Use " in story.text and secret[-24:] not in story.text and secret[30:50] not in story.text
    assert len(await lines(vera, words="please")) == 6


async def test_no_piece_of_a_ticket_is_left_where_a_line_is_cut(cluster):
    bed = await cluster.holon("bed")
    vera, ticket = await visitor(bed.machine, "vera", "view"), (await bed.invite()).ticket
    await bed.emit("bed.noted", {"text": "x" * 260 + f" {ticket}"})
    await bed.emit("bed.noted", {"text": f"{ticket[:40]}\n\n{ticket[40:]}"})
    assert [said[-10:] for _, said, _ in await lines(vera, type="bed.noted")] == ["[a ticket]"] * 2
    assert await lines(vera, words=ticket[20:30]) == []


def test_every_declared_type_has_words_whatever_its_data_lacks_or_holds():
    formats = {**sentences.FORMATS, "verb": str}
    for each in Features(FEATURES).event_types.values():
        assert "`" not in each.sentence and (each.sentence or "`" not in each.meaning), each.name
        for odd in (None, 1e400, "", [{}], {"a": 1}):
            for template in (each.sentence, each.from_peer, each.says or ""):
                assert "None" not in (
                    sentences.fill(template, dict.fromkeys(each.fields, odd), formats) or ""
                )


@pytest.mark.parametrize(
    ("template", "value", "words"),
    [
        ("{x:number}", 100, "100"),
        ("{x:number}", 0, "0"),
        ("{x:number}", -2.046, "-2.05"),
        ("{x:number}", 0.00042, "0.00042"),
        ("{x:span}", 59.7, "1 min"),
        ("{x:span}", 5400, "1 h 30 min"),
        ("{x:span}", 0.25, "250 ms"),
        ("a[ {x}]", "{x} [b]", "a {x} [b]"),
        ("a[ {x}]", "", "a"),
    ],
)
def test_values_read_as_people_say_them(template, value, words):
    assert sentences.fill(template, {"x": value}, sentences.FORMATS) == words
