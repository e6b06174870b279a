"""The passphrase prompt, on a real terminal."""

import os
import subprocess
import sys

PROGRAM = """
from holon_node import HolonError
from holon_node.cli.moving import passphrase

for _ in range(3):
    try:
        print(ascii(passphrase(new=True)))
    except HolonError as error:
        print(error.problem)
"""


def test_a_passphrase_is_hidden_asked_twice_and_refused_if_it_is_not_text():
    keyboard, terminal = os.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "HOLON_PASSPHRASE"}
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM],
        stdin=terminal,
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=environment | {"PYTHONIOENCODING": "utf-8"},
        start_new_session=True,
    ) as asking:
        os.close(terminal)
        screen = b""
        for turn, typed in enumerate(
            [b"caf\xe9", b"secret", b"secrte", *["secret caf\xe9 table".encode()] * 2]
        ):
            while screen.count(b": ") <= turn:
                screen += os.read(keyboard, 1024)
            os.write(keyboard, typed + b"\n")
        said = asking.communicate(timeout=120)[0].decode().splitlines()
    os.close(keyboard)
    assert said == [
        "What was typed is not valid text.",
        "The two passphrases differ.",
        "'secret caf\\xe9 table'",
    ]
    assert b"secr" not in screen
