"""Hands the settings to the plugins, which keep them and go on by themselves."""

irc = dict(settings.irc)
if "password" in irc:
    irc["password"] = irc["password"]["secret"]
plugins.irc.connect(**irc)

if "url" in settings.get("calendar", {}):
    ahead = {key: settings[key] for key in settings.keys() & {"ahead_minutes"}}
    plugins.calendar.follow(**settings.calendar | ahead, timezone=run.timezone)
else:
    plugins.calendar.unfollow()
