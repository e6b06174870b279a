"""Children: holons that a parent creates for one piece of work, and supervises through a task.

`creation.py` creates the child and offers it the task. The child can be given only grants that its creator
has (`created_holons.py`). `supervisor.py` holds it to its limits, judges its result with the parent's own
check (`checks.py`), and retires it. A child that changes files may work in a git worktree (`worktrees.py`),
whose changes the parent reviews and applies (`parent_operations.py`).
"""
