"""Python in a fresh instance: its value, its output, its errors and its limits."""

import os

import pytest

from holon_plugins import Failure, Refusal, limits


async def failure_of(run):
    with pytest.raises(Failure) as raised:
        await run
    return raised.value


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("", None),
        ("x = 2", None),
        ("x = 2\nx * 21", 42),
        ("2**80", 2**80),
        ("'grüß 🌱'", "grüß 🌱"),
        ("'\\ud800'", "?"),
        ("(1, {2, 3})", [1, [2, 3]]),
        ("[float('nan'), b'a', {(1, 2): 3}]", ["nan", "b'a'", {"(1, 2)": 3}]),
        ("import datetime\ndatetime.datetime.strptime('2027-05', '%Y-%m').date()", "2027-05-01"),
        ("import dataclasses\n@dataclasses.dataclass\nclass Bed:\n  n: int\nBed(1)", {"n": 1}),
        ("import sqlite3\nsqlite3.connect(':memory:').execute('select 1 + 1').fetchone()", [2]),
        ("b'\\x80'.decode('cp1252')", "€"),
        ("import sys\nsys.exit(0)", None),
        ("x = 1\r\nx + 1\r\n", 2),
    ],
)
async def test_the_value_is_the_last_expression(bench, source, value):
    assert await bench.run(source) == value


async def test_nothing_is_left_from_an_earlier_run(bench):
    draw = "import json, random, uuid\nseen = hasattr(json, 'mark')\njson.mark = 1\n"
    first, second = [await bench.run(draw + "seen, random.random(), str(uuid.uuid4())") for _ in range(2)]
    assert (first[0], second[0]) == (False, False)
    assert first[1] != second[1]
    assert first[2] != second[2]


async def test_given_values_read_as_attributes(bench):
    assert await bench.run("event.data['value']", variables={"event": {"data": {"value": 7}}}) == 7


async def test_a_traceback_has_the_users_own_lines_and_no_others(bench):
    failure = await failure_of(bench.run("import json\n\ndef parse():\n    return json.loads('{')\nparse()"))
    assert (failure.kind, failure.line) == ("exception", 4)
    assert 'File "<code>", line 5' in failure.traceback
    assert "return json.loads('{')" in failure.traceback
    assert failure.traceback.count("File ") == 2


async def test_a_syntax_error_names_its_line(bench):
    failure = await failure_of(bench.run("x = 1\nif x\n  pass"))
    assert failure.line == 2
    assert failure.message.startswith("SyntaxError")


async def test_a_missing_module_lists_those_that_exist(bench):
    assert "statistics" in (await failure_of(bench.run("import numpy"))).message


async def test_the_guest_has_no_authority_of_its_own(bench, tmp_path):
    (tmp_path / "note").write_text("private")
    assert os.environ
    assert await bench.run("import os\ndict(os.environ)") == {}
    for source in (f"open({str(tmp_path / 'note')!r}).read()", "import socket\nsocket.socket()"):
        assert "no files or network of its own" in (await failure_of(bench.run(source))).message


async def test_a_refusal_is_an_exception_that_code_can_handle(bench):
    async def refuse(name, arguments):
        raise Refusal("denied", "Not today.")

    assert await bench.run("try: ask()\nexcept Denied as e: r = str(e)\nr", refuse) == "Not today."
    assert (await failure_of(bench.run("ask()", refuse))).kind == "denied"


@pytest.mark.parametrize(
    ("source", "allowed", "kind", "words"),
    [
        ("while True: pass", {"cpu_s": 0.1}, "cpu", "0.1 s of CPU"),
        (
            "while True:\n try:\n  while True: pass\n except BaseException: pass",
            {"cpu_s": 0.1},
            "cpu",
            "loop",
        ),
        ("import re\nre.match('(a+)+b', 'a' * 99)", {"cpu_s": 0.1}, "cpu", "CPU"),
        ("while True: ask()", {"cpu_s": 0.1}, "cpu", "CPU"),
        ("while True: pass", {"time_s": 0.1}, "time", "time limit of 0.1 s"),
        ("import time\ntime.sleep(3600)", {}, "time", "sleep"),
        ("while True: sleep(0.01)", {"time_s": 0.2}, "time", "time limit"),
        ("x = 'a' * 10**9", {}, "memory", "64 MiB"),
        ("x = []\nwhile True: x.append([0] * 100)", {"memory_mib": 32}, "memory", "32 MiB"),
        ("def f(): f()\nf()", {}, "stack", "RecursionError"),
        ("import json\njson.loads('[' * 10**6)", {}, "stack", "nested too deeply"),
        ("while True: print('x' * 1000)", {}, "output", "flooding"),
        ("while True: print()", {}, "output", "flooding"),
        ("'x' * 2_000_000", {}, "invalid", "1 MiB"),
        ("x = []\nfor _ in range(300): x = [x]\nx", {}, "invalid", "cannot be read"),
        ("#" * 300_000, {}, "invalid", "256 KiB"),
        ("import os\nos._exit(0)", {}, "trap", "crashed"),
    ],
    ids=lambda each: str(each)[:30],
)
async def test_a_runaway_ends_in_a_clear_error(bench, source, allowed, kind, words):
    failure = await failure_of(bench.run(source, **allowed))
    assert failure.kind == kind
    assert words in failure.message
    assert await bench.run("'next'") == "next"


async def test_output_is_bounded_and_outlives_the_instance(bench):
    assert await bench.run("print('x' * 100_000)\n1") == 1
    assert (len(bench.usage.output), bench.usage.truncated) == (limits.OUTPUT_KEPT, True)
    await failure_of(bench.run("import os, sys\nprint('a')\nprint('b', file=sys.stderr)\nos._exit(1)"))
    assert (bench.usage.output, bench.usage.truncated) == ("a\nb\n", False)
    await bench.run("print('no newline', end='')")
    assert bench.usage.output == "no newline"


@pytest.mark.parametrize(
    "arguments", ["'['", "'[]'", "'{\"a\": NaN}'", '\'{"a": "\\\\ud800"}\'', "' ' * 7_000_000"]
)
async def test_the_host_is_never_handed_what_is_not_a_json_object(bench, arguments):
    async def host(name, given):
        pytest.fail("the host was called")

    answer = await bench.run(f"from wit_world.imports import host\nhost.call('ask', {arguments})", host)
    assert answer.startswith('{"error"')
