"""A press forms a publisher: a research team, a writer and a human editor. One researcher is killed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from holon_node.api.handles import Holon, Node
from holon_node.demos.stage import Stage

_TITLE = "Living on rainwater"
_QUESTIONS = ["How much rain does a roof collect?", "How is stored water kept clean?"]
_LIBRARY = {
    "roofs.md": "# Roofs\n\nEach millimetre of rain puts one litre on each square metre of roof. "
    "A roof of 50 square metres can so collect 500 litres from 10 millimetres of rain.\n",
    "tanks.md": "# Tanks\n\nStored water stays clean in a dark tank, because algae need light. "
    "A fine mesh on the inlet keeps leaves and mosquitoes out of the water.\n",
    "beans.md": "# Beans\n\nSow beans once the last frost is over.\n",
}
# Ben accepts his part, and is still working on it when his node is killed.
_BEN = """\
charter = { purpose = "Measure things in the field", domains = ["research"] }
membership.join = "accept"

[groups.research]
serves = "research"
tracks = [{ name = "measure", wait_for = { delay = "1h" } }]
"""


@dataclass(frozen=True)
class _Cast:
    library: Node
    anna: Holon
    press: Holon
    librarian: Holon
    site: Path


async def story(stage: Stage, model: Mapping[str, Any] | None = None) -> None:
    cast = await _start(stage, model or {})
    await _form_research(stage, cast)
    request = await _form_publisher(stage, cast)
    await _lose_a_member(stage, cast, request)
    await _approve(stage, cast)
    await _publish(stage, cast, request, with_model=bool(model))
    stage.to_try = (f"task holders {request} --as press", "team show research --as librarian")
    await _leave_a_draft(stage, cast)


async def _connect(guest: Holon, host: Holon) -> None:
    await guest.join((await host.invite(allow=["task"])).ticket)


async def _start(stage: Stage, model: Mapping[str, Any]) -> _Cast:
    await stage.scene("1. Three nodes start: a laptop, a library and a field station")
    machines = [stage.start(name) for name in ("laptop", "library", "field")]
    laptop, library, field = [await stage.node(each) for each in machines]
    site, notes = (machines[0].home.with_name(name) for name in ("site", "notes"))
    for folder in (site, notes):
        folder.mkdir()
    for name, text in _LIBRARY.items():
        (notes / name).write_text(text)
    await laptop.new("anna", purpose="Edit what we publish", domains=["approval"], human=True)
    await laptop.template.new("press", "press", answers={"site": str(site)})
    await laptop.template.new("writer", "writer", answers=dict(model))
    await library.new("librarian", purpose="Look after the library", human=True)
    for name in ("ada", "cleo"):
        await library.template.new(name, "researcher", answers={"library": str(notes), **model})
    await field.new("ben", config=_BEN)
    cast = _Cast(library, laptop.holon("anna"), laptop.holon("press"), library.holon("librarian"), site)
    for researcher in (library.holon("ada"), field.holon("ben")):
        await _connect(cast.librarian, researcher)
    await _connect(cast.press, laptop.holon("writer"))
    await cast.press.join(
        (await cast.anna.invite(allow=["task:membership", "task:approval"])).ticket, allow=["task"]
    )
    await stage.tell("laptop", "anna, who is a person; a press; a writer")
    await stage.tell("library", "a librarian, and the researchers ada and cleo")
    await stage.tell("field", "the researcher ben")
    if model:
        await stage.tell("model", f"ada, cleo and the writer think with {model['model']}")
    else:
        await stage.tell(
            "model", "none was given, so everything runs on code tracks. --model and --url name one"
        )
    await stage.tell(
        "sandbox", "warming up. The first time on a machine it is compiled, which takes a minute"
    )
    await cast.press.code("0")
    return cast


async def _form_research(stage: Stage, cast: _Cast) -> None:
    await stage.scene("2. The librarian has a research team formed, from the peers that have room")
    await cast.librarian.team.new(
        "research", template="research-team", answers={"patience": "4s"}, recruit=True
    )
    team = await stage.until("a team forms", lambda: cast.librarian.team.wait("research", timeout="1h"))
    stage.check(team.state == "active", "the research team forms")
    await stage.tell(
        "research", f"{' and '.join(each.name for each in team.members)}, as one holon: {team.id}"
    )
    await _connect(cast.librarian, cast.library.holon("cleo"))
    await _connect(cast.press, cast.library.holon("research"))
    await stage.tell("librarian", "also gets to know cleo, and lets the press offer the team work")


async def _form_publisher(stage: Stage, cast: _Cast) -> str:
    await stage.scene("3. Anna asks for an article, and the press forms a publisher to deliver it")
    request = await cast.anna.task.offer("press", _TITLE, domain="articles", input={"questions": _QUESTIONS})
    invited = await stage.hears(cast.anna, "team.invited")
    (offer,) = (await cast.anna.task.list(domain="membership")).tasks
    await cast.anna.task.accept(offer.id)
    await stage.tell("anna", f"is offered the role {invited['role']}, and accepts: holon-node task accept ID")
    team = await stage.until("a team forms", lambda: cast.press.team.wait("publisher", timeout="1h"))
    stage.check(team.state == "active", "the publisher forms")
    for each in team.members:
        await stage.tell("publisher", f"its {each.role} is {each.name}, of the kind {each.kind}")
    return request.id


async def _tell_holders(stage: Stage, cast: _Cast, request: str) -> None:
    for each in await cast.press.task.holders(request):
        name = "  " * each.level + (each.name or "(nobody)")
        await stage.tell(
            "", f"{name:<16} {each.state:<10} {each.goal}{f' ({each.note})' if each.note else ''}"
        )


async def _lose_a_member(stage: Stage, cast: _Cast, request: str) -> None:
    async def ben_works() -> bool:
        return any((e.name, e.state) == ("ben", "accepted") for e in await cast.press.task.holders(request))

    await stage.scene("4. Who holds which part: holon-node task holders ID")
    await stage.until("ben takes a part", ben_works)
    await _tell_holders(stage, cast, request)
    await stage.scene("5. The field station is killed with SIGKILL")
    stage.machines.pop("field").kill()
    returned = await stage.hears(cast.library.holon("research"), "team.part_returned")
    await stage.tell("research", f"takes the part back from {returned['name']}: {returned['text']}")
    removed = await stage.hears(cast.library.holon("research"), "team.member_removed")
    await stage.tell(
        "librarian", f"finds the team another researcher. {removed['name']} is out: {removed['text']}"
    )


async def _approve(stage: Stage, cast: _Cast) -> None:
    (question,) = await stage.until("the editor is asked", cast.anna.approval.list)
    await stage.scene("6. Nothing is published until the editor has approved")
    stage.check(not any(cast.site.iterdir()), "nothing is published yet")
    (draft,) = (await cast.anna.task.show(question.id)).files
    await stage.tell("publisher", f"asks anna, with {draft.name}: {question.question}")
    for line in filter(None, (await cast.anna.attachment.read(draft)).splitlines()):
        await stage.tell("", f"| {line}")
    await cast.anna.approval.answer(question.id, True, "Good to go")
    await stage.tell("anna", "approves: holon-node approvals yes ID")


async def _publish(stage: Stage, cast: _Cast, request: str, *, with_model: bool) -> None:
    done = await stage.until("the task ends", lambda: cast.anna.task.wait(request, timeout="1h"))
    stage.check(done.state == "completed", "the article is published")
    await stage.scene("7. The article is published")
    await _tell_holders(stage, cast, request)
    published = cast.site / done.result["path"]
    text = published.read_text()
    stage.check(text == await cast.anna.attachment.read(done.result_files[0]), "anna gets what was published")
    stage.check("roofs.md" in text and "tanks.md" in text and "beans.md" not in text, "it cites its sources")
    stage.check(done.result["by_model"] == with_model, "a model wrote it if there was one")
    await stage.tell(
        "press", f"wrote {published}: {done.result['words']} words, approved by {done.result['approved_by']}"
    )


async def _leave_a_draft(stage: Stage, cast: _Cast) -> None:
    await stage.scene("8. The next draft is left for you")
    await cast.anna.plugin.add("desk", grant=["task:approval", "attachment.read"])
    await cast.anna.task.offer(
        "press", "Beans for beginners", domain="articles", input={"questions": ["When are beans sown?"]}
    )
    await stage.until("the editor is asked again", cast.anna.approval.list)
    await stage.tell(
        "anna", "adds the plugin desk, and the draft waits on her dashboard, at the Editor's desk"
    )
    stage.people = {"laptop": "anna", "library": "librarian"}
