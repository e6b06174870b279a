from tests.node.automation.sandbox.conftest import live

__all__ = ["live"]
