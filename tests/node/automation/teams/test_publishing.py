"""The publishing templates together, and the manual's example."""

import pytest

from tests.kit.cluster import settle
from tests.needs import REPOSITORY


@pytest.fixture
async def cast(cluster, tmp_path):
    for name in ("site", "notes"):
        (tmp_path / name).mkdir()
    (tmp_path / "notes" / "rain.md").write_bytes("\ufeffRain falls\r\non roofs. Beans climb.".encode())
    node = (machine := await cluster.machine()).node
    anna = await machine.holon("anna", human=True, domains=["approval"])
    await node.template.new("press", "press", answers={"site": str(tmp_path / "site")})
    await node.template.new("ada", "researcher", answers={"library": str(tmp_path / "notes")})
    await node.template.new("writer", "writer")
    for name in ("ada", "writer", "anna"):
        await cluster.connect(node.holon("press"), node.holon(name), "task")
    request = await anna.task.offer("press", "Rain", domain="articles")
    await settle()
    await anna.task.accept((await anna.task.list(domain="membership")).tasks[0].id)
    return anna, node.holon("writer"), request


async def answer(anna, approved, text=""):
    await settle(5)
    (question,) = await anna.approval.list()
    await anna.approval.answer(question.id, approved, text)


async def test_a_declined_draft_goes_back_to_the_writer_with_the_reason(cast, tmp_path):
    anna, writer, request = cast
    await answer(anna, False, "Shorter")
    await answer(anna, True)
    done = await anna.task.wait(request.id)
    assert [each.input["notes"] for each in (await writer.task.list(domain="writing")).tasks] == [
        "",
        "Shorter",
    ]
    assert "Rain falls on roofs. [1]" in (tmp_path / "site" / done.result["path"]).read_text()
    second = await anna.task.offer("press", "Beans", domain="articles")  # the same team serves again
    await answer(anna, True)
    assert (await anna.task.wait(second.id)).state == "completed"


async def test_nothing_is_published_without_the_editors_yes(cast, tmp_path):
    anna, _, request = cast
    for _ in range(3):
        await answer(anna, False)
    assert (await anna.task.wait(request.id)).state == "failed"
    assert not list((tmp_path / "site").iterdir())


def example(page, number):
    return (REPOSITORY / "docs" / page).read_text().split("```toml\n")[number].split("```")[0]


async def test_the_examples_in_the_manual_work(cluster):
    a, b = await cluster.pair()
    await b.apply(example("how-to/children.md", 1))
    files = [await a.attachment.add("text", text) for text in ("one two", "three")]
    task = await a.task.offer("birch", "Count", domain="counting", files=files)
    assert (await a.task.wait(task.id)).result == 3
    await a.team.new("lab", sources={"holon.toml": example("how-to/teams.md", 2)})
