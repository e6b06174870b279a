"""Answers "what would this configuration have done?" from recorded readings.

`engine.py` runs the node's real workflows, sandbox and guards on a mock clock and a scratch store
(`scratch_ports.py`). It is a runtime of its own, with no home. `isolation.py` says which parts of the node
run in it and what code may call, so that nothing is switched or sent, whatever the configuration says.

Its input is a `Subject`, which is a configuration with its plugins, and a `Recording`. That comes from a
holon's own history (`own_history.py`) or from a CSV file (`readings_file.py`). `report.py` reads the scratch
history afterwards, and `chart.py` draws the report.

`replay` starts a trio loop of its own and blocks, so a running node has to call it in another process.
`for_node.py` is that process.
"""
