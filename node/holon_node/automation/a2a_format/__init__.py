"""The JSON of the Agent2Agent protocol, version 1.0, for both its client and its server here.

`objects.py` has the protocol's objects, and `parts.py` converts between its parts and a task's text, data and
files. Import this package only where A2A is in use, so that no other node pays for it.
"""

from holon_node.automation.a2a_format.objects import CARD_PATH as CARD_PATH
from holon_node.automation.a2a_format.objects import ENDED as ENDED
from holon_node.automation.a2a_format.objects import INTERRUPTED as INTERRUPTED
from holon_node.automation.a2a_format.objects import VERSION as VERSION
from holon_node.automation.a2a_format.objects import AgentCard as AgentCard
from holon_node.automation.a2a_format.objects import Artifact as Artifact
from holon_node.automation.a2a_format.objects import ArtifactUpdate as ArtifactUpdate
from holon_node.automation.a2a_format.objects import Capabilities as Capabilities
from holon_node.automation.a2a_format.objects import ErrorCode as ErrorCode
from holon_node.automation.a2a_format.objects import Interface as Interface
from holon_node.automation.a2a_format.objects import Message as Message
from holon_node.automation.a2a_format.objects import Part as Part
from holon_node.automation.a2a_format.objects import ProtoJson as ProtoJson
from holon_node.automation.a2a_format.objects import Role as Role
from holon_node.automation.a2a_format.objects import Skill as Skill
from holon_node.automation.a2a_format.objects import State as State
from holon_node.automation.a2a_format.objects import StatusUpdate as StatusUpdate
from holon_node.automation.a2a_format.objects import Task as Task
from holon_node.automation.a2a_format.objects import TaskPage as TaskPage
from holon_node.automation.a2a_format.objects import TaskStatus as TaskStatus
from holon_node.automation.a2a_format.objects import Update as Update
from holon_node.automation.a2a_format.parts import Contents as Contents
from holon_node.automation.a2a_format.parts import File as File
from holon_node.automation.a2a_format.parts import media_type_of as media_type_of
from holon_node.automation.a2a_format.parts import read_parts as read_parts
from holon_node.automation.a2a_format.parts import write_parts as write_parts
