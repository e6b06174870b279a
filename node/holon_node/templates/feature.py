"""What templates add to the node."""

from holon_node.core.features import Feature
from holon_node.templates import exporting, making, manifests, partners, parts, planning

TEMPLATES = Feature(
    operations=(
        *(manifests.list_templates, manifests.show, planning.plan, making.new, exporting.export),
        *(parts.offers, parts.invite, parts.plan, parts.connect),
    ),
    sections=(partners.SECTION,),
    checks=(partners.check_partners,),
)
