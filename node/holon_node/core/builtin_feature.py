"""What the core itself stores and runs."""

from holon_node.core import approvals, config, gaps, history, holons, idempotency, residence, tables, timers
from holon_node.core.features import Feature

CORE = Feature(
    tables=(
        *(holons.HOLONS, holons.NAMES, holons.SEATS),
        *(history.EVENTS, history.INDEX, history.HEADS),
        *(gaps.GAPS, gaps.CHECKPOINTS),
        *(idempotency.DONE, idempotency.ORDER, idempotency.COUNTS),
        config.CONFIGS,
        *(timers.TIMERS, timers.PARKED, timers.DEFERRED, timers.JOBS),
        *(tables.ABSENT, residence.COUNT, residence.REMAINS),
        approvals.APPROVALS,
    ),
    events=(residence.HOLON,),
    reactions=dict.fromkeys((residence.RECOVERED, residence.SETTLED), timers.resume_after_hold),
    services=(timers.run_timers, timers.run_jobs, residence.purge_remains),
    checks=(timers.check_failures,),
    settled={residence.HELD: lambda scope, alert: True},  # `doctor` reports the hold itself, while it lasts
)
