import pytest

from holon_node.upkeep.moving import encryption
from tests.node.work.reputation.conftest import deal  # noqa: F401


@pytest.fixture(autouse=True)
def cheap_passphrases(monkeypatch):
    """The real cost is paid in tests/end_to_end."""
    monkeypatch.setattr(encryption, "MEMORY_KIB", 8)
