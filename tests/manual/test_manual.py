"""The manual stays true to the code. `python -m scripts.manual.site` checks its links and anchors."""

import re

import pytest

from holon_node.core.equipment import MqttMessage
from scripts.manual import reference, site
from tests.needs import REPOSITORY

DOCS = sorted(REPOSITORY.glob("docs/**/*.md"))
PAGES = [*DOCS, REPOSITORY / "README.md", REPOSITORY / "CONTRIBUTING.md"]
# On the other pages, a path in code can be one of the reader's own, such as `tracks/water.py`.
ABOUT_THE_SOURCE = [*REPOSITORY.glob("docs/explanation/*.md"), REPOSITORY / "CONTRIBUTING.md"]
TOP_FOLDERS = ("docs/", "examples/", "node/", "protocol/", "scripts/", "specs/", "tests/", "trust/")
IN_A_HOME = {"damage.txt"}


@pytest.mark.parametrize("page", reference.PAGES)
def test_a_generated_page_is_up_to_date(page):
    is_current = (reference.FOLDER / page).read_text() == reference.current(page)
    assert is_current, "run: uv run python -m scripts.generate"


def test_the_contents_list_every_page_once():
    contents = REPOSITORY / "docs/README.md"
    listed = re.findall(r"^\| \[.+?\]\((.+?)\)", contents.read_text(), re.MULTILINE)
    assert sorted(contents.parent / each for each in listed) == [each for each in DOCS if each != contents]


def paths_in(page):
    words = re.findall(r"`([\w./-]+(?:/|\.py|\.pyi|\.js|\.txt))`", page.read_text())
    return {word for word in words if page in ABOUT_THE_SOURCE or word.startswith(TOP_FOLDERS)}


def test_each_path_that_the_manual_names_exists():
    """A path may leave out its first folders, as `core/writer.py` does."""
    files = [f"/{each.relative_to(REPOSITORY).as_posix()}" for each in repository_files()]

    def exists(path):
        return any(f"/{path}" in file if path.endswith("/") else file.endswith(f"/{path}") for file in files)

    named = [(page.name, path) for page in PAGES for path in sorted(paths_in(page) - IN_A_HOME)]
    assert len(named) > 50
    assert [(page, path) for page, path in named if not exists(path)] == []


def repository_files():
    folders = [REPOSITORY / each for each in (*TOP_FOLDERS, "plugins/")]
    return [
        *REPOSITORY.iterdir(),
        *(each for folder in folders for each in folder.rglob("*.*") if each.suffix != ".pyc"),
    ]


def test_each_script_that_the_manual_runs_exists():
    modules = {name for page in PAGES for name in re.findall(r"-m (scripts[\w.]*\w)", page.read_text())}
    assert modules
    paths = [REPOSITORY / name.replace(".", "/") for name in modules]
    assert [
        each for each in paths if not (each.with_suffix(".py").is_file() or (each / "__main__.py").is_file())
    ] == []


def test_the_architecture_page_names_every_package_of_the_node():
    text = (REPOSITORY / "docs/explanation/architecture.md").read_text()
    node = REPOSITORY / "node/holon_node"
    packages = [each.parent for each in (*node.glob("*/__init__.py"), *node.glob("*/*/__init__.py"))]
    assert [each.name for each in packages if f"{each.name}/" not in text] == []


def test_each_file_in_the_map_of_behaviours_is_in_the_folder_beside_it():
    text = (REPOSITORY / "docs/explanation/architecture.md").read_text().partition("## Where to find")[2]
    rows = re.findall(r"^\| `(\S+/)` \| (.*)", text, re.MULTILINE)
    named = [folder + name for folder, cell in rows for name in re.findall(r"`([\w/]+(?:\.py|/))`", cell)]
    roots = [REPOSITORY / each for each in ("node/holon_node", "protocol", "trust", "plugins")]
    assert len(named) > 100
    assert [path for path in named if not any((root / path).exists() for root in roots)] == []


def test_the_example_dialect_reads_a_value():
    example = re.search(
        r'```python\n("""Acme.*?)```', (REPOSITORY / "CONTRIBUTING.md").read_text(), re.DOTALL
    )
    module = {"__name__": "acme"}
    exec(example[1], module)
    (dialect,) = module["DIALECTS"]
    reader = dialect.sensor(acme="bed1").reader(None)
    assert reader.hear(MqttMessage(reader.topics[0], b"31.5")).value == 31.5


def test_the_site_nests_lists_as_a_git_host_does():
    page = "1. one\n   - two\n\n     ```\n     - code\n     ```\n2. three\n\n  text"
    nested = "1. one\n\n    - two\n    \n        ```\n        - code\n        ```\n\n2. three\n\n  text"
    lines = site._with_lists_indented(page)
    assert [line.rstrip() for line in lines] == [line.rstrip() for line in nested.split("\n")]


def test_each_command_that_a_message_advises_exists():
    described = (REPOSITORY / "docs/reference/commands.md").read_text(encoding="utf-8")
    sources = (each.read_text(encoding="utf-8") for each in (REPOSITORY / "node/holon_node").rglob("*.py"))
    advised = {word for text in sources for word in re.findall(r"`holon-node ([a-z][a-z-]+)", text)}
    assert advised and not advised - set(re.findall(r"(?:holon-node |^#+ `?)([a-z-]+)", described, re.M))
