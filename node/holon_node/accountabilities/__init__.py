"""Accountabilities with checks: whether a holon does what its charter says.

Each `[accountabilities.NAME]` table (`settings.py`) checks a sensor, a group or the holon's tasks. The node
evaluates it (`verdicts.py`), so a check goes on when the holon's own code fails. It is *kept*, *broken*
or *unknown*. The last two are concerns.

A `Monitor` for each holon (`monitors.py`) re-evaluates when something changes, and counts the seconds kept
and broken. Only those two are stored, as statistics, so any time that nobody counted is unknown: a crash
cannot make a holon look better than it was. `outcomes.py` remembers how recent runs and tasks ended, and
`operations.py` reports, also on peers.
"""

from holon_node.accountabilities import operations as operations
from holon_node.accountabilities.feature import ACCOUNTABILITIES as ACCOUNTABILITIES
