"""`holon-node conform`: tests any implementation of the protocol against the core of specs/, and bundles.

The *target* is the holon that issued a ticket. The *tester* joins it as a throwaway peer, from two local
nodes that only dial, and sees nothing but the wire. It builds envelopes without the node's own code
(`personas`), so that it can also sign what no correct holon would.

`rules` lists every rule, and `checks/` has the checks, by topic. An active check is a function that sends
something through the `Tester` and judges the answer. Passive checks judge all that the target sends during
the whole run: `frame_monitor` each frame, and `task_tracker` each move in a task. Some rules bind the target
only when it acts first. For those, `cues` asks the target's owner to do something, and waits to see it.

`runner` runs the checks in order, replaces the link if one has spoiled it, tidies up, and reports each rule
as passed, failed or not tested (`results`). A check is skipped when one that it depends on has failed, so
that one fault fails one rule.
"""
