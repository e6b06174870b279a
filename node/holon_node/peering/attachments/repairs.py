"""After `repair`: a file that lacks a chunk is no longer here, or it would be read as a shorter one."""

from collections.abc import Set

from holon_node.core.steps import Step
from holon_node.peering.attachments import records


def repair(step: Step, lost: Set[str]) -> None:
    for _, known in list(step.scan(records.KNOWN)) if records.CHUNKS.name in lost else ():
        if (blob := known.whole) is None:
            continue
        # Past the transaction, which would keep each chunk in memory.
        keys = (step.prefix + records.chunk_key(blob, index) for index in range(blob.got))
        if any(step.runtime.store.get(records.CHUNKS.name, key) is None for key in keys):
            records.release(step, blob)
            records.save(step, known.changed(whole=None, problem="part of it was lost to damage"))
