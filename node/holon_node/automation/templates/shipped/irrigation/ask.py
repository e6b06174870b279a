"""Asks the most trusted tank in reach. One that has let the bed down is still better than none."""

tanks = [each for each in peers() if "water" in each.charter.domains]


def ask(tank, litres):
    terms = {"domain": "water", "input": {"litres": litres}, "expires": settings.patience}
    try:
        return {"id": task.offer(tank.id, f"{litres:g} litres", **terms).id}
    except HolonError:
        if trust(tank.id, domain="water").status == "accepted":
            raise
        return {"paused": tank.name}  # it gets a retrial in some days, and the bed cannot wait that long


best = max(tanks, key=lambda each: (each.online, trust(each.id, domain="water").score), default=None)
ask(best, results.weigh.litres) if best else {"mains": True}
