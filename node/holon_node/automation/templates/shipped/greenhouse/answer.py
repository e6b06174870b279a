"""Asks each part how it is, and answers with the worst first."""

PARTS = {"irrigation", "water", "ventilation", "plant-health"}
worries, lines = [], []


def look_at(part):
    seen = observe(part.id)
    if seen.health != "ok":
        worries.append(f"{part.name} is {seen.health}.")
    for each in seen.sensors:
        if each.state == "ok":
            yield f"{each.name} {each.value:g} {each.unit}"
        else:
            worries.append(f"{part.name} has no reading of {each.name}: {each.fault or each.state}")
    for each in seen.outputs:
        yield f"{each.name} {each.confirmed}, on for {each.used_s:.0f} s in the last day"
        if each.problem or not each.armed:
            worries.append(f"{part.name}'s {each.name}: {each.problem or 'not armed, so it only watches.'}")
    if "task:report" in part.granted:
        asked = task.offer(part.id, "How are the plants?", domain="report", expires="20s")
        report = task.wait(asked.id, timeout="20s").result
        report = report if isinstance(report, dict) else {"text": report}
        if report.get("worry"):
            worries.append(str(report["worry"]))
        yield str(report.get("text") or "no report")


for part in peers():
    if PARTS.intersection(part.charter.domains):
        try:
            lines.append(f"{part.name}: {'; '.join(look_at(part))}")
        except HolonError as error:
            worries.append(
                f"{part.name} does not answer: {error}" if part.online else f"{part.name} is out of reach."
            )

first = worries or ["All is well." if lines else "I have no parts yet: run `holon-node parts connect`."]
send(
    event.data.peer,
    "\n".join([*first, *lines]),
    data={"reply_to": event.cause and event.cause.get("their_event")},
)
