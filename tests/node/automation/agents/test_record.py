"""The record of all that a model was sent, answered, ran and got back."""

import json
import random

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from holon_node.adapters.providers.sdks import Sdks
from holon_node.automation.agents import deltas, transcripts
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.models import ModelError
from holon_protocol.slices import at_once
from tests.kit.cluster import settle
from tests.kit.homes import back_up, move, restore
from tests.kit.model_server import Raw
from tests.kit.models import all_of, model, run_code, task
from tests.node.automation.agents.holons import go, last_run, talker, thinker, with_sdks
from tests.node.dashboard.visitors import visitor
from tests.node.upkeep.retention.time_skips import WEEK, days_pass, flipped, rows

TABLES = ("model_records", "model_record_index")
PRIVATE = '[agent]\ninstructions = "Favour the marigolds."'


def noise(seed, length):
    """Text that does not compress, so that only keeping it once can save space."""
    return "".join(
        random.Random(seed).choices(
            "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789é🌱 ", k=length
        )
    )


def stored_bytes(holon):
    return sum(len(key) + len(value) for table in TABLES for key, value in rows(holon, table).items())


async def steps_of(holon, run):
    page = await holon.run.transcript(run)
    assert not page.more and not page.unreadable
    return page.steps


async def requests_of(holon, run):
    steps = await steps_of(holon, run)
    return [await holon.run.request(run, each.seq) for each in steps if each.kind == "request"]


@pytest.mark.parametrize("length", [0, 6000])
async def test_ten_turns_are_rebuilt_byte_for_byte_in_at_most_twice_the_space_of_the_last_request(
    nursery, server, provider, length
):
    holon = await with_sdks(nursery, thinker(models=server.table(provider, more="context = 200000")))
    server.script(*(run_code(f'text = "{noise(n, length)}"\ntext[::-1] or {n}') for n in range(9)), "Done.")
    run = await go(holon)
    recorded = await requests_of(holon, run.id)
    assert [each.request.encode() for each in recorded] == [each.raw for each in server.received]
    assert len(recorded) == 10 and all(each.is_exact and each.status == 200 for each in recorded)
    assert "Done." in recorded[-1].response
    assert stored_bytes(holon) <= 2 * len(server.received[-1].raw)


async def test_summaries_failures_reworded_requests_and_a_retry_are_kept_and_repeat_nothing(nursery, server):
    table = server.table(name="default", more="context = 8000").replace(
        'model = "default"', 'model = "fussy"'
    )
    instructions = f'[agent]\ninstructions = "{noise(0, 4000)}"'
    holon = await with_sdks(nursery, thinker(models=table, more=instructions))
    server.models.summaries("I made texts.")
    server.script(
        Raw(400, {"error": {"message": "Rename it", "param": "max_tokens", "code": "unsupported_parameter"}}),
        *(run_code(f"'{noise(n, 3000)}'") for n in (1, 2)),
        Raw(402, {"error": {"message": "No credit", "balance": -3}}),
        "Done.",
    )
    run = await go(holon)
    before = stored_bytes(holon)
    await holon.machine.restart()
    holon.machine.runtime.models = Sdks()
    await holon.run.retry(run.id)
    assert (await last_run(holon)).state == "completed"
    recorded, steps = await requests_of(holon, run.id), await steps_of(holon, run.id)
    assert [each.request.encode() for each in recorded] == [each.raw for each in server.received]
    assert [json.loads(each.response)["error"]["message"] for each in recorded if each.status != 200] == [
        "Rename it",
        "No credit",
    ]
    assert [each.kind for each in steps].count("failure") == 2
    assert [each.text for each in steps if each.purpose == "summary" and each.kind == "reply"] == [
        "I made texts."
    ]
    assert stored_bytes(holon) - before < 600  # the retry sent some 15,000 bytes
    assert stored_bytes(holon) < 1.5 * len("".join(map(noise, range(3), (4000, 3000, 3000))).encode())


@settings(max_examples=60, deadline=None)
@given(
    *[st.lists(st.sampled_from([b'"', b"\\n", b"\0", b"a", b'"' + b"ab" * 15, b"x" * 30])).map(b"".join)] * 2
)
def test_any_text_comes_back_exactly(earlier, text):
    assert deltas.unpack(earlier, at_once(deltas.pack(earlier, text))) == text


async def test_all_of_a_long_program_can_be_read_and_each_thing_is_shown_once(cluster, monkeypatch):
    holon = await cluster.holon("alder", config=thinker(more=PRIVATE))
    program = "\n".join(f"value_{n:04} = {n}" for n in range(200)) + "\nvalue_0150"
    holon.machine.models.script(ModelError("busy", "Later"), run_code(program), "It is 150.")
    run = await go(holon)
    steps = await steps_of(holon, run.id)
    assert [each.kind for each in steps] == [
        "request",
        "failure",
        "request",
        "reply",
        "result",
        "request",
        "reply",
    ]
    assert "marigolds" in steps[0].system and "woke you" in steps[0].messages[0].text
    assert [(each.system, each.tools, each.messages, each.repeated) for each in (steps[2], steps[5])] == [
        (None, None, (), 1),
        (None, None, (), 3),
    ]
    assert len(program) > 3200 and json.loads(steps[4].calls[0].arguments) == {"code": program}
    assert (steps[1].text, steps[4].text, steps[6].text) == ("Later", '{"value":150}', "It is 150.")
    monkeypatch.setattr(transcripts, "PAGE_CHARACTERS", 3000)
    pages = [await holon.run.transcript(run.id)]
    while pages[-1].more:
        pages.append(await holon.run.transcript(run.id, after=pages[-1].cursor))
    assert len(pages) > 1 and [each for page in pages for each in page.steps] == list(steps)
    for wrong in (holon.run.transcript(run.id + 1), holon.run.request(run.id, steps[1].seq)):
        with pytest.raises(HolonError, match="has no r"):
            await wrong


async def test_a_request_is_on_disk_before_it_is_sent_and_tracks_may_record_at_once(cluster):
    tracks = ", ".join(f'{{ name = "{name}", agent = "Be {name}.", after = [] }}' for name in ("one", "two"))
    config = f'{model("default")}\n[groups.think]\non = "go"\nconcurrency = 2\ntracks = [{tracks}]'
    holon = await cluster.holon("alder", config=config)
    holon.machine.models.script(task("dance"), lambda request: trio.sleep_forever(), when="Be one")
    holon.machine.models.script(task("dance"), lambda request: trio.sleep_forever(), when="Be two")
    await holon.emit("go")
    await settle()
    (run,) = await holon.run.list()
    await holon.machine.crash()
    holon.machine.models.script("Done.", forever=True)
    await holon.machine.start()
    await settle()
    steps = await steps_of(holon, run.id)
    for name in ("one", "two"):
        kinds = [each.kind for each in steps if each.track == name]
        assert kinds == ["request", "reply", "result", "request", "request", "reply"]


async def test_codes_call_of_a_model_is_recorded_within_a_run_and_outside_one(cluster):
    holon = await cluster.holon("alder", config=thinker(group='may = ["models.ask"]'))
    holon.machine.models.script(run_code("models.ask('Is it dry?')"), "Yes.", "Done.", "No.")
    steps = await steps_of(holon, (await go(holon)).id)
    assert [each.kind for each in steps if each.purpose == "code"] == ["request", "reply"] and len(steps) == 7
    await holon.code("models.ask('Is it wet?')")
    asked, replied = await steps_of(holon, (await holon.history("agent.asked"))[-1].seq)
    assert "Is it wet?" in asked.messages[0].text and replied.text == "No."


async def test_verify_notices_an_entry_that_was_changed_or_removed_and_the_transcript_does_not_show_it(
    cluster,
):
    holon = await cluster.holon("alder", config=thinker())
    holon.machine.models.script("Dry.")
    run = await go(holon)
    assert (await holon.verify()).ok
    for table, change in (
        (TABLES[0], lambda value: flipped(value, len(value) - 3)),
        (TABLES[0], lambda value: flipped(value, 0)),
        (TABLES[0], None),
        (TABLES[1], None),
    ):
        stored = rows(holon, table)
        value = stored.pop(key := min(stored))
        if change:
            stored[key] = change(value)
        (checked,) = (await holon.verify()).holons
        assert checked.broken_at == int.from_bytes(key[-8:]) and "transcript" in checked.problem
        page = await holon.run.transcript(run.id)
        assert page.unreadable and not page.steps
        stored[key] = value


async def test_a_record_is_pruned_whole_and_counts_towards_the_size_of_the_history(cluster):
    holon = await cluster.holon("alder", config=thinker(more=WEEK))
    holon.machine.models.script(task("dance"), ModelError("refused", "No"), "Done.")
    run = await go(holon)
    await days_pass(5, holon)
    await holon.run.retry(run.id)
    await days_pass(5, holon)
    assert len(await steps_of(holon, run.id)) == 7  # its start has expired, but its end builds on that
    await days_pass(5, holon)
    assert stored_bytes(holon) == 0 and not await steps_of(holon, run.id) and (await holon.verify()).ok

    await holon.apply(thinker(more='[retention]\nsize = "64KiB"'))
    holon.machine.models.script(*([f"<think>{noise(n, 20_000)}</think>", "Done."] for n in range(6)))
    runs = [await go(holon) for _ in range(6)]
    await days_pass(0, holon)
    assert (
        stored_bytes(holon) < 64 * 1024 and await steps_of(holon, runs[-1].id) and (await holon.verify()).ok
    )


async def test_no_secret_or_ticket_is_recorded_however_it_came(nursery, server, provider):
    secret = 'sword"fish-é'
    holon = await with_sdks(nursery, talker(models=server.table(provider, more='key = { secret = "KEY" }')))
    await holon.secret.set("KEY", "sk-halibut")
    await holon.secret.set("GATE", secret)
    await holon.secret.set("FORM", "cod piece/1")
    ticket = (await holon.invite()).ticket
    server.script(run_code(json.dumps(secret)), Raw(401, {"error": "sk-halibut is wrong"}))
    with pytest.raises(HolonError):
        await holon.ask(f"Use {secret}, p=cod+piece%2F1 and {ticket}")
    (run,) = await holon.run.list()
    recorded = await requests_of(holon, run.id)
    seen = repr([recorded, await steps_of(holon, run.id), await holon.history(stream="agents")])
    assert "[secret]" in seen and "[a ticket]" in seen and not any(each.is_exact for each in recorded)
    assert "sword" not in seen and "halibut" not in seen and ticket not in seen
    assert "cod+piece" not in seen


async def test_only_the_owner_can_read_it(cluster):
    alder, birch = await cluster.pair()
    await alder.apply(talker(more=PRIVATE))
    alder.machine.models.script("Hello.")
    await birch.ask("Hello?", peer="alder")
    (run,) = await alder.run.list()
    assert "marigolds" not in repr([await alder.history(run=run.id), birch.machine.store.contents()])
    await alder.machine.holon("anna", human=True)
    for role, status in (("view", 403), ("operate", 403), ("own", 200)):
        login = await visitor(alder.machine, "anna", role)
        assert (await login.post("run.transcript", "alder", id=run.id)).status_code == status
    operations = features_of(alder.machine.runtime).operations
    for name in ("run.transcript", "run.request", "ask_next"):
        assert (operations[name].role, operations[name].code, operations[name].token) == ("own", None, None)


async def test_it_goes_along_in_a_move_and_in_a_backup(cluster, tmp_path):
    holon = await cluster.holon("alder", config=thinker())
    holon.machine.models.script(task("dance"), "Done.")
    run = await go(holon)
    steps = await steps_of(holon, run.id)
    holon = await move(holon, await cluster.machine())
    assert await steps_of(holon, run.id) == steps
    holon = await restore(cluster, holon, await back_up(holon, tmp_path / "backup"))
    assert await steps_of(holon, run.id) == steps and (await holon.verify()).ok


async def test_events_are_filtered_by_run_and_by_task(cluster):
    alder, birch = await cluster.pair()
    other = '[groups.other]\non = "noted"\ntracks = [{ name = "rest", wait_for = { delay = "1s" } }]'
    await alder.apply(thinker(on='serves = "soil"', group='may = ["emit"]') + other)
    alder.machine.models.script(*[run_code("emit('noted')"), "Dry."] * 2)
    offers = [
        await birch.task.wait((await birch.task.offer("alder", "?", domain="soil")).id) for _ in range(2)
    ]
    await settle(5)
    first = (await alder.run.list(group="think"))[0]
    await alder.emit("forged", {"run": first.id})
    types = [each.type for each in await alder.history(run=first.id)]
    assert types.count("run.started") == types.count("noted") == types.count("task.completed") == 1
    assert types.count("agent.asked") == 2 and "forged" not in types
    assert len(await alder.history("agent.*", run=first.id)) == 5
    thread = await alder.history(task=offers[0].id[-8:])
    assert thread and {each.task for each in thread} == {offers[0].id}
    with pytest.raises(HolonError, match="has no run 1"):
        await alder.events(run=1)


async def test_a_follow_up_has_an_earlier_tools_result_at_hand_but_no_other_group_or_asker_has(cluster):
    alder, birch = await cluster.pair()
    await alder.apply(talker())
    script = alder.machine.models.script(run_code("[6 * 7, 7 ** 7]"), "The first is 42.", "Hm.", forever=True)
    await alder.ask("What is the first?")
    await alder.machine.restart()
    await alder.ask("And the second?")
    await birch.ask("And the second?", peer="alder")
    await alder.apply(talker().replace("groups.think", "groups.other"))
    await alder.ask("And the second?")
    await alder.apply(talker())
    await alder.ask("And the second?", new=True)
    assert ["823543" in all_of(each) for each in script.requests[2:]] == [True, False, False, False]
