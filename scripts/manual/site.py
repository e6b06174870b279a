"""Builds the manual as a searchable site in site/html, and fails on any broken link or anchor.

uv run --group manual python -m scripts.manual.site [--serve]

The pages are written for a git host, and some lie outside docs/. So they are first copied to site/pages,
which mirrors the repository, together with every file that they link to: Markdown as a page, an image as it
is, and any other file or folder as a page that shows it. The navigation is read from docs/README.md.
"""

import argparse
import posixpath
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit

REPOSITORY = Path(__file__).parents[2]
_LINK = re.compile(r"(?<=\]\()(?![a-z]+:)[^)#\s]+")
_LIST_ITEM = re.compile(r"(?:[-*]|\d+\.) +")
_AS_THEY_ARE = (".md", ".png", ".svg")


def navigation() -> list[dict[str, Any]]:
    tabs: list[dict[str, Any]] = [{"Home": ["README.md", {"Contents": "docs/README.md"}, "CONTRIBUTING.md"]}]
    for section in (REPOSITORY / "docs/README.md").read_text().split("\n## ")[1:]:
        rows = re.findall(r"^\| \[(.+?)\]\((.+?)\)", section, re.MULTILINE)
        tabs.append({section.partition("\n")[0]: [{title: f"docs/{page}"} for title, page in rows]})
    specs = sorted(f"specs/{each.name}" for each in REPOSITORY.glob("specs/[a-z]*.md"))
    return [*tabs, {"Protocol": ["specs/README.md", *specs]}]


def gather(pages: Path) -> None:
    """Copies README.md and all that can be reached from it by links."""
    waiting = ["README.md"]
    while waiting:
        name = waiting.pop()
        copy = pages / _page_of(name)
        if copy.exists():
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".md"):
            text, targets = _converted(name)
            copy.write_text(text)
            waiting += targets
        elif name.endswith(_AS_THEY_ARE):
            shutil.copyfile(REPOSITORY / name, copy)
        else:
            copy.write_text(_shown(name))


def _converted(name: str) -> tuple[str, list[str]]:
    """A page's text for the site, and the files that it links to."""
    targets = []

    def to_page(link: re.Match[str]) -> str:
        target = _target(name, link[0])
        if target.startswith(("..", "/")) or not (REPOSITORY / target).exists():
            return f"{link[0]}.missing.md"  # Zensical reports only the links to pages
        targets.append(target)
        return posixpath.relpath(_page_of(target), posixpath.dirname(name) or ".")

    # Every second piece is code, in which `table[key](argument)` is no link.
    pieces = re.split(r"(```.*?```|`[^`]*`)", (REPOSITORY / name).read_text(), flags=re.DOTALL)
    pieces[::2] = [_LINK.sub(to_page, each) for each in pieces[::2]]
    return "\n".join(_with_lists_indented("".join(pieces))), targets


def _target(page: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def _page_of(name: str) -> str:
    if name.endswith(_AS_THEY_ARE):
        return name
    return f"{name}/contents.md" if (REPOSITORY / name).is_dir() else f"{name}.source.md"


def _shown(name: str) -> str:
    """A page that shows a file's text, or lists a folder."""
    path = REPOSITORY / name
    if path.is_dir():
        text = "\n".join(sorted(each.name for each in path.iterdir() if each.name != "__pycache__"))
    else:
        text = path.read_text()
    return f"---\nsearch:\n  exclude: true\n---\n# `{name}`\n\n`````{path.suffix[1:]}\n{text}\n`````\n"


def _with_lists_indented(markdown: str) -> Iterator[str]:
    """A git host nests whatever lines up with a list item's text. Zensical wants four spaces a level."""
    columns: list[int] = []  # where the text of each open item starts
    fenced = False
    for line in markdown.split("\n"):
        text = line.lstrip(" ")
        indent = len(line) - len(text)
        if text and not fenced:
            closed = [column for column in columns if column > indent]
            columns = columns[: len(columns) - len(closed)]
            if _LIST_ITEM.match(text) and (columns or closed):
                yield ""  # Zensical needs one before a nested list, and after an item of several blocks
        yield "    " * len(columns) + line[columns[-1] :] if columns else line
        if text.startswith("```"):
            fenced = not fenced
        elif not fenced and (item := _LIST_ITEM.match(text)):
            columns.append(indent + item.end())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--serve", action="store_true", help="serve it on localhost:8000")
    action = ["serve"] if parser.parse_args().serve else ["build", "--strict"]
    site = REPOSITORY / "site"
    shutil.rmtree(site, ignore_errors=True)
    gather(site / "pages")
    settings = tomlkit.parse(Path(__file__).with_name("zensical.toml").read_text()).unwrap()
    settings["project"]["nav"] = navigation()
    (site / "zensical.toml").write_text(tomlkit.dumps(settings))
    return subprocess.call([sys.executable, "-m", "zensical", *action], cwd=site)


if __name__ == "__main__":
    sys.exit(main())
