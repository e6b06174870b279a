"""Ties between outputs: a pump's `while_open`, and an `interlock` with another holon's output.

The holon whose table names the other output is the *watcher*. It tells the *watched* holon what its own
output is doing, and is told the same, at once on every change. `watcher.py` and `watched.py` are the two
ends, and `station_ties.py` joins them to one station. Between nodes they talk over the link, and on one node
by a plain call, so that no queue stands between a valve and its pump. specs/devices.md has the rules.

A pump relies on a statement that expires: "this valve is open, until so long after your question". It counts
that from the moment it asked, on its own clock, so a late answer can only make it stop sooner.

An interlock cannot rely on expiry, because a relay may stay on while its node is dead. So before the
watcher's output starts, the watched holon stores a promise to *keep* its own output safe. Only the watcher's
word that its output is safe again ends the promise. If both want to start at once, the lower id goes first.
"""
