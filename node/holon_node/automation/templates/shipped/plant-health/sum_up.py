"""Its last ten findings, in a sentence or two. It reads each only once, and keeps them in `saved`."""

recent, cursor, more = saved.get("recent", []), saved.get("cursor", 0), True
while more:
    page = events(stream="findings", after=cursor)
    recent, cursor, more = [*recent, *(each.data for each in page.events)][-10:], page.cursor, page.more
saved.update(recent=recent, cursor=cursor)

good = sum(each["verdict"] == "good" for each in recent)
told = f"{good} of the last {len(recent)} waterings did good." if recent else "no watering judged yet"
is_worrying = recent and recent[-1]["verdict"] in ("bad", "soaked")
{"text": told, "worry": recent[-1]["text"] if is_worrying else None}
