"""The form in which an owner edits one group, and its way into holon.toml.

`fields.py` says which keys the form has. `sheets.py` turns a group's table into what those fields show, a
*sheet*, and a changed sheet back into a table. A field that shows what it showed before keeps its value as
it was written, and so does every key that has no field. `typed_values.py` reads the fields that changed.
`rewrite.py` then makes the text say the new table, and leaves the rest of the text alone.
"""
