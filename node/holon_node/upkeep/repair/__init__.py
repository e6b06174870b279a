"""Makes a store consistent again after `repair` has copied all that was readable into it.

`losses.py` records what the copy lacks. `mending.py` rebuilds what can be derived, has each history admit its
gaps, and treats a holon that lost part of its state as a restored one. `assembly/repair_home.py` does the
copying, and puts the new store in place.
"""

from holon_node.upkeep.repair.losses import Losses as Losses
from holon_node.upkeep.repair.losses import Repaired as Repaired
from holon_node.upkeep.repair.mending import mend as mend
