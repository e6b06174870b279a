"""Messages."""

from holon_node.conformance.personas import nested
from holon_node.conformance.tester import Tester, check
from holon_protocol.messages import MESSAGE


@check("MSG-SEND", "It takes a message with text, and one with neither text nor data.")
async def takes_messages(tester: Tester) -> None:
    tester.need("message")
    await tester.takes("a message with text", tester.numbered(MESSAGE, None, {"text": "A conformance test."}))
    await tester.takes("a message with neither text nor data", tester.numbered(MESSAGE))


@check("MSG-DATA", "It takes data of every type and 32 levels, and refuses a byte string or a 33rd level.")
async def judges_data(tester: Tester) -> None:
    tester.need("message")
    data = [None, True, 2**64 - 1, -(2**64), 1.0, "\ufeff", {"": 0}, nested(31)]
    await tester.takes("data of every type, with 32 levels", tester.numbered(MESSAGE, None, {"data": data}))
    await tester.refuses(
        "data with 33 levels", tester.numbered(MESSAGE, None, {"data": nested(33)}), "malformed"
    )
    await tester.refuses(
        "data with a byte string", tester.numbered(MESSAGE, None, {"data": [b"a"]}), "malformed"
    )
