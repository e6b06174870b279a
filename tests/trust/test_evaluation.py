"""The evaluation script, and the accuracy that it measures on real ratings."""

import gzip
from random import Random

import pytest

from holon_trust import Opinion
from scripts.trust import rings
from scripts.trust.attacks import ATTACKS, Ring
from scripts.trust.evaluate import auc, main, predictable, refreshed, split, trained_once
from scripts.trust.ratings import RatingsError, read_ratings
from scripts.trust.rules import RULES, holon

PLAIN = "ann,bob,2.5,1700000000\nbob,zoë,-10,1700086400\n"
EXPECTED = [Opinion("ann", "bob", "trade", 0.25, 1700000000), Opinion("bob", "zoë", "trade", -1, 1700086400)]


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "ratings.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        "SOURCE,TARGET,RATING,TIME\n" + PLAIN,
        "Ratings, 2023\n\nvon,an,Note,Zeit\n" + PLAIN + ",,,\n",
        "# exported\n" + PLAIN.replace(",", " ").replace("\n", "\r"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.encode("utf-8-sig"),
        ("sep=;\r\n" + PLAIN.replace(",", ";").replace(".", ",")).encode("cp1252"),
        gzip.compress(PLAIN.encode(), mtime=0),
        "note,Time,Rating,Target ID,rater_id\n,1700086400000,\u221210,zoë,bob\nok,1700000000000,+2.5,bob,ann",
        'ann, bob, 2.5, 2023-11-14T23:13:20+01:00\n"bob","zoë",-10,15.11.2023 22:13:20',
        'ann,bob,2.5,"1,700,000,000"\nbob,zoë,-10,1.700.086.400',
    ],
)
def test_ratings_read_alike_however_they_were_saved(save, content):
    assert read_ratings(save(content)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "found no ratings"),
        (b"PK\x03\x04", "save the ratings as CSV"),
        (PLAIN + "a,b,good,1", "line 3: the rating 'good' is not a number"),
        (PLAIN + "a,b,nan,1", "line 3: the rating 'nan'"),
        (PLAIN + "a,b,1", "line 3: the time is missing"),
        ("a,b,1\n" + PLAIN, "line 1: the time is missing"),
        ("ann,bob,n/a,2023-11-14\n" + PLAIN, "line 1: the rating 'n/a' is not a number"),
        ("cy,di,good,14 Nov 2023\n" + PLAIN, "line 1: the rating 'good'"),
        ("cy,di,#N/A,#N/A\n" + PLAIN, "line 1: the rating '#N/A'"),
        ("ann,bob,,\n" + PLAIN, "line 1: the rating is missing"),
        ("rater,target,rating,time\ncy,di,good,today\n" + PLAIN, "line 2: the rating 'good'"),
        ("a,b,-1,0\n" + "a,b,1,45244\n" * 20, "line 1: cannot tell the time from '0'"),
        (PLAIN + "a,b,1,01/02/2024", "line 3: .* --time-format"),
        ("a,b,1,2,3", "found 5 columns"),
        ("a,b,1,1\na,c,5,2", "--scale 1 5"),
    ],
)
def test_a_file_that_cannot_be_read_says_where_and_why(save, content, message):
    with pytest.raises(RatingsError, match=message):
        read_ratings(save(content))


@pytest.mark.parametrize(
    ("first", "second"),
    [("45244", "45245"), ("45244,0", "2023-11-15"), ("45244", "1700006400"), ("20231114", "20231115")],
)
def test_a_spreadsheets_dates_are_read_as_days(save, first, second):
    opinions = read_ratings(save(f"a;b;1;{first}\na;c;-1;{second}"))
    assert [opinion.at for opinion in opinions] == [1_699_920_000, 1_700_006_400]


def test_numbers_that_look_like_days_can_be_declared_seconds(save):
    assert read_ratings(save("a,b,-1,45244"), time_format="seconds")[0].at == 45_244


def test_a_scale_and_a_time_format_settle_what_is_ambiguous(save):
    opinions = read_ratings(save("a,b,1,02/01/1970\na,c,4,03/01/1970"), (1, 5), "%d/%m/%Y")
    assert [(opinion.value, opinion.at) for opinion in opinions] == [(-1, 86_400), (0.5, 172_800)]


def test_auc_is_the_share_of_pairs_in_order_with_ties_as_half():
    assert auc([(0.9, True), (0.5, True), (0.5, False), (0.1, False)]) == 3.5 / 4


def test_no_rule_sees_a_rating_before_predicting_it():
    ratings = [Opinion("a", str(at), "trade", (-1) ** at, at) for at in range(500)]

    def parrot(opinions, now):
        return lambda viewer, subject: sum(
            opinion.value for opinion in opinions if opinion.subject == subject
        )

    assert trained_once(parrot, *split(ratings)) == refreshed(parrot, *split(ratings), newcomers=True) == 0.5


def test_every_rule_beats_guessing_when_the_bad_are_always_bad(save, capsys):
    random = Random(0)
    pairs = [random.sample(range(20), 2) for _ in range(300)]
    lines = [f"{rater},{target},{-1 if target < 5 else 1},{at}" for at, (rater, target) in enumerate(pairs)]
    assert main([str(save("\n".join(lines)))]) == 0
    rows = [row.rsplit(maxsplit=2) for row in capsys.readouterr().out.splitlines()[-len(RULES) :]]
    assert [name for name, *_ in rows] == list(RULES)
    assert all(float(figure) > 0.9 for _, *figures in rows for figure in figures)


def test_a_trial_measures_what_lies_cost_in_accuracy_and_in_choices():
    past = [Opinion("me", "a", "trade", 1, 0), Opinion("a", "bad", "trade", -1, 0)]
    trial = rings.Trial(past, [Opinion("me", "good", "trade", 1, 1), Opinion("me", "bad", "trade", -1, 1)])
    lies = [Opinion("a", "good", "trade", -1, 0), Opinion("me", "bad", "trade", 1, 0)]
    assert (trial.auc, trial.damage([]), trial.damage(lies)) == (1, (0, 0), (1, 1))


def test_too_few_ratings_are_an_error_and_not_a_traceback(save, capsys):
    for script in (main, rings.main):
        assert script([str(save(PLAIN))]) == 1
        assert "both good and bad" in capsys.readouterr().err


@pytest.fixture(scope="module")
def real(bitcoin_otc):
    past, future = split(read_ratings(bitcoin_otc))
    ratings = predictable(past, future)
    return past, ratings, trained_once(holon, past, ratings)


@pytest.mark.slow
def test_the_rule_predicts_real_ratings(real):
    assert real[2] >= 0.76


@pytest.mark.slow
@pytest.mark.parametrize(
    "attack", [*ATTACKS.values(), Ring(100, "most trusted").accusing], ids=[*ATTACKS, "the worst ring"]
)
def test_fakes_cost_little_accuracy(real, attack):
    past, ratings, unattacked = real
    lies = attack(past, ratings, Random(1))
    assert unattacked - trained_once(holon, past + lies, ratings) <= 0.025
