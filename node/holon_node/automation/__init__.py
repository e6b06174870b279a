"""What lets a holon act by itself.

`sandbox` runs code within its grants, and `workflows` wake that code on events. `templates` make a holon from
a few answers. `agents` let a model write the code, `mcp` adds outside tools, and `teams` nest holons.
"""
