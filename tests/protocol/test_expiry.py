from hypothesis import given
from hypothesis import strategies as st

from holon_protocol.expiry import Sighting, Stamp, age_ms, lifetime_ms
from holon_protocol.frames import Pong
from tests.protocol.examples import ADA, BEN, SEEDED

SPAN = st.integers(0, 10_000)


def stamp(time_ms, steady_ms=0, boot=b"first", synchronised=True):
    return Stamp(time_ms=time_ms, steady_ms=steady_ms, boot=boot, synchronised=synchronised)


def test_setting_the_wall_clock_does_not_change_an_age():
    assert age_ms(stamp(9_000_000, 100), stamp(5, 350)) == 250


def test_after_a_reboot_only_synchronised_clocks_give_an_age():
    assert age_ms(stamp(1000), stamp(1500, boot=b"second")) == 500
    assert age_ms(stamp(1000), stamp(1500, boot=b"second", synchronised=False)) is None
    assert age_ms(stamp(1000, synchronised=False), stamp(1500, boot=b"second")) is None
    assert age_ms(stamp(1000), stamp(999, boot=b"second")) is None


def test_a_lifetime_comes_from_the_senders_clock_alone():
    assert lifetime_ms(ADA.seal(BEN, expires_ms=1250).header) == 250
    assert lifetime_ms(ADA.seal(BEN).header) is None


@SEEDED
@given(lead=st.integers(-5000, 5000), skew=st.integers(-(10**9), 10**9), out=SPAN, back=SPAN, age=SPAN)
def test_an_age_is_never_too_young_and_is_within_a_round_trip(lead, skew, out, back, age):
    pinged, wall, now = 5000, 10**10, 50_000
    pong = Pong(echo=pinged, clock=pinged + out + lead, time=wall + out + skew)
    sighting = Sighting.of(pong, pinged + out + back, wall + out + back)
    assert age <= sighting.age_ms(now - age + lead, now) <= age + out + back
    assert abs(sighting.skew_ms - skew) <= (out + back + 1) // 2
