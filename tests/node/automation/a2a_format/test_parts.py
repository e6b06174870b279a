"""Parts as other programs write them."""

import pytest

from holon_node.automation import a2a_format as a2a
from holon_protocol.attachments import check_file_name


def read(*parts):
    return a2a.read_parts([a2a.Part.model_validate(each) for each in parts])


def test_what_is_written_reads_back():
    written = a2a.write_parts("Look", {"beds": [1, 2.5, None]}, [a2a.File("bed.png", b"\xff\xfe\x00")])
    assert written[2].json_value() == {"raw": "//4A", "filename": "bed.png", "mediaType": "image/png"}
    file = a2a.File("bed.png", b"\xff\xfe\x00", "image/png")
    assert read(*(e.json_value() for e in written)) == a2a.Contents(
        "Look", {"beds": [1, 2.5, None]}, [file], []
    )


def test_every_spelling_that_protojson_allows_is_read():
    contents = read({"raw": "__4", "media_type": "image/png", "text": None, "new": 1}, {"data": [3.0, 0.5]})
    assert contents.files == [a2a.File("file.png", b"\xff\xfe", "image/png")]
    assert repr(contents.data) == "[3, 0.5]"
    assert a2a.TaskStatus.model_validate({"state": 6, "message": None}).state is a2a.State.INPUT_REQUIRED


@pytest.mark.parametrize("name", ["../../etc/passwd", "C:\\a\\b.txt", "..", "", "a\x00\n.txt", "é" * 300])
def test_files_get_valid_names_of_their_own(name):
    names = [each.name for each in read(*[{"raw": "AA==", "filename": name}] * 3).files]
    assert len({check_file_name(each) for each in names}) == 3
