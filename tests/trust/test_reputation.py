"""The promises of the rule, each on the smallest evidence that shows it."""

import math
from dataclasses import replace

import pytest

from holon_trust import Assessment, Evidence, Opinion
from holon_trust.testimony import BAD_WEIGHT

DAY = 86_400
NOW = 1_700_000_000.0


def says(witness, subject, value=1.0, *, domain="trade", ago=0.0, **more):
    return Opinion(witness, subject, domain, value, NOW - ago, **more)


def view(opinions, subject="x", *, domain="trade", now=NOW):
    return Evidence(opinions).assess(viewer="me", subject=subject, domain=domain, now=now)


def credibility(opinions):
    return Evidence(opinions).credibility(viewer="me", now=NOW)


def contacts_say(value, count, name="contact"):
    contacts = [f"{name} {number}" for number in range(count)]
    return [each for contact in contacts for each in (says("me", contact), says(contact, "x", value))]


def test_a_stranger_is_neutral_with_no_confidence():
    assessment = view([says("me", "a")])
    assert assessment == Assessment()
    assert (assessment.score, assessment.confidence) == (0.5, 0)


@pytest.mark.parametrize(
    "change",
    [
        {"value": 1.01},
        {"value": -2},
        {"value": math.nan},
        {"at": math.inf},
        {"at": math.nan},
        {"domain": None},
    ],
)
def test_a_senseless_opinion_is_refused(change):
    with pytest.raises(ValueError):
        replace(says("a", "b"), **change)


def test_a_senseless_clock_is_refused():
    with pytest.raises(ValueError, match="finite"):
        view([], now=math.nan)


def test_an_opinion_about_its_own_witness_has_no_weight():
    assert view([says("me", "x"), says("x", "x")]) == view([says("me", "x")])
    assert view([says("me", "me")], "me") == Assessment()


def test_an_opinion_has_no_weight_before_its_time():
    assert view([says("me", "x", ago=-1)]) == Assessment()
    assert view([says("me", "a", ago=-1), says("a", "x")]) == Assessment()


def test_reputation_stays_in_its_domain():
    opinions = [says("me", "a"), says("a", "x", domain="water"), says("me", "x", -1, domain="light")]
    assert view(opinions, domain="trade") == Assessment()
    assert view(opinions, domain="light").score < 0.5 < view(opinions, domain="water").score
    overall = view(opinions, domain=None)
    assert (overall.own.count, overall.hearsay.count) == (1, 1)


@pytest.mark.parametrize("opinions", [[says("me", "x", 0.5)], contacts_say(1, 1), contacts_say(-1, 1)])
def test_score_and_confidence_fade_to_a_strangers(opinions):
    fresh, older, ancient = (view(opinions, now=NOW + days * DAY) for days in (0, 180, 3650))
    assert fresh.confidence > older.confidence > ancient.confidence == pytest.approx(0, abs=1e-4)
    assert abs(fresh.score - 0.5) > abs(older.score - 0.5) > abs(ancient.score - 0.5)


def test_a_bad_name_outlasts_a_good_one():
    assert (
        view([says("me", "x", -1, ago=365 * DAY)]).confidence
        > view([says("me", "x", ago=365 * DAY)]).confidence
    )


def test_confidence_grows_with_experience_and_with_independent_witnesses():
    own = [view([says("me", "x", ago=ago) for ago in range(count)]).confidence for count in (1, 2, 10)]
    heard = [view(contacts_say(1, count)).confidence for count in (1, 2, 10)]
    assert own[0] < own[1] < own[2] < 1
    assert heard[0] < heard[1] < heard[2] < 1


@pytest.mark.parametrize("value", [1, 0.2, -0.2, -1])
def test_one_own_verdict_outweighs_any_hearsay(value):
    assessment = view([says("me", "x", value), *contacts_say(-math.copysign(1, value), 60)])
    assert (assessment.score > 0.5) == (value > 0)
    assert assessment.own_share > assessment.hearsay_share > 0


def test_fresh_hearsay_outweighs_a_long_faded_memory():
    assert view([says("me", "x", ago=730 * DAY), *contacts_say(-1, 3)]).score < 0.2


@pytest.mark.parametrize("value", [1, -1])
def test_a_witness_gains_nothing_by_repeating_itself(value):
    once = [*contacts_say(-value, 2), says("me", "a"), says("a", "x", value)]
    repeats = [says("a", "x", value, ago=ago, id=str(ago)) for ago in range(100)]
    assert view(once + repeats).score == pytest.approx(view(once).score)


def test_one_contact_cannot_outvote_four():
    assert view([*contacts_say(1, 4), *contacts_say(-1, 1, "liar")]).score > 0.5


def test_a_contact_and_all_behind_it_share_one_voice():
    fakes = [f"fake {number}" for number in range(30)]
    crowd = [says(a, b) for a in ["liar", *fakes] for b in fakes] + [says(fake, "x", -1) for fake in fakes]
    alone = [*contacts_say(1, 4), says("me", "liar"), says("liar", "x", -1)]
    hearsay = view(alone + crowd).hearsay
    assert hearsay.count == 35
    assert hearsay.weight * (1 - hearsay.score) <= BAD_WEIGHT  # one full complaint


@pytest.mark.parametrize("size", [2, 10, 100])
def test_fakes_share_the_credibility_that_crosses_into_them(size):
    fakes = [f"fake {number}" for number in range(size)]
    weights = credibility([says("me", fakes[0]), *(says(a, b) for a in fakes for b in fakes)])
    assert sum(weights.values()) <= 0.85 * 3.19


def test_a_witness_that_nobody_trusts_is_not_heard_even_if_it_flatters_the_viewer():
    assert view([says("me", "a"), says("fake", "me"), says("fake", "a"), says("fake", "x")]) == Assessment()


def test_a_subject_cannot_supply_its_own_witnesses():
    honest = [says("me", "a"), says("a", "x", 0.1)]
    assert view([*honest, says("x", "friend"), says("friend", "x")]) == view(honest)


def test_a_witness_the_viewer_distrusts_has_no_credibility_and_passes_none_on():
    assert set(credibility([says("me", "a"), says("me", "b", -1), says("a", "b"), says("b", "c")])) == {"a"}


def test_credibility_falls_with_each_hop_and_ends_after_four():
    weights = credibility([says(a, b) for a, b in zip(["me", *"abcd"], "abcde", strict=True)])
    assert weights == pytest.approx({name: 0.85**hop for hop, name in enumerate("abcd", 1)})


def test_a_better_trusted_contact_counts_for_more():
    heard = view([says("me", "a"), says("me", "b", 0.1), says("a", "x"), says("b", "x")]).hearsay.witnesses
    assert heard[0].id == "a"
    assert heard[0].weight > 2 * heard[1].weight


def test_a_contact_that_contradicts_the_viewers_experience_loses_its_voice():
    opinions = [*contacts_say(0, 10, "friend"), says("me", "liar"), says("liar", "x", -1)]
    slander = [says("liar", f"friend {number}", -1) for number in range(10)]
    assert view(opinions).score < 0.2
    assert view(opinions + slander).score > 0.45


def test_a_distant_witness_that_accuses_everyone_is_diluted_but_a_contact_is_not():
    def score(accuser, others):
        accused = ["x", *(f"other {number}" for number in range(others))]
        return view([says("me", "a"), says("a", "b"), *(says(accuser, name, -1) for name in accused)]).score

    assert score("b", 4000) > score("b", 0) + 0.1
    assert score("a", 4000) == score("a", 0)


def hubs_praise(count, witness="w"):
    """Ten busy contacts, of which some praise the witness."""
    hubs = [f"hub {number}" for number in range(10)]
    busy = [says(hub, f"{hub} worker {number}") for hub in hubs for number in range(9)]
    return [*(says("me", hub) for hub in hubs), *busy, *(says(hub, witness) for hub in hubs[:count])]


def test_a_distant_witness_is_heard_only_as_far_as_a_second_endorser_backs_it():
    alone, backed = (view([*hubs_praise(count), says("w", "x", -1)]).score for count in (1, 2))
    assert backed < 0.3
    assert 0.45 < alone < 0.5


def test_fakes_behind_one_front_cannot_corroborate_each_other():
    fakes = [f"fake {number}" for number in range(10)]
    ring = [says(a, b) for a in ["w", *fakes] for b in fakes] + [says(fake, "x", -1) for fake in fakes]
    assert view(hubs_praise(1) + ring).score > 0.45


def test_a_small_community_hears_a_witness_with_one_endorser():
    assert view([says("me", "a"), says("me", "b"), says("a", "w"), says("w", "x", -1)]).score < 0.2


def test_a_faint_rumour_leaves_a_stranger_exactly_neutral():
    steps = [("me", "a"), ("a", "b"), ("b", "c")]
    opinions = [says(witness, f"{name}{number or ''}") for witness, name in steps for number in range(25)]
    assert "c" in credibility(opinions)
    assert view([*opinions, says("c", "x")]) == Assessment()


def test_witnesses_of_other_domains_cannot_crowd_out_the_one_that_matters():
    others = [replace(opinion, domain="water") for opinion in contacts_say(1, 100)]
    assert view([*others, says("me", "a", 0.5), says("a", "x", -1)]).hearsay.witnesses[0].id == "a"


def test_a_vouch_lends_credibility_in_every_domain_but_is_not_experience():
    opinions = [says("me", "service", domain=None, vouch=True), says("service", "x", -1, domain="water")]
    assert view(opinions, domain="water").score < 0.4
    vouched = view(opinions, "service", domain="anything")
    assert vouched.score > 0.5
    assert vouched.own == Assessment().own
    assert [(each.id, each.path) for each in vouched.hearsay.witnesses] == [("me", ("me",))]


def test_a_vouch_for_one_domain_praises_only_there():
    opinions = [says("me", "x", domain="water", vouch=True)]
    assert view(opinions, domain="water").score > 0.5
    assert view(opinions, domain="trade") == Assessment()


def test_a_reputation_service_is_one_more_witness_and_no_authority():
    opinions = [*contacts_say(1, 4), says("service", "x", -1)]
    vouched = view([*opinions, says("me", "service", domain=None, vouch=True)])
    assert vouched == view([*opinions, says("me", "service")])
    assert vouched.score > 0.5


def test_bad_work_ends_a_vouch_and_a_warning_overrides_good_work():
    assert not credibility([says("me", "a", domain=None, vouch=True), says("me", "a", -1, ago=DAY)])
    assert not credibility([says("me", "a", -1, domain=None, vouch=True, ago=DAY), says("me", "a")])


def test_an_assessment_names_its_witnesses_and_the_strongest_path_to_each():
    routes = [says("me", "a"), says("me", "b", 0.1), says("a", "c"), says("c", "d"), says("b", "d")]
    hearsay = view([*routes, says("d", "x", -0.8), says("b", "x", 0.3)]).hearsay
    assert [(each.id, each.path) for each in hearsay.witnesses] == [
        ("d", ("me", "a", "c", "d")),
        ("b", ("me", "b")),
    ]
    assert [each.value for each in hearsay.witnesses] == pytest.approx([-0.8, 0.3])
    assert sum(each.weight for each in hearsay.witnesses) == pytest.approx(1)


def test_the_parts_of_an_assessment_add_up_to_it():
    seen = view([says("me", "x"), says("me", "x", -0.5, ago=90 * DAY), *contacts_say(-1, 2)])
    assert (seen.own.good, seen.own.bad, seen.own.count) == pytest.approx((1, 0.25, 2))
    assert seen.confidence == pytest.approx(seen.own_share + seen.hearsay_share)
    assert seen.score == pytest.approx(
        seen.own_share * seen.own.score + seen.hearsay_share * seen.hearsay.score + (1 - seen.confidence) / 2
    )
