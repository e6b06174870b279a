"""Tasks: negotiated work between a requester and a worker, by the table in `holon_protocol.tasks`."""

from holon_node.work.tasks import (
    moves,
    records,
    requester_operations,
    schemas,
    task_reports,
    task_servers,
    worker_operations,
)
from holon_node.work.tasks.exposure import BY_TASK
from holon_node.work.tasks.feature import TASKS
from holon_node.work.tasks.records import Record, TaskReference
from holon_node.work.tasks.requester_operations import give_verdict
from holon_node.work.tasks.task_reports import Task

__all__ = [
    "BY_TASK",
    "TASKS",
    "Record",
    "Task",
    "TaskReference",
    "give_verdict",
    "moves",
    "records",
    "requester_operations",
    "schemas",
    "task_reports",
    "task_servers",
    "worker_operations",
]
