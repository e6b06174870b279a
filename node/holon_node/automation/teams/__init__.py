"""Holons that create holons: children that a parent supervises, and teams that delegate to their members.

A team is a holon of its own, on its founder's node. The founder offers each role to a peer as a task
(`recruitment.py`), after looking for more peers if need be (`strangers.py`). The peer answers and connects
with the team (`membership.py`). A `delegate` track then splits the team's work into *parts* (`parts.py`).
`delegation.py` offers each part to a member, checks the result, and gives the part to another member if that
one fails or falls silent. `children/` has the supervised children, and the code that creates and retires both
kinds of holon.

There is no second mechanism: all of this is rows about ordinary holons, tasks and connections. When one of
those changes, a reaction only defers a timer, whose handler, `evaluate`, works out the next step from the
rows. So no task is moved from inside another task's move, and a fault here cannot make a peer's envelope
fail. What takes time, such as git or a check, is a job. `core/timers.py` retries both.

A founder or parent changes the holon that it created inside its own transaction, which is why the two share a
node.
"""

from holon_node.automation.teams import family as family
from holon_node.automation.teams import holders as holders
from holon_node.automation.teams.feature import TASK_ACTIONS as TASK_ACTIONS
from holon_node.automation.teams.feature import TEAMS as TEAMS
from holon_node.automation.teams.feature import TRACKS as TRACKS
from holon_node.automation.teams.team_reports import holarchy as holarchy
