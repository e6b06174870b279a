"""The data of the Charts page.

A chart is a *grid* of periods in one time zone (`grids.py`). Each *source*, which is a holon of this node or
a peer, tells its statistics for that span (`sources.py`), and each value goes into the cell that holds the
middle of its period. So sources in other zones, with other clocks or of an earlier version all fit one time
axis. `setpoints.py` finds the lines that the configuration draws, `reports.py` puts a chart together, and
`spreadsheets.py` writes it as CSV.
"""
