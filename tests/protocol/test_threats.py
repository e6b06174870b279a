"""What the threat model leans on is there."""

import re

from tests.needs import REPOSITORY


def test_each_rule_and_test_that_it_cites_exists():
    text = (REPOSITORY / "docs/explanation/threats.md").read_text()
    specification = "".join(path.read_text() for path in (REPOSITORY / "specs").glob("*.md"))
    labels, tests = re.findall(r"\b[A-Z]+(?:-[A-Z]+)+\b", text), re.findall(r"`([\w/]+\.py)`", text)
    assert labels and tests
    assert [label for label in labels if f"**{label}**" not in specification] == []
    assert [path for path in tests if not (REPOSITORY / "tests" / path).is_file()] == []
