"""Images in messages, tasks and questions."""

from base64 import b64encode

import pytest
import trio

from holon_node.automation.agents import images
from holon_node.core.errors import HolonError
from holon_node.core.models import ModelError
from tests.kit.cluster import settle
from tests.kit.model_server import Raw
from tests.kit.models import all_of, model, task
from tests.node.automation.agents.holons import talker, thinker, with_sdks
from tests.node.automation.agents.test_record import noise, requests_of, stored_bytes

PNG = b"\x89PNG\r\n\x1a\n" + noise(0, 30_000).encode()
JPEG = b"\xff\xd8\xff\xe0 a leaf"
BLIND = ModelError("no_images", "It answered 400: text only.")


def names(request):
    return [each.name for each in request.images]


async def test_an_image_reaches_each_provider_in_its_form_and_is_stored_once(nursery, server, provider):
    holon = await with_sdks(nursery, talker(models=server.table(provider)))
    server.script(task("dance"), "Mildew.")
    await holon.ask("What is this?", files=[await holon.attachment.add("Leaf.JPG", PNG)])
    data = b64encode(PNG).decode()
    shown = {
        "openai": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
    }
    for sent in server.received:
        assert (
            next(each for each in sent.body["messages"] if each["role"] == "user")["content"][0]
            == shown[provider]
        )
    (run,) = await holon.run.list()
    assert [each.request.encode() for each in await requests_of(holon, run.id)] == [
        each.raw for each in server.received
    ]
    assert stored_bytes(holon) < len(PNG) / 5
    await holon.attachment.remove("Leaf.JPG")
    assert not any(each.is_exact or data in each.request for each in await requests_of(holon, run.id))


async def test_each_servers_refusal_of_an_image_is_told_in_its_words_and_not_retried(nursery, server):
    holon = await with_sdks(nursery, talker(models=server.table()))
    file = await holon.attachment.add("leaf.jpg", JPEG)
    for count, (status, words) in enumerate(
        (
            (500, "image input is not supported"),
            (400, "unknown variant `image_url`, expected `text`"),
            (400, "messages[1].content must be a string"),
            (400, "small is not a multimodal model"),
            (404, "No endpoints found that support image input"),
            (413, "Too large"),
        ),
        start=1,
    ):
        server.script(Raw(status, {"error": {"message": words}}))
        with pytest.raises(HolonError, match="cannot take the images") as raised:
            await holon.ask("What is this?", files=[file], new=True)
        assert words in str(raised.value) and len(server.received) == count


async def test_the_images_of_a_peers_task_its_input_and_its_message_are_waited_for_and_shown(cluster):
    alder, birch = await cluster.pair()
    await alder.apply(
        thinker(on='serves = "soil"') + talker(models="").replace("groups.think", "groups.talk")
    )
    leaf, root, notes = [
        await birch.attachment.add(*each) for each in (("leaf.png", PNG), ("root", JPEG), ("a.txt", PNG[1:]))
    ]

    async def add_input(request):
        await birch.task.input(offered.id, "And this", files=[root])
        await settle()
        return "Wait."

    script = alder.machine.models.script(add_input, "Mildew.", "A leaf.", "Green.")
    offered = await birch.task.offer("alder", "What ails it?", domain="soil", files=[leaf, notes])
    assert (await birch.task.wait(offered.id)).result == "Mildew."
    await birch.ask("What is this?", peer="alder", files=[leaf])
    await birch.ask("What colour?", peer="alder")
    assert list(map(names, script.requests)) == [
        ["leaf.png"],
        ["leaf.png", "root"],
        ["leaf.png"],
        ["leaf.png"],
    ]


async def test_a_fallback_that_can_see_is_asked_and_with_none_a_task_goes_on_without(cluster):
    alder, birch = await cluster.pair()
    models = model("default", more='images = false\nfallback = "eyes"') + model("eyes")
    await alder.apply(thinker(on='serves = "soil"', models=models))
    eyes = alder.machine.models.script("Mildew.", BLIND, model="eyes")
    blind = alder.machine.models.script("I cannot see it.", model="default")
    files = [await birch.attachment.add("leaf.png", PNG)]
    for result in ("Mildew.", "I cannot see it."):
        offered = await birch.task.offer("alder", "What ails it?", domain="soil", files=files)
        assert (await birch.task.wait(offered.id)).result == result
    assert names(eyes.requests[0]) == ["leaf.png"] and names(blind.requests[0]) == []
    assert 'You cannot see images, so not "leaf.png"' in all_of(blind.requests[0])


async def test_the_owner_is_told_why_an_image_cannot_be_shown_and_a_peers_model_is(cluster, monkeypatch):
    alder, birch = await cluster.pair()
    await alder.apply(talker())
    monkeypatch.setattr(images, "BYTES", 1 << 20)
    script = alder.machine.models.script("Hm.", forever=True)
    for files, said in (
        ([("leaf.heic", b"ftypheic")], "not PNG, JPEG, GIF or WebP"),
        ([("leaf.png", b"")], "not PNG, JPEG, GIF or WebP"),
        ([("huge.png", PNG + bytes(1 << 20))], "1 MiB together"),
        ([(f"{n}.jpg", JPEG + bytes([n])) for n in range(9)], "at most 8 images"),
    ):
        with pytest.raises(HolonError, match=said):
            await alder.ask("Look", files=files)
    assert not script.requests
    await birch.ask("Look", peer="alder", files=[("leaf.heic", b"ftypheic")])
    assert '"leaf.heic" cannot be shown' in all_of(script.requests[0])
    for n in range(10):
        await alder.ask("", files=[(f"{n}.jpg", JPEG + bytes([n]))])
    assert names(script.requests[-1]) == [f"{n}.jpg" for n in range(2, 10)]


@pytest.mark.parametrize(
    ("trouble", "budget"),
    [
        (ModelError("refused", "It answered 400: Invalid parameters."), 9000),
        (ModelError("busy", "It answered 500: can only concatenate str.", status=500), 9000),
        (ModelError("lost", "The connection broke."), 900_000),
        (ModelError("too_long", "It answered 400: prompt too long."), 9000),
        (None, 4000),
    ],
    ids=["refused", "crashed", "hung up", "too long", "too dear"],
)
async def test_images_never_fail_a_task_that_could_be_done_without_them(cluster, trouble, budget):
    alder, birch = await cluster.pair()
    await alder.apply(
        thinker(f'{{ role = "Think.", budget = {{ tokens = {budget} }} }}', on='serves = "soil"')
    )

    async def text_only(request):
        if request.images:
            raise trouble
        return "Lime it."

    alder.machine.models.script(text_only, forever=True)
    files = [await birch.attachment.add(f"{n}.jpg", JPEG + bytes([n])) for n in range(3)]
    offered = await birch.task.offer("alder", "pH 5. What now?", domain="soil", files=files)
    assert (await birch.task.wait(offered.id)).result == "Lime it."


async def test_an_outage_does_not_cost_a_task_its_image(cluster):
    alder, birch = await cluster.pair()
    await alder.apply(thinker(on='serves = "soil"'))
    script = alder.machine.models.script(ModelError("busy", "Overloaded.", status=503), forever=True)
    files = [await birch.attachment.add("leaf.jpg", JPEG)]
    offered = await birch.task.offer("alder", "What ails it?", domain="soil", files=files)
    assert (await birch.task.wait(offered.id)).state == "failed"
    assert list(map(names, script.requests)) == [["leaf.jpg"]] * 4


async def test_other_tasks_get_a_turn_between_the_pieces_of_a_large_image(nursery, server, monkeypatch):
    holon = await with_sdks(nursery, talker(models=server.table()))
    large, since_a_turn = PNG + bytes(range(256)) * 4001, [0]

    def counted(content):
        since_a_turn[-1] += len(content)
        return b64encode(content)

    async def take_turns():
        while not server.received:
            await trio.lowlevel.checkpoint()
            if since_a_turn[-1]:
                since_a_turn.append(0)

    monkeypatch.setattr(images, "b64encode", counted)
    file = await holon.attachment.add("leaf.png", large)
    server.script("Mildew.")
    nursery.start_soon(take_turns)
    await holon.ask("What is this?", files=[file])
    assert b64encode(large) + b'"' in server.received[0].raw
    assert sum(since_a_turn) == len(large) and max(since_a_turn) < len(large) / 2
