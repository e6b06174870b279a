"""The optional parts of a template's holon.toml."""

import pytest

from holon_node.automation.templates.blanks import fill
from holon_node.core.errors import HolonError

NESTED = """\
a = 1
{{ if rain }}
b = {{ rain }}
  {{ if shut }}  # only with a motor
c = 1
  {{ else }}
d = 1
  {{ end }}
{{ else }}
e = 1
{{ end }}
"""


@pytest.mark.parametrize(
    ("rain", "shut", "keys"), [(0, True, "abc"), (2, False, "abd"), (None, True, "ae"), (None, None, "ae")]
)
def test_only_the_branches_that_the_answers_choose_are_kept(rain, shut, keys):
    text = fill(NESTED, "holon.toml", {"rain": rain, "shut": shut})
    assert "".join(line[0] for line in text.splitlines()) == keys


def test_a_branch_inside_a_string_is_text():
    text = "a = '''\n{{ if rain }}\nx\n{{ end }}\n'''\nb = \"\"\"\n{{ if rain }}\n\"\"\"\n"
    assert fill(text, "holon.toml", {"rain": None}) == text


def test_a_question_may_still_be_called_end():
    assert fill("{{ end }}\n", "holon.toml", {"end": {"gpio": 17}}) == "gpio = 17\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{{ if rain }}\na = 1\n", "is never closed"),
        ("a = 1\n{{ if rian }}\n{{ end }}\n", "holon.toml:2: no question is called rian"),
        ("{{ if rain }}\na = 1\n{{ end }}\nb = {{ wind }}\n", "holon.toml:4: no question is called wind"),
    ],
)
def test_a_wrong_branch_is_refused_with_its_line(text, said):
    with pytest.raises(HolonError, match=said):
        fill(text, "holon.toml", {"rain": None})
