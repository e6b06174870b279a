import pytest

from holon_protocol import records
from holon_protocol.cards import Profile, issue_card
from holon_protocol.charters import Charter
from holon_protocol.encoding import decode, encode
from holon_protocol.identity import Key, node_id_of
from holon_protocol.records import Shelf, domain_key, issue_record, read_values, write_value
from holon_protocol.seats import take_seat
from holon_protocol.signing import Purpose, sign, unwrap
from tests.protocol.test_specs import cddl

NOW = 1_800_000_000_000
WATER = domain_key("water")
KEY = Key(b"k" * 32)


def card(holon=0, epoch=1, published=True):
    seat = take_seat(Key(bytes([holon]) * 32), epoch, KEY.public, node_id_of(KEY.public))
    profile = Profile(name="tank", kind="software", charter=Charter(domains=("water",)), published=published)
    return issue_card(KEY, seat, profile, 1)


def record(time_ms=NOW, **options):
    return issue_record(KEY, card(**options), ["/ip4/192.0.2.1/tcp/7654"], time_ms)


def resigned(key=KEY, purpose=Purpose.RECORD, **changes):
    payload = decode(unwrap(record().signed, records.RECORD_BYTES).payload) | changes
    return encode([sign(key, purpose, encode(payload))])


def test_a_record_is_what_the_cddl_says():
    assert cddl(closed=True).validate(write_value([record()]), root_type="record-value").valid
    assert list(read_values(WATER, [resigned()], NOW).values()) == [record()]


@pytest.mark.parametrize(
    "value",
    [
        resigned(key=Key(b"x" * 32)),
        resigned(purpose=Purpose.CARD),
        resigned(card=card(holon=1).signed),
        resigned(card=card(published=False).signed),
        resigned(expires=NOW + records.LIFETIME_MS + 1),
        write_value([record()]).replace(b"192.0.2.1", b"192.0.2.2"),
        write_value([record(NOW - records.LIFETIME_MS)]),
        write_value([record(NOW + records.AHEAD_MS + 1)]),
        write_value([record(published=False)]),
        encode([1, None]),
        b"\xff",
    ],
    ids=lambda value: "",
)
def test_a_forged_or_stale_record_is_neither_read_nor_kept(value):
    assert read_values(WATER, [value], NOW) == {}
    assert not Shelf().put(WATER, value, NOW)


def test_a_record_cannot_be_filed_under_another_holon():
    assert not Shelf().put(record(holon=1).keys[0], write_value([record()]), NOW)


def test_a_higher_seat_beats_a_later_date():
    moved, stale, shelf = record(NOW - 1000, epoch=2), record(), Shelf()
    assert list(read_values(WATER, map(write_value, ([stale], [moved], [stale])), NOW).values()) == [moved]
    taken = [shelf.put(WATER, write_value([each]), NOW) for each in (stale, moved, stale, moved)]
    assert taken == [True, True, False, True]
    assert shelf.get(WATER, NOW) == write_value([moved])


def test_a_domain_keeps_its_freshest_holons_and_expiry_frees_the_room():
    shelf, many = Shelf(), [record(NOW + n, holon=n) for n in range(40)]
    for each in many:
        assert shelf.put(WATER, write_value([each]), NOW)
    assert shelf.get(WATER, NOW) == write_value(many[-records.UNDER_ONE_KEY :])
    later = NOW + 2 * records.LIFETIME_MS
    assert shelf.get(WATER, later) is None
    shelf.put(WATER, b"", later)
    assert (len(shelf), shelf.size_bytes) == (0, 0)


def test_a_full_shelf_takes_no_newcomer_and_still_renews(monkeypatch):
    monkeypatch.setattr(records, "SHELF_BYTES", len(record().signed))
    shelf = Shelf()
    offered = (record(), record(holon=1), record(NOW + 1))
    assert [shelf.put(WATER, write_value([each]), NOW) for each in offered] == [True, False, True]
