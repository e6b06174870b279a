"""What templates add to the node."""

from holon_node.automation.templates import events, export, manifests, origins, partners, plans
from holon_node.automation.templates.upgrades import operations as upgrades
from holon_node.core.concerns import Watch
from holon_node.core.features import Feature, operations_in

TEMPLATES = Feature(
    operations=operations_in(manifests, plans, export, partners, upgrades),
    tables=(origins.ORIGINS,),
    events=(events.TEMPLATE,),
    sections=(partners.SECTION,),
    concerns=(Watch(partners.missing_partners),),
    checks=(partners.check_partners,),
)
