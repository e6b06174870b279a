"""Answers with the concerns of the whole and its parts, the worst first, and then with the readings."""

PARTS = {"irrigation", "water", "pump", "plant-health"}
PARTS |= {"ventilation", "heating", "humidity", "lights", "dosing"}
known = concerns.list()
unheard = {each.holon_id for each in known.concerns if each.key == "unheard"}
worries = [
    f"{each.holon}: {each.text}" + (" That is the last that was heard." if each.stale else "")
    for each in known.concerns
]
notes, lines = [f"{each.holon}: {each.text}" for each in known.notices], []


def look_at(part):
    seen = observe(part.id)
    for each in seen.sensors:
        if each.state == "ok":
            yield f"{each.name} {each.value:g} {each.unit}"
    for each in seen.outputs:
        yield f"{each.name} {each.confirmed}, on for {each.used_s:.0f} s in the last day"
    if "task:report" in part.granted:
        asked = task.offer(part.id, "How are the plants?", domain="report", expires="20s")
        report = task.wait(asked.id, timeout="20s").result
        report = report if isinstance(report, dict) else {"text": report}
        if report.get("worry"):
            worries.append(str(report["worry"]))
        yield str(report.get("text") or "no report")


for part in peers():
    if PARTS.intersection(part.charter.domains) and part.id not in unheard:
        try:
            lines.append(f"{part.name}: {'; '.join(look_at(part)) or 'no readings'}")
        except HolonError as error:
            worries.append(f"{part.name} does not answer: {error}")

first = (
    worries or notes or ["All is well." if lines else "I have no parts yet: run `holon-node parts connect`."]
)
send(
    event.data.peer,
    "\n".join([*first, *(notes if worries else []), *lines]),
    data={"reply_to": event.cause and event.cause.get("their_event")},
)
