"""Templates: creating a holon from a folder and some answers, and exporting a holon as such a folder.

A template is a holon.toml with `{{ blanks }}`, a template.toml that asks a question for each (`manifests.py`,
`questions.py`), and any code and plugins. Those in `shipped/` come with the package.

`plans.py` first works out everything that the holon would be granted, so that the owner can review it, and
then creates the holon in one transaction. A template may come from a stranger and an answer from a model, so
`blanks.py` lets an answer become only a value, never TOML or code. `export.py` goes the other way, and turns
secrets and private text into questions. `partners.py` connects the holons of one installation with each
other. `upgrades/` brings a holon to its template's newest version.
"""

from holon_node.automation.templates import blanks as blanks
from holon_node.automation.templates import manifests as manifests
from holon_node.automation.templates import plans as plans
from holon_node.automation.templates.blanks import toml_value as toml_value
from holon_node.automation.templates.feature import TEMPLATES as TEMPLATES
from holon_node.automation.templates.manifests import Files as Files
from holon_node.automation.templates.plans import Answers as Answers
from holon_node.automation.templates.questions import is_yes as is_yes
from holon_node.automation.templates.upgrades import merge as merge
