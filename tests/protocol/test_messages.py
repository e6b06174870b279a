from holon_protocol import limits
from holon_protocol.envelopes import read_body
from holon_protocol.messages import MessageContent
from tests.protocol.examples import ADA, BEN


def delivered(content):
    return MessageContent.parse(read_body(ADA.seal(BEN, content.plain()).body).content)


def test_data_arrives_with_its_nulls_and_its_types():
    data = {"a": None, "b": [1, 1.0, True, 2**64 - 1, -(2**64), ""]}
    assert repr(delivered(MessageContent(data=data)).data) == repr(data)


def test_the_deepest_data_still_fits_inside_a_body():
    data = 0
    for _ in range(limits.DATA_DEPTH):
        data = {"a": data}
    assert delivered(MessageContent(data=data)).data == data
