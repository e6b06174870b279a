"""`template upgrade`: bringing a holon to its template's newest version, with the owner's edits.

It is a three-way merge. The *base* is the template as it was when the holon was made, filled with the
answers. The owner's edits are whatever differs from that, and the template's changes are whatever differs
in its newest version. Where both changed the same thing, the owner must choose.

A holon keeps its base in `origins.py`. For one that has none, `recovery.py` works it out. `answers.py`
turns an edited value back into an answer, so that it follows to wherever the new version puts it.
`merge.py` then merges values and not lines, and `rewrite.py` makes a text of them that keeps the comments.
`comparison.py` puts these together, with the code files and the plugins.
"""
