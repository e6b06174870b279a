"""The rules of the holon protocol, as `specs/` states them.

Nothing here does I/O or reads a clock or a random source: those come in as arguments.
The modules serve `holon_node` and are not a public API.
"""
