from tests.node.sandbox.conftest import live

__all__ = ["live"]
