"""Plugins that are folders, and the packages that they carry."""

import io

import pypdf
import pytest
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from holon_node.core import template_files
from holon_node.core.errors import HolonError
from holon_plugins import bundled
from holon_plugins.bundling import carrying
from tests.kit.homes import back_up, move, restore
from tests.node.automation.sandbox.guests import add_folder, error, value

NOTES = {
    "__init__.py": '''"""Renders notes."""
from importlib import resources
from pathlib import Path

import markdown
from holon import function

from .parts import count

@function(effect="once")
def render(text: str) -> list[str]:
    count(text)
    own = resources.files(__package__).joinpath("footer.txt").read_text()
    html = markdown.markdown(text, extensions=["def_list"])
    return [html, own, Path(__file__).with_name("footer.txt").read_text()]
''',
    "parts.py": "from holon import saved\n\ndef count(text):\n    saved['share'] = 1 / len(text)\n",
    "footer.txt": "one",
}
RENDER = "plugins.notes.render('Bed\\n: *wet*')"
HTML = "<dl>\n<dt>Bed</dt>\n<dd><em>wet</em></dd>\n</dl>"


@pytest.fixture(scope="session")
def notes():
    return NOTES | carrying("markdown")


async def test_a_folder_imports_markdown_and_survives_whatever_befalls_its_holon(
    cluster, holon, notes, tmp_path
):
    await add_folder(holon, "notes", notes)
    with pytest.raises(HolonError, match=r"(?s)not pinned.*goes on serving"):
        await add_folder(holon, "notes", notes | {"requirements.txt": "markdown"})
    await add_folder(holon, "notes", notes | {"footer.txt": "two"})
    await holon.machine.restart()
    holon = await move(holon, await cluster.machine())
    file = await back_up(holon, tmp_path / "backup")
    await holon.machine.crash()
    holon = await restore(cluster, holon, file)
    await holon.recover()
    await holon.plugin.rollback("notes")
    assert await value(holon, RENDER) == [HTML, "one", "one"]

    failed = await holon.plugin.call("notes", "render", {"text": ""})
    assert 'parts.py", line 4' in failed.error.traceback
    shown = await holon.plugin.show("notes")
    assert shown.source == {name: NOTES[name] for name in ("__init__.py", "parts.py")}
    assert [each.name for each in shown.packages] == ["markdown"]
    assert "/packages/markdown/core.py" in (await holon.plugin.show("notes", packages=True)).source


async def test_an_import_that_fails_says_what_to_do(holon):
    with pytest.raises(HolonError, match=r"from \. import parts"):
        await add_folder(holon, "notes", {"__init__.py": "import parts", "parts.py": ""})
    assert "plugin pin" in await error(holon, "import markdown")


async def test_a_folder_goes_into_a_template_and_comes_out_of_one(holon, tmp_path):
    own = {"__init__.py": "from .parts import *", "parts.py": bundled()["forecast"].source()}
    template_files.write_folder(
        tmp_path / "t", {"holon.toml": ""} | {f"plugins/sky/{k}": v for k, v in own.items()}
    )
    node = holon.machine.node
    await node.template.new("birch", files=template_files.read_folder(tmp_path / "t"))
    template_files.write_folder(tmp_path / "u", (await node.holon("birch").export()).files)
    await node.template.new("cedar", files=template_files.read_folder(tmp_path / "u"))
    assert (await node.holon("cedar").plugin.show("sky")).source == own


def pdf(*pages, password=None):
    writer = pypdf.PdfWriter()
    writer.add_metadata({"/Title": "Soil report"})
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(each) for key, each in font.items()})
    for text in pages:
        page, stream = writer.add_blank_page(200, 200), DecodedStreamObject()
        stream.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
        fonts = DictionaryObject({NameObject("/F1"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        page.replace_contents(stream)
    if password:
        writer.encrypt(password, algorithm="RC4-128")
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()


async def test_the_fetcher_reads_a_pdf_in_parts_and_says_why_it_cannot_read_one(live, web):
    await live.plugin.add("fetcher", grant=[web.grant])
    url = web.serve(
        "/report", pdf("Bed one is dry.", "Bed two is wet."), content_type="application/octet-stream"
    )
    text, offset = "", 0
    while offset is not None:
        part = await value(live, f"plugins.fetcher.fetch({url!r}, {offset}, 15)")
        text, offset = text + part["text"], part["next"]
    assert text == "Bed one is dry.\n\nBed two is wet."
    assert (part["title"], part["media_type"], part["complete"]) == ("Soil report", "application/pdf", True)
    for reason, content in {
        "a scan": pdf(""),
        "encrypted": pdf("x", password="k"),
        "damaged": b"%PDF-1",
    }.items():
        web.serve("/report", content, content_type="application/pdf")
        assert reason in await error(live, f"plugins.fetcher.fetch({url!r})")
