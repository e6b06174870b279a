"""What `status` and `doctor` add to the node."""

from holon_node.core.features import Feature
from holon_node.upkeep.health import doctor, status

HEALTH = Feature(
    operations=(status.status, doctor.doctor),
    checks=(doctor.check_machine, doctor.check_network, doctor.check_holons),
)
