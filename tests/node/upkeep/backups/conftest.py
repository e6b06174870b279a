from tests.node.upkeep.moving.conftest import cheap_passphrases  # noqa: F401
