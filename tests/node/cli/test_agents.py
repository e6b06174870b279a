"""A new user's first agent: a real node, the real SDK, and a scripted server."""

from tests.kit.cli import InProcessCli
from tests.kit.model_server import ModelServer, Raw
from tests.kit.models import all_of, run_code


def test_from_the_template_to_an_answer_a_note_and_the_bill(tmp_path):
    with ModelServer() as server, InProcessCli(tmp_path / "home") as node:
        answers = [f"url={server.url}", "model=small", "price=input=3 output=15"]
        node.run(
            "new", "helper", "--from", "assistant", *(word for each in answers for word in ("--set", each))
        )
        node.start()
        script = server.script(run_code("notes.add('Use litres')"), "Noted.\n\x1b[2JBye", Raw(404, {}))
        assert node.run("ask", "helper", "-", stdin="Use litres").stdout == "Noted.\n\\x1b[2JBye\n"
        assert "Check its url and model" in node.run("ask", "helper", "And now?", status=1).stderr
        assert 'Your owner said: "Use litres"' in all_of(script.requests[-1])
        assert [each["text"] for each in node.json("notes")] == ["Use litres"]
        node.stop()
        assert node.run("spending").stdout.splitlines()[-1].split()[:6] == [
            "owner",
            "2",
            "1",
            "2",
            "220",
            "0.0009",
        ]
