"""Tells the channel what is about to begin, and what no longer is."""

from datetime import datetime

entry, today = event.data, datetime.fromisoformat(run.time).date()
start = datetime.fromisoformat(entry.start)
when = ("today" if start.date() == today else f"on {start:%a %d %b}") + (
    "" if entry.all_day else f" at {start:%H:%M}"
)
lead = "Coming up" if event.type == "calendar.soon" else "No longer"
for channel in settings.irc.channels:
    plugins.irc.say(channel, f"{lead} {when}: {entry.title}" + (entry.location and f" ({entry.location})"))
