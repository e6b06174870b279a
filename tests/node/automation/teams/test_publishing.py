"""The publishing templates together, and the manual's example."""

import shutil
import subprocess

import pytest

from holon_node.core import template_files
from tests.end_to_end.releases import RELEASES
from tests.kit.cluster import settle
from tests.needs import REPOSITORY, need, need_program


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


@pytest.fixture
async def desk(cast):
    anna = cast[0]
    await anna.plugin.add("desk", grant=["task:approval", "attachment.read"])

    async def call(function, **arguments):
        await settle(5)
        ran = await anna.code(f"plugins.desk.{function}(**{arguments!r})")
        return ran.value if ran.error is None else ran.error.message

    return call


async def test_the_desk_knows_the_round_the_notes_and_what_came_of_each_decision(cast, desk):
    anna, writer, _ = cast

    async def decide(approved, notes=""):
        (draft,) = await desk("drafts")
        answer = {"id": draft["id"], "approved": approved, "author": "anna", "notes": notes}
        assert "read it again" in await desk("decide", **answer, version="another")
        for _ in range(2):  # the second is a retry
            assert await desk("decide", **answer, version=draft["version"]) is None
        assert "no longer waits" in await desk("decide", **answer | {"notes": "Second thoughts"})
        return draft, (await desk("decisions"))[0]

    first, decision = await decide(False, "Shorter")
    assert (first["round"], first["rounds"], first["earlier_notes"]) == (1, 3, [])
    assert first["team"] == {"research": "ada", "writer": "writer"} and decision["outcome"] == "rewritten"
    await writer.group.pause("write")
    second, decision = await decide(False, "Warmer")
    assert second["earlier_notes"] == [{"round": 1, "by": "anna", "text": "Shorter"}]
    assert decision["outcome"] == "being rewritten"
    await writer.group.resume("write")
    third, decision = await decide(False, "No")
    assert [each["text"] for each in third["earlier_notes"]] == ["Shorter", "Warmer"]
    assert (third["round"], decision["outcome"]) == (3, "ended")
    request = await anna.task.offer("press", "Beans", domain="articles")
    _, decision = await decide(True)
    assert decision["said"] == f"Published as {(await anna.task.wait(request.id)).result['path']}"
    outcomes = [(each["title"], each["outcome"]) for each in await desk("decisions")]
    assert outcomes == [("Beans", "published"), ("Rain", "ended")]


async def test_the_desk_does_not_say_published_when_the_press_could_not_publish(cast, desk, tmp_path):
    anna, _, request = cast
    (draft,) = await desk("drafts")
    (tmp_path / "site").rmdir()
    (tmp_path / "site").touch()
    await desk("decide", id=draft["id"], approved=True, author="anna")
    assert (await anna.task.wait(request.id)).state == "failed"
    assert [each["outcome"] for each in await desk("decisions")] == ["handed on"]


@pytest.fixture
def released_templates(monkeypatch, tmp_path):
    """The press and the team are the first release's. Returns what ends that."""
    old = {name: tmp_path / "released" / name for name in ("press", "publishing-team")}
    for name, folder in old.items():
        shutil.copytree(template_files.shipped()[name], folder)
        source = f"{RELEASES[0]}:node/holon_node/templates/shipped/{name}/holon.toml"
        shown = subprocess.run([need_program("git"), "-C", REPOSITORY, "show", source], capture_output=True)
        need(shown.returncode == 0, "needs the first release in git history")
        (folder / "holon.toml").write_bytes(shown.stdout)
    shipped = template_files.shipped() | old
    monkeypatch.setattr(template_files, "shipped", lambda: shipped)
    return lambda: shipped.update({name: template_files._SHIPPED / name for name in old})


async def test_of_a_released_team_the_desk_says_only_what_it_knows(released_templates, cast, desk, tmp_path):
    anna, _, request = cast

    async def decide(approved, notes=""):
        (draft,) = await desk("drafts")
        await desk("decide", id=draft["id"], approved=approved, author="anna", notes=notes)
        return draft, (await desk("decisions"))[0]["outcome"]

    first, outcome = await decide(False, "Shorter")
    assert (first["round"], first["rounds"], first["team"], outcome) == (None, None, {}, "asked again")
    second, outcome = await decide(True)
    assert second["earlier_notes"] == [{"round": None, "by": "anna", "text": "Shorter"}]
    assert (tmp_path / "site" / (await anna.task.wait(request.id)).result["path"]).exists()
    assert outcome == "received"  # and not "published", which nobody has told it


def example(page, number):
    return (REPOSITORY / "docs" / page).read_text().split("```toml\n")[number].split("```")[0]


async def test_the_examples_in_the_manual_work(cluster):
    a, b = await cluster.pair()
    await b.apply(example("how-to/children.md", 1))
    files = [await a.attachment.add("text", text) for text in ("one two", "three")]
    task = await a.task.offer("birch", "Count", domain="counting", files=files)
    assert (await a.task.wait(task.id)).result == 3
    await a.team.new("lab", sources={"holon.toml": example("how-to/teams.md", 2)})
