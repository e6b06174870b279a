"""What stand-ins add to the node."""

from holon_node.core.features import Feature, tables_in
from holon_node.core.residence import SEATED
from holon_node.upkeep.stand_ins import file_expiry, lifecycle

STAND_INS = Feature(
    tables=tables_in(lifecycle),
    timers={file_expiry.TIMER: file_expiry.delete_old},
    reactions={SEATED: lifecycle.forget_left_behind},
    busy=(lifecycle.busy,),
)
