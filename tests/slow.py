"""Which tests are slow, and the option `--slow`, which runs them too.

A test is slow if it installs something, makes namespaces, drives a browser or another implementation, or
takes more than about two seconds of CPU.
"""

import pytest

PATHS = (
    "tests/browser/",
    "tests/interop/",
    "tests/zigbee/",
    "tests/end_to_end/test_a2a_peers.py",
    "tests/end_to_end/test_a2a_server.py",
    "tests/node/automation/a2a_peers/test_with_the_sdk.py",
    "tests/node/automation/agents/test_sdks.py",
    "tests/node/automation/mcp/test_servers.py",
)
FIXTURES = {"lan", "aedes"}  # network namespaces, and a broker that npm installs


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --slow, or if the command line names its file")


def pytest_itemcollected(item):
    if item.nodeid.startswith(PATHS) or FIXTURES.intersection(item.fixturenames):
        item.add_marker("slow")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    # Skipped from here and not by a mark, so that the summary has one line for all of them.
    if is_left_out(item):
        pytest.skip("slow: run it with --slow, or by naming its file")


def is_left_out(item):
    wanted = item.config.getoption("slow") or item.session.isinitpath(item.path)
    return not wanted and item.get_closest_marker("slow") is not None
