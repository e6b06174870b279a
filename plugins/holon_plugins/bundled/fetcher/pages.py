"""The text, title and links of an HTML page."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from typing import TypedDict
from urllib.parse import urljoin

LINKS = 200

_UNSEEN = {"script", "style", "template", "noscript", "svg"}
_BLOCKS = {
    *("p", "div", "br", "hr", "li", "ul", "ol", "dt", "dd", "tr", "table", "pre", "blockquote", "figcaption"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "section", "article", "header", "footer", "nav", "main", "aside"),
}


class Link(TypedDict):
    text: str
    url: str


class Page(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.url = url
        self.title = ""
        self.pieces: list[str] = []
        self.links: list[Link] = []
        self._open = dict.fromkeys((*_UNSEEN, "title", "pre"), 0)
        self._link: Link | None = None

    def handle_starttag(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        if tag in self._open:
            self._open[tag] += 1
        self.pieces.append("\n" if tag in _BLOCKS else " " if tag in ("td", "th") else "")
        if tag == "a" and (target := dict(attributes).get("href")) and len(self.links) < LINKS:
            with suppress(ValueError):
                if (url := urljoin(self.url, target.strip())).startswith("http") and len(url) <= 2000:
                    self._link = Link(text="", url=url)
                    self.links.append(self._link)

    def handle_endtag(self, tag: str) -> None:
        if self._open.get(tag):
            self._open[tag] -= 1
        if tag == "a":
            self._link = None
        self.pieces.append("\n" if tag in _BLOCKS else "")

    def handle_data(self, data: str) -> None:
        if any(self._open[each] for each in _UNSEEN):
            return
        if self._open["title"]:
            self.title += data
            return
        self.pieces.append(data if self._open["pre"] else re.sub(r"\s+", " ", data))
        if self._link is not None:
            self._link["text"] = " ".join(f"{self._link['text']} {data}".split())[:200]

    def text(self) -> str:
        lines = (line.strip() for line in "".join(self.pieces).split("\n"))
        return "\n".join(filter(None, lines))
