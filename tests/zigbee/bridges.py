"""Starts bridge/, which is the real Zigbee2MQTT over a simulated radio, and gives it orders."""

import json
import subprocess
import tempfile
from pathlib import Path

FOLDER = Path(__file__).parent / "bridge"


def models(kind):
    return json.loads(subprocess.check_output(["node", "main.js", "--list", kind], cwd=FOLDER))


class Bridge:
    """`devices` maps each name to `MODEL,KEY=VALUE,...`."""

    def __init__(self, port, devices, **settings):
        self._command = ["node", "main.js", f"--port={port}", f"--settings={json.dumps(settings)}"]
        self._command += [f"{name}={model}" for name, model in devices.items()]

    def __enter__(self):
        self._log = tempfile.TemporaryFile("w+")
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            self._command, cwd=FOLDER, stdin=pipe, stdout=pipe, stderr=self._log, text=True
        )
        try:
            self._answer()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.communicate()
        self._log.close()

    def _answer(self):
        line = self._process.stdout.readline()
        if not line:
            self._log.seek(0)
            raise AssertionError(f"the bridge has stopped: {self._log.read()[-2000:]}")
        answer = json.loads(line)
        assert "error" not in answer, answer["error"]
        return answer

    def order(self, *words):
        """Returns the device's physical state."""
        print(*words, file=self._process.stdin, flush=True)
        return self._answer()

    def is_open(self, name):
        return bool(self.order("show", name)["open"])

    def lengths_s(self, name):
        """Of the runs that have ended."""
        runs = self.order("show", name)["runs"]
        return [(run["closed_ms"] - run["opened_ms"]) / 1000 for run in runs if run["closed_ms"]]
