"""The events that record what agents do, and what they spend."""

from holon_node.core.event_types import Family

STREAM = "agents"

# `record` is the hash of the event's entry in the run's transcript, and `asked` the event of the request that
# the entry holds the response to.
_CALL = "run track model purpose asked record"

AGENT = Family("agent", STREAM)
add = AGENT.add
ASKED = add(
    "agent.asked", "A model was sent a request.", f"{_CALL} provider url name", "Asked a model", routine=True
)
REPLIED = add(
    "agent.replied",
    "A model answered one call.",
    f"{_CALL} input output money stop text calls",
    "A model answered",
)
UNANSWERED = add("agent.unanswered", "A call to a model failed.", f"{_CALL} kind text")
ACTED = add(
    "agent.acted",
    "An agent called a tool.",
    "run track tool arguments result failed seconds record",
    "An agent used the tool {tool}",
    says="",
)
RECORDED = (ASKED, REPLIED, UNANSWERED, ACTED)
add("agent.attached", "An agent put a file on its result.", "run files")
add("agent.stumbled", "A model's reply was not usable.", "run track text")
add("agent.rejected", "An agent's answer failed its check.", "run track text")
add(
    "agent.escalated",
    "An agent went on with its `escalate` model.",
    "run track model text",
    "An agent went on with the model {model}",
)
add("agent.compacted", "An agent's older messages were replaced by a summary.", "run track messages summary")
add("agent.out_of_budget", "The day's budget is spent.", "text", alert=True)
add("agent.noted", "A note was added to the holon's memory.", "text heard_from about")
add("agent.note_removed", "A note was removed.", "id text")
