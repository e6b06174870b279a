# %% Has the peer `editor` review a file. Each `# %%` starts a notebook's cell, and it also runs as a script.
from pathlib import Path

import holon_node

me = holon_node.attach_sync().holon()  # the node in HOLON_HOME

# %% Offer the work.
task = me.task.offer("editor", "Review this", domain="review", files=[Path("chart.png")])

# %% Watch it until it ends, agree to other terms if they are cheap, and answer questions.
for event in me.task.follow(task.id):
    print(event.type, repr(event.data.get("text", "")))
    if event.type == "task.countered":
        (me.task.revise if event.data["price"] <= 10 else me.task.cancel)(task.id)
    elif event.type == "task.asked":
        me.task.input(task.id, input("Your answer: "))

# %% Keep what came back.
task = me.task.show(task.id)
print(task.state, repr(task.result))
for file in task.result_files:
    print("Saved", me.attachment.save(file, "."))
