"""Gives the dose. It goes by `check`, so after a crash it makes the same call, or none."""

from datetime import datetime

dose = results.check
late_s = (datetime.fromisoformat(run.time) - datetime.fromisoformat(event.data.due)).total_seconds()
if late_s > settings.late_s + 60:
    raise TimeoutError(f"The node stopped at the dose of {dose.due}, and it is too late now.")
if dose.armed:
    if outputs.doser.status().left_s:  # `on` would only renew that run
        raise RuntimeError(f"The dose of {dose.due} was not given. The pump was already running.")
    try:
        outputs.doser.on(seconds=dose.seconds)
    except HolonError as error:
        if error.code == "refused":  # any other error leaves it in doubt
            raise RuntimeError(f"The dose of {dose.due} was not given. {error}") from None
        raise
    text = f"The dose of {dose.due} began, for {dose.seconds:g} s."
    emit("dose.started", {"seconds": dose.seconds, "text": text}, streams=["decisions"])
else:
    text = f"The pump is not armed. It would have run for {dose.seconds:g} s at {dose.due}."
    emit("dose.unarmed", {"text": text}, streams=["decisions"])
