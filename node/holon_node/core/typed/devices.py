"""A device's keys as a person types them, in answer to a template's question."""

from collections.abc import Mapping


def as_answer(keys: Mapping[str, object]) -> str:
    """Like `tasmota=air field=AM2301.Temperature`. The unit is left out, since the template sets it."""
    return " ".join(f"{key}={_quoted(value)}" for key, value in keys.items() if key != "unit")


def _quoted(value: object) -> str:
    """By the rules of an answer, which differ from a shell's."""
    word = str(value).lower() if isinstance(value, bool) else str(value)
    quote = "'" if '"' in word else '"'
    return word if all(each.isalnum() or each in "._-/:+" for each in word) else quote + word + quote
