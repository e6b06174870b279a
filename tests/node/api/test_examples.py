"""The programs in examples/, each as a user would run it, against a running node."""

import runpy
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

import holon_node
from tests.end_to_end.processes import PATIENCE_S, Node, environment
from tests.needs import REPOSITORY

EXAMPLES = REPOSITORY / "examples"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


@pytest.fixture(scope="module")
def editor_and_home(tmp_path_factory):
    """The example's holon is alone in its home. The test plays its peer, `editor`, on another node."""
    folder = tmp_path_factory.mktemp("examples")
    with Node(folder / "mine") as mine, Node(folder / "editor") as theirs:
        for node in (mine.start(wait=False), theirs.start(wait=False)):
            node.ready().call("new", name=node.home.name)
        mine.call("join", ticket=theirs.call("invite", allow=["task"])["ticket"], allow=["task"])
        with holon_node.attach_sync(theirs.home) as node:
            yield node.holon(), mine.home


@contextmanager
def running(name, home, *arguments, **options):
    command = [sys.executable, EXAMPLES / name, *arguments]
    with ExitStack() as stack:
        example = stack.enter_context(
            subprocess.Popen(command, env=environment(HOLON_HOME=str(home)), text=True, **options)
        )
        stack.callback(example.kill)
        yield example


@pytest.mark.parametrize("name", ["fastapi_app.py", "notebook.py", "pydantic_ai_agent.py"])
def test_an_example_is_short_and_the_manual_shows_it_as_it_is(name):
    source = (EXAMPLES / name).read_text()
    assert len(source.splitlines()) <= 30
    assert source in (REPOSITORY / "docs/how-to/programs.md").read_text()


@pytest.mark.slow
def test_the_fastapi_app_offers_an_upload_and_returns_the_question_and_the_result(
    editor_and_home, monkeypatch
):
    from fastapi.testclient import TestClient

    editor, home = editor_and_home
    monkeypatch.setenv("HOLON_HOME", str(home))
    with TestClient(runpy.run_path(str(EXAMPLES / "fastapi_app.py"))["app"]) as web:
        id = web.post("/reviews/chart.png", content=PNG).json()["id"]
        editor.events(task=id, wait=PATIENCE_S)
        assert editor.attachment.read_bytes(editor.task.accept(id).files[0]) == PNG
        editor.task.ask(id, "For print?")
        asked = web.get(f"/reviews/{id}").json()
        assert asked["question"]["text"] == "For print?"
        editor.task.complete(id, "Fine")
        with holon_node.attach_sync(home) as node:
            node.holon().task.wait(id, timeout=PATIENCE_S)
        assert web.get(f"/reviews/{id}").json()["result"] == "Fine"
        assert "Task" in web.get("/openapi.json").json()["components"]["schemas"]


@pytest.mark.slow
def test_the_pydantic_ai_agent_asks_its_requester_and_uses_the_answer(editor_and_home):
    editor, home = editor_and_home
    with running(
        "pydantic_ai_agent.py", home, "test"
    ):  # its test model calls each tool, and repeats the results
        task = editor.task.offer("mine", "When do I sow beans?", domain="advice")
        task = editor.task.wait(task.id, turn=True, timeout=PATIENCE_S)
        assert (task.turn, task.progress.text) == ("requester", "Thinking")
        editor.task.input(task.id, "In Bergen")
        assert editor.task.wait(task.id, timeout=PATIENCE_S).result == '{"ask_the_gardener":"In Bergen"}'


@pytest.mark.slow
def test_the_notebook_haggles_answers_and_saves_the_result(editor_and_home, tmp_path):
    editor, home = editor_and_home
    (tmp_path / "chart.png").write_bytes(PNG)
    before = editor.events().cursor
    with running(
        "notebook.py", home, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as notebook:
        print("For print", file=notebook.stdin, flush=True)
        id = editor.events(type="task.offered", after=before, wait=PATIENCE_S).events[0].task
        editor.task.counter(id, price=5)
        assert editor.task.wait(id, turn=True, timeout=PATIENCE_S).price == 5
        editor.task.accept(id)
        editor.task.progress(id, "Reading")
        editor.task.ask(id, "For what?")
        answer = editor.events(type="task.input", task=id, wait=PATIENCE_S).events[0].data["text"]
        editor.task.complete(id, f"{answer}: fine", files=[("marked.png", PNG[::-1])])
        printed = notebook.communicate(timeout=PATIENCE_S)[0]
    assert notebook.returncode == 0 and (tmp_path / "marked.png").read_bytes() == PNG[::-1]
    assert "task.progress 'Reading'" in printed and "completed 'For print: fine'" in printed
