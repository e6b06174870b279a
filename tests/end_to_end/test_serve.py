"""`holon-node serve` has any program do a domain's tasks."""

import base64
import io
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.end_to_end.processes import PATIENCE_S, Node, wait_until
from tests.needs import REPOSITORY, need_program

# It does whatever Python the test has put in the task's input.
OBEYING = "import json, os, sys; given = json.load(sys.stdin); exec(given['do'])"
# It says its own id and its child's, and waits.
LINGERING = 'sleep 600 & echo "$$ $!" >&2; wait'
PNG = b"\x89PNG\r\n\x1a\n\xff\x00"


class Workshop(Node):
    """One node, where `anna` offers `tank` tasks."""

    def open(self):
        self.start()
        for name in ("anna", "tank"):
            self.call("new", name=name)
        self.anna("join", ticket=self.call("invite?as=tank", allow=["task"])["ticket"])
        return self

    def anna(self, operation, **arguments):
        return self.call(f"{operation}?as=anna", **arguments)

    def serve(self, domain, *words, **options):
        server = self.spawn(
            "serve", domain, "--as", "tank", *words, stderr=subprocess.PIPE, text=True, **options
        )
        assert server.stderr.readline().startswith("Serving")
        return server

    def offer(self, domain, goal="Go", **terms):
        return self.anna("task.offer", peer="tank", goal=goal, domain=domain, **terms)["id"]

    def wait(self, task, **options):
        return self.anna("task.wait", id=task, timeout=PATIENCE_S, **options)

    def progress(self, task):
        pages = self.anna("events", type="task.progress", task=task)
        return [event["data"]["text"] for event in pages["events"]]

    def file(self, name, content):
        return self.anna("attachment.add", name=name, base64=base64.b64encode(content).decode())

    def result_files(self, task):
        return {
            each["name"]: base64.b64decode(self.anna("attachment.read", file=each, base64=True))
            for each in task["result_files"]
        }

    def obeyed(self, python, goal="Go", **terms):
        return self.wait(self.offer("obey", goal, input={"do": python}, **terms))

    def lingering(self, domain):
        task = self.offer(domain)
        processes = [int(each) for each in wait_until(lambda: self.progress(task), "it runs")[0].split()]
        return task, processes


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Workshop(tmp_path_factory.mktemp("serve") / "home") as node:
        node.open().serve("obey", "--", sys.executable, "-IS", "-c", OBEYING)
        yield node


def wait_for_the_end_of(processes):
    def is_alive(pid):
        try:
            os.kill(pid, 0)
            status = Path(f"/proc/{pid}/status")
            return not status.exists() or "zombie" not in status.read_text()
        except (ProcessLookupError, FileNotFoundError):
            return False

    wait_until(lambda: not any(map(is_alive, processes)), "the command and its child have ended")


def test_the_goal_input_progress_result_and_files_go_where_the_manual_says(shop, tmp_path):
    goal = f"Grüße; $(touch {tmp_path}/run) `touch {tmp_path}/run` '\"\n--help"
    name = f"-rf $(touch {tmp_path.name}) ..png"
    task = shop.obeyed(
        """
print("one\\r\\n\\n\\x1b[31mtwo\\x1b[0m", file=sys.stderr, end="")
(name,) = os.listdir("in")
open("out/copy.png", "wb").write(open("in/" + name, "rb").read())
os.symlink(sys.executable, "out/link")
print(json.dumps({"goal": os.environ["HOLON_GOAL"], "name": name, "folder": os.getcwd()}))
""",
        goal,
        files=[shop.file(name, PNG)],
    )
    assert (task["result"]["goal"], task["result"]["name"]) == (goal, name)
    assert shop.progress(task["id"]) == ["one", "two"]
    assert shop.result_files(task) == {"copy.png": PNG}
    assert not (tmp_path / "run").exists()
    wait_until(lambda: not Path(task["result"]["folder"]).exists(), "its folder is gone")


def test_stdout_is_text_unless_it_is_json_or_binary(shop):
    assert shop.obeyed("print(42)")["result"] == "42"
    assert shop.obeyed("print(42)", result_schema={"type": "number"})["result"] == 42
    assert shop.obeyed("print('[NaN]')")["result"] == "[NaN]"
    assert shop.result_files(shop.obeyed(f"sys.stdout.buffer.write({PNG})")) == {"result.bin": PNG}


def test_a_tree_in_out_comes_as_one_archive(shop):
    task = shop.obeyed("os.mkdir('out/src'); open('out/src/a', 'w').write('A'); os.symlink('/', 'out/root')")
    archive = zipfile.ZipFile(io.BytesIO(shop.result_files(task)["out.zip"]))
    assert {name: archive.read(name) for name in archive.namelist()} == {"src/a": b"A"}


def test_a_failure_says_why_and_output_is_bounded(shop):
    failed = shop.obeyed("sys.exit('no water')")
    assert (failed["state"], failed["text"]) == ("failed", "the command exited with status 1: no water")
    assert "over 1 MiB" in shop.obeyed("while True: print('x' * 9999)")["text"]
    long_line = shop.obeyed("sys.stderr.write('x' * 5_000_000)")
    assert [len(each) for each in shop.progress(long_line["id"])] == [2000]
    assert "NUL" in shop.obeyed("", "a\0b")["text"]


@pytest.mark.slow
def test_a_flood_of_progress_is_thinned_and_its_last_line_is_the_reason(shop):
    task = shop.obeyed("sys.stderr.write('line\\n' * 300_000); sys.exit('the end')")
    assert task["text"].endswith(": the end")
    assert 200 <= len(shop.progress(task["id"])) <= 200 + PATIENCE_S / 5


def test_it_publishes_its_skill_and_holds_to_its_terms(shop, tmp_path):
    (tmp_path / "sum.py").write_text("import json, sys; print(sum(json.load(sys.stdin)))")
    skill = [
        "--description",
        "Adds",
        "--input-schema",
        '{"type": "array"}',
        "--result-schema",
        '{"type": "number"}',
    ]
    terms = ["--min-price", 2, "--min-time", "10m"]
    shop.serve("sum", *skill, *terms, "--", sys.executable, "sum.py", cwd=tmp_path)
    wait_until(lambda: "Adds" in str(shop.anna("skill.list", peer="tank")), "the skill arrives")
    assert "Adds" in shop.run("peers", "--as", "anna").stdout
    refused = shop.run(
        "task", "offer", "tank", "Add", "--domain", "sum", "--input", "1", "--as", "anna", status=1
    )
    assert 'is not of type "array"' in refused.stderr
    assert "at least 10m" in shop.wait(shop.offer("sum", input=[], deadline="5m"))["text"]
    task = shop.offer("sum", input=[1, 2], stake=90)
    counter = shop.wait(task, until="countered")["counter"]
    assert (counter["price"], counter["stake"]) == (2, 0)
    shop.anna("task.revise", id=task)
    assert shop.wait(task)["result"] == 3


def test_a_mistake_is_named_at_once(shop):
    assert (
        "no program 'nonesuch'" in shop.run("serve", "x", "--as", "tank", "--", "nonesuch", status=1).stderr
    )
    assert "already serves" in shop.run("serve", "obey", "--as", "tank", "--", "true", status=1).stderr


@pytest.mark.parametrize("by", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_a_cancel_and_the_servers_end_each_end_the_whole_process_group(shop, by):
    server = shop.serve(domain := by.name.lower(), "--", "sh", "-c", LINGERING)
    task, processes = shop.lingering(domain)
    shop.anna("task.cancel", id=task)
    wait_for_the_end_of(processes)
    task, processes = shop.lingering(domain)
    server.send_signal(by)
    wait_for_the_end_of(processes)
    assert shop.wait(task)["state"] == "failed"
    assert server.wait(PATIENCE_S) == (0 if by == signal.SIGTERM else -by)


@pytest.mark.slow
def test_a_deadline_ends_even_a_command_that_ignores_sigterm(shop):
    shop.serve("late", "--", "sh", "-c", f"trap '' TERM; {LINGERING}")
    for seconds in (1, 4, 16, 64):  # on a busy machine, it may pass before the command has begun
        task = shop.wait(shop.offer("late", deadline=seconds))
        if said := shop.progress(task["id"]):
            break
    assert "deadline passed" in task["text"]
    wait_for_the_end_of([int(each) for each in said[0].split()])


@pytest.mark.slow
def test_it_outlasts_a_restart_of_the_node(tmp_path):
    with Workshop(tmp_path / "home") as shop:
        once = f'if [ -e "$0" ]; then echo done; else touch "$0"; {LINGERING}; fi'
        shop.open().serve("water", "--idempotent", "--", "sh", "-c", once, tmp_path / "tried")
        task, processes = shop.lingering("water")
        shop.kill()
        wait_for_the_end_of(processes)
        shop.start()
        assert shop.wait(task)["result"] == "done"


def test_the_example_has_a_coding_cli_return_a_patch(shop, tmp_path):
    need_program("git")
    example = REPOSITORY / "examples/coding_worker.sh"
    assert len(example.read_text().splitlines()) <= 30
    (repository := tmp_path / "project").mkdir()
    (repository / "README").write_text("Hello\n")
    for words in ("init -q", "add .", "-c user.name=a -c user.email=a@b.example commit -qm first"):
        subprocess.run(["git", "-C", repository, *words.split()], check=True)
    coder = ["sh", "-c", "cat > NOTES; echo Wrote the notes."]  # in place of a model
    shop.serve("code", "--", example, repository, *coder)
    task = shop.wait(shop.offer("code", "Add notes; $(false)"))
    assert task["result"] == "Wrote the notes."
    subprocess.run(
        ["git", "-C", repository, "apply"], input=shop.result_files(task)["change.patch"], check=True
    )
    assert (repository / "NOTES").read_text().startswith("Add notes; $(false)\n")


@pytest.mark.slow
def test_it_serves_by_url_with_a_token_and_its_command_is_not_the_owner(shop, tmp_path, monkeypatch):
    url = shop.call("listen", address="0")["url"]
    token = shop.call("token.new?as=tank", name="worker", may=["task.serve:remote"])["token"]
    monkeypatch.setenv("HOLON_TOKEN", f"{token}\n")
    elsewhere = Node(tmp_path / "no home")
    widen = [sys.executable, "-m", "holon_node", "--home", str(shop.home), "token", "list", "--as", "tank"]
    with elsewhere:
        server = elsewhere.spawn(
            "serve", "remote", "--url", f"{url}/", "--", *widen, stderr=subprocess.PIPE, text=True
        )
        assert server.stderr.readline().startswith("Serving")
        assert shop.wait(task := shop.offer("remote"))["state"] == "failed"
        assert "The request has no token" in shop.progress(task)[0]
        shop.call("token.revoke?as=tank", name="worker")
        assert server.wait(PATIENCE_S) == 1
        assert "revoked" in (said := server.stderr.read()) and "stopped" not in said


@pytest.mark.slow
def test_a_token_without_files_rejects_them_and_only_the_owner_is_told_why(shop, monkeypatch):
    token = shop.call("token.new?as=tank", name="plain", may=["task.serve:plain"])["token"]
    file = shop.anna("attachment.add", name="a.txt", text="a")["hash"]
    monkeypatch.setenv("HOLON_TOKEN", token)
    server = shop.serve("plain", "--", "sh", "-c", "echo a > out/a.txt")
    monkeypatch.delenv("HOLON_TOKEN")
    task = shop.wait(shop.offer("plain", files=[file]))
    assert (task["state"], task["text"]) == ("rejected", "the worker does not take files")
    assert "token new" in server.stderr.readline()
    task = shop.wait(shop.offer("plain"))
    assert (task["state"], task["text"]) == ("failed", "the worker cannot send files")
    assert "token new" in server.stderr.readline()
