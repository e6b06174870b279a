"""Workflows: what a holon does by itself when an event happens or a time comes.

A *group* in holon.toml names the events that wake it, its grants and its steps, which are called *tracks*.
Each event that it takes starts a *run*. A track either works, as code and agents do, and holds one of the
group's slots meanwhile, or it waits for a task, an event, a time or an approval, and is then only a row.

Groups and runs are rows, and a group's cursor moves in the commit that starts its run, so each event starts
at most one run of a group, even across a crash. What is in memory (`dispatcher.py`) is rebuilt at each start.
An event takes this path:

1. `follower.py` reads it, and `router.py` finds the groups and runs that subscribe to it.
2. `group_cursor.py` starts a run, or skips the event and records why.
3. `run_driver.py` decides which tracks begin, by the tables in `states.py`, and saves the run.
4. `track_workers.py` runs a working track outside any transaction, and `waits.py` polls a waiting one.
5. `run_drafts.py` applies the track's result, with its retries and loops, and step 3 follows again.

After a crash a working track runs again from its top. `journal.py` replays the `once` calls that it had made,
so none is made twice. If the node stopped in the middle of one, `recovery.py` interrupts the run, and the
group's recovery track or the owner must say whether the call happened.

Agents and teams add their own kinds of track: see `track_kinds.py`.
"""

from holon_node.automation.workflows import code_lint as code_lint
from holon_node.automation.workflows import conditions as conditions
from holon_node.automation.workflows import groups as groups
from holon_node.automation.workflows import operations as operations
from holon_node.automation.workflows import records as records
from holon_node.automation.workflows import run_reports as run_reports
from holon_node.automation.workflows import states as states
from holon_node.automation.workflows import story as story
from holon_node.automation.workflows import task_duties as task_duties
from holon_node.automation.workflows import timetables as timetables
from holon_node.automation.workflows import variables as variables
from holon_node.automation.workflows import waits as waits
from holon_node.automation.workflows.countdowns import Countdown as Countdown
from holon_node.automation.workflows.countdowns import is_over as is_over
from holon_node.automation.workflows.feature import workflows as workflows
from holon_node.automation.workflows.follower import would_wake as would_wake
from holon_node.automation.workflows.journal import RecordingCall as RecordingCall
from holon_node.automation.workflows.journal import decide_with_retry as decide_with_retry
from holon_node.automation.workflows.records import Wait as Wait
from holon_node.automation.workflows.run_driver import RunDriver as RunDriver
from holon_node.automation.workflows.settings import Group as Group
from holon_node.automation.workflows.settings import Name as Name
from holon_node.automation.workflows.settings import Track as Track
from holon_node.automation.workflows.subscriptions import Subscription as Subscription
from holon_node.automation.workflows.subscriptions import raw_event_at as raw_event_at
from holon_node.automation.workflows.track_kinds import Done as Done
from holon_node.automation.workflows.track_kinds import Failed as Failed
from holon_node.automation.workflows.track_kinds import Opening as Opening
from holon_node.automation.workflows.track_kinds import Suspended as Suspended
from holon_node.automation.workflows.track_kinds import TrackKind as TrackKind
from holon_node.automation.workflows.track_kinds import Turn as Turn
from holon_node.automation.workflows.track_kinds import section_in as section_in
