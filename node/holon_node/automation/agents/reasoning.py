"""Separates a model's answer from reasoning that its server left in the text.

Reasoning may quote the private instructions, so it must not leave the holon. Each family of models marks it
in its own way. Many chat templates write the opening mark themselves, so that the reply has only the closing
one.
"""

import json
import re
from contextlib import suppress

_TAG = r"(?:\w{1,12}:)?(?:think|thinking|thought|reasoning)"
_PAIRS = (
    (rf"<{_TAG}>", rf"</{_TAG}>"),  # DeepSeek, Qwen, GLM, Seed and most others
    (r"\[THINK\]", r"\[/THINK\]"),  # Mistral
    ("◁think▷", "◁/think▷"),  # Kimi
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Cohere
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma
    (
        r"(?:<\|start\|>assistant)?<\|channel\|>analysis",
        r"<\|channel\|>final[^\n]{0,40}?<\|message\|>",
    ),  # gpt-oss
)
_OPENING = "|".join(opening for opening, _ in _PAIRS)
# The last is what is left of gpt-oss's mark when a server drops its special tokens.
_CLOSING = "|".join([*(closing for _, closing in _PAIRS), r"(?-i:assistantfinal)"])
# A mark between backticks is being spoken of.
# It takes long to compile, so that is left until a model has answered.
_MARK = rf"(?i)`(?:{_OPENING}|{_CLOSING})`|(?P<opening>{_OPENING})|(?P<closing>{_CLOSING})"
_AROUND_THE_ANSWER = re.compile(r"<\|(?:(?:START|END)_RESPONSE|(?:begin|end)_of_solution|return|end)\|>")


def answer_in(text: str) -> str:
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return text.strip()  # any mark in it is part of a value
    return _outside_marks(text).strip()


def continued(start: str, more: str) -> str:
    """Joins the parts of a reply that was cut off. A model may reason afresh before each."""
    has_reasoned = any(each["closing"] for each in re.finditer(_MARK, start))
    return start + (_outside_marks(more) if has_reasoned else more)


def _outside_marks(text: str) -> str:
    kept: list[str] = []
    position, opened = 0, None
    for mark in re.finditer(_MARK, text):
        if mark["opening"] and opened is None:
            opened = mark.start()
        elif mark["closing"]:
            if opened is None:
                kept.clear()
            else:
                kept.append(text[position:opened])
            position, opened = mark.end(), None
    if opened is not None and text[position:opened].rpartition("\n")[2].strip():
        opened = None  # within a sentence and never closed, so it too is being spoken of
    answer = "".join(kept) + text[position:opened]
    return _AROUND_THE_ANSWER.sub("", answer) if position else answer
