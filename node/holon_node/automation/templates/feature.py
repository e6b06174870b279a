"""What templates add to the node."""

from holon_node.automation.templates import creation, export, manifests, partners, parts, plans
from holon_node.core.features import Feature

TEMPLATES = Feature(
    operations=(
        *(manifests.list_templates, manifests.show, plans.plan, creation.new, export.export),
        *(parts.offers, parts.invite, parts.plan, parts.connect),
    ),
    sections=(partners.SECTION,),
    checks=(partners.check_partners,),
)
