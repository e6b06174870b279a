"""Sensors whose values are computed from other sensors of the same holon.

`sensor.py` watches the inputs, fails when one of them does, and records what a *formula* gives. The formulas
are in `climate.py`, `combinations.py`, `rate.py` and `integral.py`. None of them reads the store.
"""
