"""The dashboard: a web page on which people watch a node and operate it.

Each person has a holon of their own. The owner makes a one-time link for them (`operations.py`), which their
browser exchanges for a login with a role: `view`, `operate` or `own` (`logins.py`). The node opens no port
until there is a login (`server.py`).

Every request passes `gate.py`, which checks its host, origin and login, and then the login's role against the
role that the operation declares (`roles.py`). The page acts through the node's ordinary operations, and
`page_calls.py` records who asked, while `retries.py` does a repeated request once. The page reads through
`views/`, which nothing else calls, so the two can change together. The larger views keep their work in
`charts/`, `inbox/` and `group_form/`. Views pass events through `redaction.py`, which hides each field not
declared as shown.

`page/` is plain JavaScript with no build step. It waits for the history to grow, then loads its view again.
Text only ever becomes a text node, because much of it was written by peers. A plugin's own page, called a
surface, runs in a sandboxed frame and can call only its own plugin (`surfaces.py`).
"""

from typing import TYPE_CHECKING

from holon_node.dashboard import logins as logins
from holon_node.dashboard.feature import DASHBOARD as DASHBOARD
from holon_node.dashboard.feature import VIEWS as VIEWS

if TYPE_CHECKING:  # it loads Hypercorn, so it is imported only when it is needed
    from holon_node.dashboard import server as server
