"""The artwork changes at three speeds: energy in minutes, familiarity in weeks, hue for good."""

import hashlib
from datetime import datetime

SHELVES, VISITORS_EACH = 256, 40  # a full shelf forgets whom it saw longest ago
PRESENT = 200
STAY_S = 3600  # whoever has not left by then is taken to have gone unnoticed
FRESH_S = 10  # after that a visit is remembered, and no longer answered

now = datetime.fromisoformat(event.time).timestamp()
life = saved.get("life", {"at": now, "energy": 0.0, "visits": 0, "hue": 0.0, "present": []})
changes, messages = {}, []


def faded(value, since, half_life_s):
    return value * 0.5 ** (max(now - since, 0) / half_life_s)


def say(address, types, *args):
    messages.append({"address": address, "types": types, "args": args})


def maturity():
    return life["visits"] / (life["visits"] + settings.mature_visits)


def arrive(name, mark):
    shelf = saved.get(place := f"visitors:{int(mark[:2], 16) % SHELVES}", {})
    known = shelf.get(mark, {"visits": 0, "bond": 0.0, "seen": now})
    bond, away_s = (
        faded(known["bond"], known["seen"], settings.fade_days * 86400),
        max(now - known["seen"], 0),
    )
    if name:
        shelf[mark] = {"visits": known["visits"] + 1, "bond": bond + 1, "seen": now}
        if len(shelf) > VISITORS_EACH:
            del shelf[min(shelf, key=lambda each: shelf[each]["seen"])]
        changes[place] = shelf
    # Each visitor has a hue and pulls the work's towards it, less and less as it matures.
    hue = int(hashlib.sha256((name or str(now)).encode()).hexdigest()[-4:], 16) / 65536
    pull = 0.01 + 0.2 * (1 - maturity())
    life["hue"] = (life["hue"] + pull * ((hue - life["hue"] + 0.5) % 1 - 0.5)) % 1
    life["visits"] += 1
    life["energy"] += 0.25 * (1 - life["energy"])
    life["present"] = [*life["present"], [mark, now]][-PRESENT:]
    say("/holon/greet", "sifff", name, known["visits"] + 1, bond / (bond + 2), away_s, hue)
    emit("visitor.arrived", {"visitor": name, "visits": known["visits"] + 1}, streams=["visits"])


def leave(name, entry):
    life["present"].remove(entry)
    say("/holon/farewell", "sf", name, stayed_s := max(now - entry[1], 0))
    emit("visitor.left", {"visitor": name, "stayed_s": round(stayed_s)}, streams=["visits"])


life["energy"], life["at"] = faded(life["energy"], life["at"], settings.calm_minutes * 60), now
life["present"] = [each for each in life["present"] if abs(now - each[1]) < STAY_S]

if event.type == "osc.message":
    # A button sends 1.0 when it is pressed and 0.0 when it is let go. Text or a whole number names a visitor.
    first = event.data.args[0] if event.data.args else True
    name = str(first).strip()[:100] if event.data.types[:1] in ("s", "S", "i", "h") else ""
    mark = hashlib.sha256(name.encode()).hexdigest()[:16]
    here = next((each for each in life["present"] if each[0] == mark), None)
    if name or first:
        if event.data.address == settings.arrive and not (name and here):
            arrive(name, mark)
        elif event.data.address == settings.leave and here:
            leave(name, here)
    if messages:
        saved.update(changes, life=life)

say("/holon/mood", "fffi", life["energy"], maturity(), life["hue"], len(life["present"]))
if datetime.fromisoformat(run.time).timestamp() - now < FRESH_S:
    plugins.osc.send_bundle(settings.send_to, settings.send_port, messages)
