"""The events that record who was given a token."""

from holon_node.core.event_types import Family

TOKEN = Family("token", "config", "name may", lasting=True)
MADE = TOKEN.add("token.made", "A program was given a token.", sentence="Made the token {name}")
REVOKED = TOKEN.add("token.revoked", "A token was revoked.", sentence="Revoked the token {name}")
