"""IRC's names and lines: their syntax, their lengths and their encoding."""

import re

LINE_BYTES = 510
SOURCE_BYTES = 130  # kept free for the `:nick!user@host ` that a server puts before a line that it passes on
INCOMING_BYTES = 8191 + 512  # with tags
NICK = re.compile(r"[^\W\d][\w\[\]\\`^{|}-]{0,29}|[\[\]\\`^{|}][\w\[\]\\`^{|}-]{0,29}")
CHANNEL = re.compile(r"[#&+!][^\s,:\x00-\x1f\x7f]{0,63}")
_COLOURS = r"\x03(\d\d?(,\d\d?)?)?|\x04([\da-fA-F]{6}(,[\da-fA-F]{6})?)?"
UNSEEN = re.compile(_COLOURS + r"|[\x00-\x08\x0e-\x1f\x7f-\x9f]")


def split(text: str, room: int) -> list[str]:
    pieces = []
    while len(text.encode()) > room:
        fits = text.encode()[:room].decode(errors="ignore")
        pieces.append(piece := fits[:space] if (space := fits.rfind(" ")) > len(fits) // 2 else fits)
        text = text[len(piece) :].lstrip()
    return [*pieces, text]


def decode(raw: bytes, was_cut: bool = False) -> str:
    """IRC has no encoding. What is not UTF-8 is most often Windows-1252."""
    try:
        return raw.decode()
    except UnicodeDecodeError as error:
        if was_cut and error.end == len(raw):
            return raw[: error.start].decode()
        return raw.decode("cp1252", "replace")
