"""Records numbered events as fast as the node takes them, and prints each number once it is acknowledged."""

import itertools
import sys

from holon_node.cli.client import Client
from holon_node.core.home import Home

client = Client(Home.at(None))
for number in itertools.count(int(sys.argv[1])):
    client.call("emit", type="trial.note", data={"number": number})
    print(number, flush=True)
