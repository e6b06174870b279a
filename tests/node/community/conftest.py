import pytest

from tests.node.community.chat import Ngircd
from tests.node.sandbox.conftest import holon, live, web

__all__ = ["holon", "live", "web"]


@pytest.fixture
def ngircd():
    with Ngircd() as server:
        yield server
