"""Asks the most trusted tank. A bed that knows of none is on the mains."""


def ask():
    try:
        tank = choose("water")
    except HolonError as error:
        return {"mains": error.code == "unknown"}
    litres = results.weigh.litres
    offered = task.offer(
        tank.id, f"{litres:g} litres", domain="water", input={"litres": litres}, expires=settings.patience
    )
    return {"id": offered.id}


ask()
