"""The demo, installed the way that the README says, away from the checkout."""

import filecmp
import os
import re
import shutil
import subprocess
import sys

import httpx
import pytest

from tests.end_to_end.bytecode import lend_bytecode
from tests.end_to_end.processes import Node, environment
from tests.needs import REPOSITORY, need, need_program

pytestmark = pytest.mark.timeout(1200)  # with an empty cache, uv downloads every dependency

PACKAGE = "plugins/holon_plugins"


def run(*command, folder, **variables):
    inherited = {k: v for k, v in environment(**variables).items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(command, cwd=folder, env=inherited, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """What a commit of the working tree would hold."""
    need_program("uv")
    need_program("git")
    need((REPOSITORY / ".git").exists(), "needs a git checkout")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", folder=REPOSITORY)
    for name in listed.split("\0"):
        if (REPOSITORY / name).is_file():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, tmp_path / "source" / name)
    return tmp_path / "source"


def install(requirement, source, **variables):
    folder = source.parent
    said = run(
        *(source / "install.sh", requirement),
        folder=folder,
        CC="false",  # no compiler
        UV_COMPILE_BYTECODE="0",  # of every dependency, which takes longer than all the rest
        UV_PYTHON=sys.executable,
        UV_TOOL_DIR=str(folder / "tools"),
        UV_TOOL_BIN_DIR=str(folder / "bin"),
        **variables,
    )
    lend_bytecode(folder / "tools")
    shutil.rmtree(source)
    return said


def play(folder):
    assert "trust" in run(folder / "bin" / "holon-node", "demo", "--once", folder=folder).lower()


def check_chart_library(node):
    """Git ignores it, so only the build can have put it into the package."""
    origin = node.call("web.link", person="anna")["url"].partition("/#")[0]
    with httpx.Client(base_url=origin, trust_env=False) as browser:
        paths = re.findall(r'"(/vendor/uplot[^"]+)"', browser.get("/").text)
        script, styles = (browser.get(each).raise_for_status().text for each in sorted(paths))
    assert "var uPlot=" in script and ".uplot" in styles


def with_no_tools(folder, cache):
    """A node that has nothing else on its PATH."""

    class Installed(Node):
        def command(self, *arguments, under=()):
            bare = ("env", "-i", f"PATH={folder / 'bin'}", f"HOLON_CACHE={cache}")
            return [*under, *bare, "holon-node", "--home", str(self.home), *arguments]

    return Installed(folder / "tank")


@pytest.mark.slow
def test_a_wheel_that_is_built_from_the_sdist_runs_code_and_the_demo(source, tmp_path):
    run("uv", "build", "--sdist", "--out-dir", tmp_path, folder=source)
    run("tar", "--extract", "--file", *tmp_path.glob("*.tar.gz"), folder=tmp_path)
    (unpacked,) = tmp_path.glob("holon_node-*/")
    # The checkout's component saves a build and a compile. It is kept only if the sdist has all its sources.
    for built in (REPOSITORY / PACKAGE).glob("python.wasm*"):
        shutil.copy(built, unpacked / PACKAGE)
    run("uv", "build", "--wheel", "--out-dir", tmp_path, folder=unpacked)
    assert filecmp.cmp(REPOSITORY / PACKAGE / "python.wasm", unpacked / PACKAGE / "python.wasm")
    shutil.rmtree(unpacked)

    install(*tmp_path.glob("*.whl"), source)
    with with_no_tools(tmp_path, os.environ["HOLON_CACHE"]) as tank:
        tank.start().run("new", "tank")
        tank.run("plugin", "add", "memory")
        assert tank.json("code", "plugins.memory.remember('It works', 'a test')['id']")["value"] == 1
        tank.run("plugin", "add", "calendar")
        tank.run("plugin", "new", tmp_path / "greeter")
        tank.run("plugin", "test", tmp_path / "greeter.py")
        check_chart_library(tank)
    play(tmp_path)


@pytest.mark.slow
def test_an_install_from_a_git_url_builds_the_sandbox_compiles_it_once_and_runs_the_demo(source, tmp_path):
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    run("git", "init", folder=source)
    run("git", "add", ".", folder=source)
    run("git", *author, "commit", "--no-verify", "--message", "Everything", folder=source)

    said = install(f"git+{source.as_uri()}", source, HOLON_CACHE=str(tmp_path / "empty cache"))
    assert "Compiling Python for this machine" in said
    with with_no_tools(tmp_path, tmp_path / "empty cache") as tank:
        tank.start().run("new", "tank")
        first, second = tank.run("code", "6 * 7"), tank.run("plugin", "add", "memory")
        assert first.stdout == "42\n"
        assert "Compiling" not in first.stderr + second.stderr
        assert tank.json("code", "plugins.memory.remember('It works', 'a test')['id']")["value"] == 1
        check_chart_library(tank)
    play(tmp_path)


def install_with(programs, folder, *arguments):
    """Runs install.sh where each of these programs is a line of shell."""
    for name, script in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    env = environment(PATH=f"{folder}:/usr/bin:/bin", XDG_CACHE_HOME=str(folder), SUDO_USER="root")
    return subprocess.run([REPOSITORY / "install.sh", *arguments], env=env, capture_output=True, text=True)


def test_a_build_that_fails_changes_nothing_and_says_how_to_use_a_wheel(tmp_path):
    uv = f'echo "$1 $2" >> {tmp_path}/calls; [ "$1" != build ]'
    done = install_with({"uv": uv, "awk": "echo 1"}, tmp_path)
    assert "little memory" in done.stdout and "./install.sh WHEEL" in done.stdout
    assert done.returncode == 1 and "nothing was changed" in done.stderr and "uv build --wheel" in done.stderr
    assert "tool install" not in (tmp_path / "calls").read_text()


def test_an_intel_mac_is_told_that_it_needs_compilers_and_a_missing_wheel_is_named(tmp_path):
    done = install_with({"uv": "true", "uname": "echo Darwin x86_64"}, tmp_path, "dist/*.whl")
    assert "Intel Mac" in done.stdout and "Rust" in done.stdout
    assert done.returncode == 1 and "There is no file dist/*.whl" in done.stderr


def test_a_32_bit_system_is_refused_before_anything_is_installed(tmp_path):
    done = install_with({"getconf": "echo 32", "uv": f"touch {tmp_path}/ran"}, tmp_path)
    assert done.returncode == 1 and "32-bit" in done.stderr and "OS Lite (64-bit)" in done.stderr
    assert not (tmp_path / "ran").exists()
