"""The guard, which lets a valve, a heater or a vent leave its safe state only for a limited time.

That time is a *lease*. `limits.py` decides whether one may begin, and `leases.py` stores it before anything
is switched. `guard.py` ends it on time, and `usage.py` counts it against the day. `drives.py` sends the
commands, repeats them, and says whether the device itself has confirmed them. `ties/` binds a pump
to its valves, and an output to those of other holons that it is interlocked with.
"""
