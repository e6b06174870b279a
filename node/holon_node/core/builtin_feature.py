"""What the core itself stores and runs."""

from holon_node.core import approvals, config, gaps, history, holons, idempotency, residence, tables, timers
from holon_node.core.concerns import Watch
from holon_node.core.features import Feature, tables_in

CORE = Feature(
    tables=tables_in(holons, history, gaps, idempotency, config, timers, tables, residence, approvals),
    events=(residence.HOLON,),
    reactions=dict.fromkeys((residence.RECOVERED, residence.SETTLED), timers.resume_after_hold),
    services=(timers.run_timers, timers.run_jobs, residence.purge_remains),
    concerns=(Watch(timers.failing_work),),
    settled={residence.HELD: lambda scope, alert: True},  # `doctor` reports the hold itself, while it lasts
)
