"""What relays and the DHT add to the node."""

from holon_node.core.features import Feature
from holon_node.core.holons import CHARTER_CHANGED, MAILBOX_CHANGED
from holon_node.core.residence import RECOVERED, SEATED, SETTLED
from holon_node.reach import checks, following, naming, publishing, settings, showing, visiting

REACH = Feature(
    operations=(showing.show, naming.use, naming.leave, naming.serve),
    tables=(settings.SETTINGS,),
    reactions=dict.fromkeys(
        ("holon.created", CHARTER_CHANGED, MAILBOX_CHANGED, RECOVERED, SEATED, SETTLED),
        publishing.notice_card,
    ),
    services=(
        visiting.run_visits,
        publishing.run_publisher,
        publishing.run_introductions,
        following.run_following,
    ),
    checks=(checks.check_reach,),
)
