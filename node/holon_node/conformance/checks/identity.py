"""Ids, seats and cards, as a receiver judges them."""

from typing import Any

from holon_node.conformance.personas import padding, spoiled
from holon_node.conformance.stranger_requests import answers, ignores
from holon_node.conformance.tester import Tester, check
from holon_protocol import limits
from holon_protocol.identity import Key, id_of

_BAD_NAMES = ("", "n" * 65, "a\x7fb", "a\x85b", " a", "a ", "did:a", "/a", "-a")
_BAD_DOMAINS = ("Water", "a,b", "-a")


async def _ignores_card(tester: Tester, what: str, **card: Any) -> None:
    asker = tester.stranger()
    await ignores(tester, f"a request whose card has {what}", asker, card=asker.card(**card))


async def _answers_card(tester: Tester, what: str, **card: Any) -> None:
    asker = tester.stranger()
    await answers(tester, f"a request whose card has {what}", asker, card=asker.card(**card))


@check("ID-DID", "It treats any other spelling of an id as malformed.")
async def drops_a_misspelt_id(tester: Tester) -> None:
    identity = Key(tester.random(32))
    asker = tester.stranger(identity=identity, holon=id_of(identity.public) + "#key")
    await ignores(tester, "a request whose seat's `holon` ends in #key", asker)


@check("ID-SEAT", "It uses no seat that fails to verify, or that is above 1,024 bytes.")
async def drops_an_invalid_seat(tester: Tester) -> None:
    await ignores(
        tester, "a request whose seat another key signed", tester.stranger(holon=tester.stranger().id)
    )
    pad = padding(lambda pad: len(tester.stranger(conform=pad).seat), limits.SEAT_BYTES + 1)
    await ignores(tester, "a request with a seat of 1,025 bytes", tester.stranger(conform=pad))


@check("ID-STOLEN", "A seat is malformed unless its `stolen` is below its `epoch`.")
async def drops_a_seat_that_marks_itself(tester: Tester) -> None:
    await answers(
        tester, "a request whose seat has epoch 2 and `stolen` 1", tester.stranger(epoch=2, stolen=1)
    )
    await ignores(
        tester, "a request whose seat has epoch 2 and `stolen` 2", tester.stranger(epoch=2, stolen=2)
    )


@check("ID-CARD", "It uses no card that fails to verify, or that is above 16 KiB.")
async def drops_an_invalid_card(tester: Tester) -> None:
    asker = tester.stranger()
    await ignores(tester, "a request whose card does not verify", asker, card=spoiled(asker.card()))
    pad = padding(lambda pad: len(asker.card(conform=pad)), limits.CARD_BYTES + 1)
    await _ignores_card(tester, "16,385 bytes", conform=pad)


@check("ID-NAME", "It counts a name in code points, and treats one that breaks the rule as malformed.")
async def judges_names(tester: Tester) -> None:
    await _answers_card(tester, "a name of 64 characters beyond U+FFFF", name="\U0001f331" * 64)
    for name in _BAD_NAMES:
        await _ignores_card(tester, f"the name {name!a}", name=name)


@check("ID-DOMAIN", "It treats a domain with a comma, a capital from A to Z or a bad name as malformed.")
async def judges_domains(tester: Tester) -> None:
    await _answers_card(tester, "a domain with a space and U+00C9", charter={"domains": ["\xc9au douce"]})
    for domain in _BAD_DOMAINS:
        await _ignores_card(tester, f"the domain {domain!a}", charter={"domains": [domain]})
