"""Asks the most trusted tank in reach. One that has let the bed down is still better than none."""

tanks = [each for each in peers() if "water" in each.charter.domains]


def ask(tank, litres):
    terms = {"domain": "water", "input": {"litres": litres}, "expires": settings.patience}
    return {"id": task.offer(tank.id, f"{litres:g} litres", **terms).id}


best = max(tanks, key=lambda each: (each.online, trust(each.id, domain="water").score), default=None)
ask(best, results.weigh.litres) if best else {"mains": True}
