"""Whether the dose has to wait for its pump. It raises once the dose would be too late."""

from datetime import datetime

now, doser = datetime.fromisoformat(run.time), outputs.doser.status()
due = datetime.fromisoformat(event.data.due).astimezone(now.tzinfo)
obstacle = doser.problem if doser.armed else None
if settings.seconds > doser.max_on_s:
    raise RuntimeError(
        f"A dose of {settings.seconds:g} s is longer than the pump's max_on, so none is given."
    )
if (now - due).total_seconds() > settings.late_s:
    why = obstacle or saved.get("obstacle") or "the node was stopped, or the group was paused"
    saved["obstacle"] = None
    raise RuntimeError(f"The dose of {due:%H:%M} was not given in time: {why}.")
if obstacle != saved.get("obstacle"):
    saved["obstacle"] = obstacle
    if obstacle:
        emit("dose.waiting", {"text": f"The dose of {due:%H:%M} waits: {obstacle}."}, streams=["decisions"])
{"waits": bool(obstacle), "seconds": settings.seconds, "armed": doser.armed, "due": f"{due:%H:%M}"}
