"""Says what became of a dose whose run fails. The tracks raise RuntimeError only if none was given."""

if failure.message.startswith("RuntimeError: "):
    emit("dose.missed", {"text": failure.message.removeprefix("RuntimeError: ")}, streams=["decisions"])
else:
    text = f"It is not known whether the dose was given, so it is not repeated. {failure.message}"
    emit("dose.in_doubt", {"text": text}, streams=["decisions"])
