from tests.node.upkeep.alerts.test_alerts import phone

__all__ = ["phone"]
