"""What retention adds to the node."""

from holon_node.core.features import Feature
from holon_node.retention import ages, checks, ledger, rounds, settings

RETENTION = Feature(
    tables=(ages.UPTIMES, ages.MARKS, ledger.LEDGERS, ledger.SPARED),
    sections=(settings.SETTINGS,),
    services=(rounds.run_rounds,),
    checks=(checks.check_retention,),
)
