"""Reads values as people type them. Every command, form, answer and key of holon.toml goes through here.

A reader returns the value that was meant, or raises a ValueError whose text says what to write instead. If
the text has two plausible readings, the error gives both, and nothing is guessed. No reader depends on the
machine's locale, so a holon.toml means the same everywhere.

The CLI imports these modules, so they load only the standard library.

    numbers.py   the digits of a number: decimal commas, grouped thousands, other scripts
    amounts.py   a number with its unit, converted by the table in `units.py`, and yes or no
    clock.py     a time of day, and `lengths_of_time.py` a duration
    dates.py     a coming day, with or without a time
    zones.py     a time zone
    urls.py      a web address, with or without its scheme
    tickets.py   a ticket inside a mail
    names.py     a name in either Unicode form

A whole MQTT topic is read by its device's dialect.
"""
