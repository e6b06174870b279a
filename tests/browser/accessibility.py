"""Checks the page as it stands: by axe-core, for the size of its targets, and for its width."""

from pathlib import Path

from tests.kit.npm import install

FOLDER = Path(__file__).parent
TARGET_PX = 44

_SERIOUS = """async () => (await axe.run({ resultTypes: ["violations"], iframes: false })).violations
    .filter((each) => ["serious", "critical"].includes(each.impact))
    .flatMap(({ id, nodes }) => nodes.map((it) => `${id}: ${it.html.slice(0, 200)} ${it.failureSummary}`))"""

# A check box counts with its label. A link inside a sentence cannot be larger than its line.
_SMALL = """(least) => [...(document.querySelector("dialog[open]") ?? document)
        .querySelectorAll("a[href], button, input, select, textarea, summary, [role=button], [role=slider]")]
    .filter((it) => it.checkVisibility() && !(it.matches("p a") && getComputedStyle(it).display === "inline"))
    .map((it) => (it.matches("[type=radio], [type=checkbox], [type=file]") && it.closest("label")) || it)
    .map((it) => [it.getBoundingClientRect(), it])
    .filter(([box]) => Math.min(box.width, box.height) < least - 0.5)
    .map(([box, it]) => `${box.width} by ${box.height} px: ${it.outerHTML.slice(0, 200)}`)"""


def check_accessible(page):
    """`page` may be a frame."""
    install(FOLDER)
    if page.evaluate("typeof axe") == "undefined":
        page.evaluate((FOLDER / "node_modules/axe-core/axe.min.js").read_text() + ";null")
    findings = [*page.evaluate(_SERIOUS), *page.evaluate(_SMALL, TARGET_PX)]
    assert not findings, "\n".join(findings)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "it scrolls sideways"
