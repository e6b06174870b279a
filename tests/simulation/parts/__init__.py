"""The features that only some seeds use. Each has a set-up, a kind of work and an oracle of its own."""

from tests.simulation.parts.mail import Mail
from tests.simulation.parts.serving import Serving
from tests.simulation.parts.streams import Streams
from tests.simulation.parts.workflows import Workflows

# By their names in plans.WORK. Mail is last, since it ends the storm with a wait that needs the nodes up.
PARTS = {"wake": Workflows, "order": Serving, "publish": Streams, "mail": Mail}
