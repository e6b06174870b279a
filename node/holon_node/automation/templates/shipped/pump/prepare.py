"""Waits until the bed has opened its valve and said how much it may have, and reads the meter."""

from datetime import datetime

LONGEST_TURN_S = 3000

turn = results.pick


def prepare():
    for _ in range(int(turn.ready_within_s // 10)):
        if told := events(stream="tasks", task=turn.id, type="task.input", wait=10).events:
            break
    wanted = told[0].data.get("data") if told else None
    amounts = [wanted.get(key) if isinstance(wanted, dict) else None for key in ("seconds", "litres")]
    if not all(type(each) in (int, float) and each > 0 for each in amounts):
        task.fail(turn.id, 'no input like {"seconds": 180, "litres": 12} came in time')
        return {}
    seconds = min(amounts[0], outputs.pump.status().available_s, LONGEST_TURN_S)
    opened = datetime.fromisoformat(told[0].time).timestamp()
    saved["last"] = {"valve": turn.valve, "until": opened + amounts[0] + 10}
    total = next((each.value for each in sensors.list() if each.name == "total"), None)
    return {"seconds": max(seconds, 1), "litres": amounts[1], "total": total, "after": told[0].seq}


prepare()
