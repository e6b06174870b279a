"""What devices put into the statistics, and what the numbers of each series mean.

`sensor_series.py` counts readings, and `recent.py` keeps their last week in finer detail. `meters.py`
and `runs.py` count what was used. `intake.py` counts what a version without statistics left in the history.
"""
