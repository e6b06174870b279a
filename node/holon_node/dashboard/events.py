"""The events that record logins, and what people do on the page."""

from holon_node.core.event_types import Family

_LOGIN = "login role device"

WEB = Family("web", "web")
WEB.add("web.invited", "A login link was made.", _LOGIN, "A login link was made", says="With the role {role}")
WEB.add("web.logged_in", "A login link was used.", _LOGIN, "Logged in to the dashboard", says="{device}")
WEB.add("web.revoked", "A login was ended.", _LOGIN, "A login was ended")
WEB.add(
    "web.acted",
    "A person called an operation on a holon that is not their own.",
    "author name operation subject",
    "{name} asked to {operation:verb}[ {subject}]",
    shown="author operation subject",
)

SURFACE = Family("surface", "surfaces", shown="author surface function")
SURFACE.add(
    "surface.acted",
    "A person called a function from a surface.",
    "author name surface function arguments",
    "{name} used “{function:words}” on the surface {surface}",
)
