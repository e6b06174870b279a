"""Agents: workflow tracks in which a language model decides what to do.

`track.py` registers the kind of track, and `agent_loop.py` runs it: ask the model, make the tool calls in its
reply, and repeat until it gives an answer that passes the track's check. The model has three tools
(`tools.py`): run code, send a message, and work with tasks. All three go through the sandbox's policy with
the grants of the track's group, so a model can do no more than the group's code could, whatever it is told.
`guards.py` extends that to code that reconfigures its own holon.

Every call of a model is paid for in advance, against the budgets of the track, the run and the day
(`budgets.py`), and recorded in `ledger.py`. A child holon spends its parent's budget (`sponsors.py`).

All that a model is sent and all that it answers is kept for the owner (`record.py`, `transcripts.py`).

Between runs an agent remembers only its recent conversation with each peer (`conversations.py`), a few notes
(`notes.py`, `complaints.py`), and what its code saves.
"""

from holon_node.automation.agents import spending as spending
from holon_node.automation.agents import sponsors as sponsors
from holon_node.automation.agents.feature import AGENTS as AGENTS
from holon_node.automation.agents.model_choice import has_model as has_model
from holon_node.automation.agents.settings import MODELS as MODELS
from holon_node.automation.agents.settings import Limits as Limits
from holon_node.automation.agents.task_tool import TaskAction as TaskAction
from holon_node.automation.agents.track import agent_track as agent_track
