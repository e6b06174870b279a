import random

from holon_node.automation.workflows.router import Router
from holon_node.automation.workflows.subscriptions import RawEvent, Subscription

VALUES = [0, 1, 1.0, 2.5, 3, True, False, "1", "a"]


def any_test(chance):
    tests = {
        **dict.fromkeys(("below", "above", "at_most", "at_least"), chance.choice([0, 1, 2.5, 3])),
        **dict.fromkeys(("is", "not", "contains"), chance.choice([*VALUES, [1]])),
        "one_of": chance.sample([*VALUES, [1]], chance.randrange(3)),
    }
    return chance.choice(
        [chance.choice(VALUES), dict(chance.sample(list(tests.items()), chance.randint(1, 2)))]
    )


def any_subscription(chance):
    return Subscription(
        type=chance.choice(["a", "a.b", "a*", "*"]),
        stream=chance.choice([None, None, "s"]),
        task=chance.choice([None, None, None, "t"]),
        where={path: any_test(chance) for path in chance.sample(["x", "y"], chance.randrange(3))},
    )


def test_the_router_finds_just_those_that_a_test_of_each_would():
    chance, router, listening, found = random.Random(1), Router(), {}, 0
    for _ in range(3000):
        listener = chance.randrange(20)
        listening[listener] = [any_subscription(chance) for _ in range(chance.randrange(3))]
        router.listen(listener, listening[listener])
        data = {
            path: chance.choice([*VALUES, [1], None]) for path in chance.sample("xy", chance.randrange(3))
        }
        place = chance.choice(["a", "a.b", "b"]), "owner", chance.sample("st", 1), chance.choice([None, "t"])
        event = RawEvent(1, 0, *place, {}, data)
        wanting = {
            name for name, wanted in listening.items() if any(each.may_match(event) for each in wanted)
        }
        assert set(router.wanting(event)) == wanting
        found += len(wanting)
    assert found > 3000
