from holon_protocol.seats import open_seat
from tests.protocol.examples import ADA, Holon, each_byte_changed, invalid


def test_a_seat_names_its_signing_key():
    assert open_seat(ADA.seat.signed).key == ADA.key.public


def test_a_seat_with_any_byte_changed_is_refused():
    for damaged in each_byte_changed(ADA.seat.signed):
        with invalid():
            open_seat(damaged)


def test_seats_rank_by_epoch_and_then_by_hash():
    seats = [Holon("ada", epoch, node).seat for epoch in (3, 1, 2) for node in "abcd"]
    by_hash = sorted(seats, key=lambda seat: seat.hash)
    assert sorted(seats, key=lambda seat: seat.rank) == sorted(by_hash, key=lambda seat: seat.epoch)
