"""Asks again, for the litres that the tank suggests and on no other new terms, up to three times."""

from contextlib import suppress

asked, suggested = results.answer.input, results.answer.counter.input
litres = suggested.get("litres") if isinstance(suggested, dict) else None
with suppress(HolonError):  # the tank may have ended the task meanwhile
    if type(litres) in (int, float) and litres > 0 and run.round < 4:
        litres = min(litres, asked.litres)
        terms = {"goal": f"{litres:g} litres", "input": {**asked, "litres": litres}, "price": 0, "stake": 0}
        task.revise(results.ask.id, expires=settings.patience, **terms)
    else:
        saved["dose"] |= {"litres": 0, "how": f"no amount was agreed with {results.answer.name}"}
        task.cancel(results.ask.id, "we cannot agree")
