import pytest

from holon_protocol.cards import Profile, issue_card, open_card
from holon_protocol.charters import Charter
from holon_protocol.errors import NotAllowed
from tests.protocol.examples import ADA, BEN, Holon, invalid

PROFILE = Profile(name="Ada", kind="human", charter=Charter(purpose="Grow", domains=("irrigation",)))


def card(holon=ADA, revision=1, profile=PROFILE):
    return issue_card(holon.key, holon.seat, profile, revision)


def test_a_card_can_be_checked_with_nothing_else():
    opened = open_card(card().signed)
    assert (opened.holon, opened.profile) == (ADA.id, PROFILE)


def test_a_card_is_private_unless_it_says_otherwise():
    assert not card().profile.published


def test_nobody_can_issue_a_card_for_another():
    with invalid("forged"):
        issue_card(BEN.key, ADA.seat, PROFILE, 1)


def test_only_a_later_revision_replaces_a_card():
    assert card(revision=2).supersedes(card())
    assert not card().supersedes(card(revision=2))
    assert not card().supersedes(card())


def test_a_higher_seat_beats_any_revision():
    assert card(Holon("ada", epoch=2)).supersedes(card(revision=99))


def test_we_never_issue_a_card_too_large_for_peers():
    with pytest.raises(NotAllowed):
        card(profile=PROFILE.changed(charter=Charter(accountabilities=("\u00e9" * 500,) * 32)))
