"""What templates add to the node."""

from holon_node.core.features import Feature
from holon_node.templates import creation, manifests, partners, parts, plans, template_export

TEMPLATES = Feature(
    operations=(
        *(manifests.list_templates, manifests.show, plans.plan, creation.new, template_export.export),
        *(parts.offers, parts.invite, parts.plan, parts.connect),
    ),
    sections=(partners.SECTION,),
    checks=(partners.check_partners,),
)
