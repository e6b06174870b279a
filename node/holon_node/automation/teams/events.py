"""The events that record children and teams."""

from holon_node.core.event_types import Family

CHILD = Family("child", "children", "child name state")
CHILD.add("child.spawned", "A child was asked for.", "preset grants mode", "Asked for the child {name}")
CHILD.add(
    "child.changed",
    "A child's changes to its worktree were saved as a patch.",
    "files paths",
    "The child {name} changed files",
    says="{paths:list}",
)
CHILD.add(
    "child.applied",
    "A child's patch was applied to the workspace.",
    "paths",
    "Applied the changes of the child {name}",
    says="{paths:list}",
)
CHILD.add("child.ended", "A child has ended.", "text", "The child {name} ended")

TEAM = Family("team", "teams")
add = TEAM.add
# In the founder's history.
add(
    "team.forming",
    "The founder began to recruit a team.",
    "team id roles",
    "Began to recruit the team {team}",
)
add("team.founded", "The team's own holon was created.", "team id", "Founded the team {team}", lasting=True)
add("team.formed", "The team's roles are filled, and it is active.", "team id", "The team {team} is complete")
add(
    "team.unfilled",
    "Nobody was found for a role in an active team.",
    "team id role text",
    "The team {team} found nobody as {role}",
    alert=True,
)
add(
    "team.failed",
    "The team could not be formed.",
    "team id text",
    "The team {team} could not be formed",
    alert=True,
)
add(
    "team.dissolved",
    "The team was dissolved. The team records this too.",
    "team id text",
    "The team {team} was dissolved",
    lasting=True,
)
# In the team's.
add(
    "team.member_added",
    "The team gained a member.",
    "peer name role price",
    "{name} joined the team[ as {role}]",
    lasting=True,
)
add(
    "team.member_removed",
    "The team lost a member.",
    "peer name role text",
    "{name} left the team",
    lasting=True,
)
add(
    "team.part_returned",
    "A member did not deliver its part of a task.",
    "part role peer name text",
    "{name} did not deliver its part[ as {role}]",
)
add(
    "team.part_ended",
    "A part of the team's task has ended.",
    "part role state text",
    "The part of the role {role} ended as {state}",
)
# In a member's.
add(
    "team.invited",
    "An offer of a role waits for the owner.",
    "team role offer text",
    "Was invited to the team {team}[ as {role}]",
    says="To join, accept its offer in the Inbox.",
    alert=True,
)
add(
    "team.joined",
    "This holon joined a team.",
    "team id role domain price",
    "Joined the team {team}[ as {role}]",
)
add("team.left", "This holon is no longer in a team.", "team id role", "Left the team {team}")
