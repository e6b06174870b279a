"""The events that record what agents do, and what they spend."""

from holon_node.core.event_types import Family

AGENT = Family("agent", "agents")
add = AGENT.add
add("agent.replied", "A model answered one call.", "run model input output money stop text calls")
add("agent.unanswered", "A call to a model failed.", "run model kind text")
add("agent.acted", "An agent called a tool.", "run track tool arguments result failed")
add("agent.stumbled", "A model's reply was not usable.", "run track text")
add("agent.rejected", "An agent's answer failed its check.", "run track text")
add("agent.escalated", "An agent went on with its `escalate` model.", "run track model text")
add("agent.compacted", "An agent's older messages were replaced by a summary.", "run track messages summary")
add("agent.out_of_budget", "The day's budget is spent.", "text", alert=True)
add("agent.noted", "A note was added to the holon's memory.", "text heard_from")
add("agent.note_removed", "A note was removed.", "id text")
