"""What templates add to the node."""

from holon_node.automation.templates import export, manifests, partners, plans
from holon_node.core.features import Feature

TEMPLATES = Feature(
    operations=(
        *(manifests.list_templates, manifests.show, plans.plan, plans.new, export.export),
        *(partners.offers, partners.invite, partners.plan, partners.connect),
    ),
    sections=(partners.SECTION,),
    checks=(partners.check_partners,),
)
