"""Messages."""

from holon_node.conformance.findings import check
from holon_node.conformance.personas import nested
from holon_node.conformance.visits import Visit
from holon_protocol.messages import MESSAGE


@check("MSG-SEND", "It takes a message with text, and one with neither text nor data.")
async def takes_messages(visit: Visit) -> None:
    visit.need("message")
    await visit.takes("a message with text", visit.numbered(MESSAGE, None, {"text": "A conformance test."}))
    await visit.takes("a message with neither text nor data", visit.numbered(MESSAGE))


@check("MSG-DATA", "It takes data of every type and 32 levels, and refuses a byte string or a 33rd level.")
async def judges_data(visit: Visit) -> None:
    visit.need("message")
    data = [None, True, 2**64 - 1, -(2**64), 1.0, "\ufeff", {"": 0}, nested(31)]
    await visit.takes("data of every type, with 32 levels", visit.numbered(MESSAGE, None, {"data": data}))
    await visit.refuses(
        "data with 33 levels", visit.numbered(MESSAGE, None, {"data": nested(33)}), "malformed"
    )
    await visit.refuses(
        "data with a byte string", visit.numbered(MESSAGE, None, {"data": [b"a"]}), "malformed"
    )
