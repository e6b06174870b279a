import pytest

from tests.node.automation.sandbox.conftest import holon, live, web
from tests.node.automation.templates.community.chat import Ngircd

__all__ = ["holon", "live", "web"]


@pytest.fixture
def ngircd():
    with Ngircd() as server:
        yield server
