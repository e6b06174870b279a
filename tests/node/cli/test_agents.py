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
        talk(node, server, tmp_path)
        node.stop()
        read_transcript(node, server)
        assert node.run("spending").stdout.splitlines()[-1].split()[:6] == [
            "owner",
            "4",
            "3",
            "1.7",
            "183",
            "0.0008",
        ]


def talk(node, server, folder):
    (folder / "a leaf.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    script = server.script(["Let me see.", run_code("6 * 7")], "It is\n42\x1b]0;x\x07.", "Mildew.")
    lines = f"/new\nWhat is 6 * 7?\r\n\n/file '{folder}/a leaf.png'\n/file none.png\nAnd this?\n/quit\nUnread"
    said = node.run("chat", stdin=lines, status=1)
    assert said.stdout.endswith("It is\n42\\x1b]0;x\\x07.\nMildew.\n") and "none.png" in said.stderr
    assert 'Use litres"' not in script.requests[0].messages[0].text
    assert '{"value":42}' in all_of(script.requests[-1])
    assert server.received[-1].body["stream"] and b"data:image/png" in server.received[-1].raw


def read_transcript(node, server):
    run = node.json("runs")[-2]["id"]
    printed = node.run("runs", "show", run, "--transcript").stdout
    assert printed.count("6 * 7\n") == 1 and "42\\x1b]0" in printed and "\x1b" not in printed
    first = node.json("runs", "show", run, "--transcript")["steps"][0]["seq"]
    assert node.run("runs", "show", run, "--request", first).stdout.encode() == server.received[-3].raw
    assert node.run("events", "--run", run, "--type", "agent.asked").stdout.count("agent.asked") == 2
