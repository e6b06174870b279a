"""Tokens give a program its own access to one holon, and the listener lets it in over TCP.

The owner makes a token with a name and some grants (`operations.py`), and only its hash is stored
(`records.py`). Grants are written as those of sandboxed code are, with a few more words (`grants.py`). A
request that carries a token is judged by the sandbox's policy, as a call from code is (`access.py`), and what
it records has the source `token:NAME`. No operation that makes tokens or gives grants is open to a token.

`listening.py` remembers where the owner wants the listener. `api/server.py` runs it.
"""

from holon_node.gateways.tokens import listening as listening
from holon_node.gateways.tokens import operations as operations
from holon_node.gateways.tokens.access import authenticate as authenticate
from holon_node.gateways.tokens.access import caller_for as caller_for
from holon_node.gateways.tokens.access import charge as charge
from holon_node.gateways.tokens.access import run_feed as run_feed
from holon_node.gateways.tokens.access import run_operation as run_operation
from holon_node.gateways.tokens.access import until_revoked as until_revoked
from holon_node.gateways.tokens.events import REVOKED as REVOKED
from holon_node.gateways.tokens.feature import TOKENS as TOKENS
from holon_node.gateways.tokens.listening import public_url as public_url
from holon_node.gateways.tokens.records import Token as Token
from holon_node.gateways.tokens.records import of_holon as of_holon
