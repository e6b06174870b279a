"""Tasks: negotiated work between a requester and a worker.

Each side keeps its own record, and changes it only by a *move*: a signed envelope such as an offer, an
acceptance or a result. Both check each move against the table in `holon_protocol.tasks`, so they reach the
same state without ever waiting for each other. The moves' signed headers are kept, because receipts are made
of them.

Read `records.py`, and then `moves.py`, which applies our moves and the peer's alike. Ours start in
`requester_operations.py` and `worker_operations.py`, and the peer's in `incoming.py`. `task_servers.py` lets
a Python program take every offer in a domain. `reconciliation.py`, `recalled_tasks.py` and `peer_records.py`
matter only after a restore from a backup. `skills.py` publishes what this holon takes and gives in each
domain, and learns the same of its peers.
"""

from holon_node.work.tasks import moves as moves
from holon_node.work.tasks import records as records
from holon_node.work.tasks import requester_operations as requester_operations
from holon_node.work.tasks import schemas as schemas
from holon_node.work.tasks import skill_operations as skill_operations
from holon_node.work.tasks import skills as skills
from holon_node.work.tasks import task_reports as task_reports
from holon_node.work.tasks import task_servers as task_servers
from holon_node.work.tasks import worker_operations as worker_operations
from holon_node.work.tasks.exposure import BY_TASK as BY_TASK
from holon_node.work.tasks.feature import TASKS as TASKS
from holon_node.work.tasks.records import Record as Record
from holon_node.work.tasks.records import TaskReference as TaskReference
from holon_node.work.tasks.requester_operations import give_verdict as give_verdict
from holon_node.work.tasks.task_reports import Task as Task
